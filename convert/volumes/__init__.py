"""`npy2zarr`: images and their labels to a store of OME-Zarr volumes."""
