"""`npy2wds`: voxel grids to shards of bit planes."""
