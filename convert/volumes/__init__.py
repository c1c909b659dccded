"""`npy2zarr`: images and their labels to a store of OME-Zarr volumes.

Start at `conversion`, which calls the others in this order:

    options       what can be asked for, with `grid_options`; `settings` is what the manifest keeps
    like          `--like`: the settings of a model's store, for new scans
    finding/      the files of each image, with its channels, labels and mask, as `cases`
    opening/      a `volume.Volume` for each, in the stored order of axes
    preprocess    the user's own function
    checks        whether the volumes can share a store
    preparing/    orienting, cropping, intensities and resampling; `grids` is their arithmetic
    placement     spacing, unit and affine, and warnings of them (`remarks`)
    leftovers     what the sources hold that is not stored
    plan          each array's codec, levels (`pyramid`), chunks and shards
    writing       a task for each shard, which also gathers its `statistics` and `bounding_boxes`
    legends       the names of volumes, channels and labels, and the folds
    assembling    the store's metadata and manifest, for the runner to commit

A step that changes an array wraps it in one of the `views/`. The values are computed only when a
task reads its box, so no volume needs to fit in memory. `scanning` makes the tasks of such a pass.
"""
