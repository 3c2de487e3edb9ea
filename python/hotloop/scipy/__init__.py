"""Drop-ins for parts of SciPy. Each submodule is imported on demand, and none imports SciPy."""
