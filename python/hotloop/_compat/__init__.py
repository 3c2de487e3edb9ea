"""What the drop-ins for SciPy, OpenCV and scikit-learn share."""
