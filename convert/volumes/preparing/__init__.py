"""What the options do to volumes before they are stored. Start at `preparing`, which has the order.

orienting     --orient
cropping      --crop-nonzero
intensities   --clip and --dtype, with `normalizing` for --normalize
resampling    --resample, with `lost_labels` to warn of what it loses
"""
