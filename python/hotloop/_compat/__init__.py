"""What the modules for other libraries share: SciPy, OpenCV, scikit-learn, PyTorch and Dask."""
