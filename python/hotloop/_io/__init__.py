"""Reading and writing files of images and tables."""
