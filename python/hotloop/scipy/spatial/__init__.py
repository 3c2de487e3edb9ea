"""Drop-ins for parts of scipy.spatial."""
