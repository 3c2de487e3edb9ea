"""Takes in other libraries' arrays, and calls the core on them."""
