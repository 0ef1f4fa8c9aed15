"""A folder for PYTHONPATH, and so for nothing but `sitecustomize`."""
