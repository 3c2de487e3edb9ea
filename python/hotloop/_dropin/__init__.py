"""What the drop-ins for SciPy's and OpenCV's filters share."""
