"""The native operations, a module for each family."""
