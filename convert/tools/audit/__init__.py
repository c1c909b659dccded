"""`convert audit`: finding what makes a whole, undamaged dataset unfit to train on.

Start at `auditing.py`. It opens the `Checks` of each dataset's kind (`checks.py`), runs their jobs
in one pass (`running.py`), compares the datasets with each other (`duplicates.py`, `classes.py`),
and gives a `Report` of `Finding`s.

Each kind's checks are in `episodes/`, `volumes/`, `rays/`, or for all others `shards/`.
These serve them all:

    faults     the wording of faults that several kinds have
    noting     findings about a store's volumes or frames
    outliers   which values lie far from the rest
    sides      which splits are for training
"""
