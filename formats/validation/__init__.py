"""`validate`, and the `Report` that it gives.

Start at `datasets.py`. It checks files against the manifest, and then hands shards to `shards.py`
and stores to `stores.py`. `clips.py` and `images.py` add their kinds' checks of a sample. Tars that
have no manifest go to `foreign_tars.py`.
"""
