"""The kernels of an exact sweep."""
