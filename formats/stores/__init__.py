"""Datasets of sharded Zarr v3 arrays.

`array.py` owns an array's bytes. Writing starts at `chunking.py` and ends in `builder.py`. A batch
is read by `crops.py`, which cuts crops along the chunks that `chunks.py` verifies and decodes.
`reader.py` is the open store, and `entries.py` how its manifest lists the arrays.

`foreign.py` opens other people's stores, with zarr-python, also from an archive (`zipped.py`).
`attributes.py` and `spacing.py` read their axes and voxel sizes.
"""
