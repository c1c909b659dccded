"""`convert inspect`: what a dataset holds, or what a raw source holds and how to convert it.

The facts are a JSON object. Start at `inspection.py`, which asks `datasets.py` or `sources.py` for
them. `text.py` lays them out for people.

arrays     the facts about array files
captures   the facts about posed images
images     those about folders of images, and `masks` about images that have masks
scans      those about nnU-Net folders, files of channels, NRRD, MetaImage and DICOM
           (`scan_arguments` sorts those files into images, channels and labels)
files      which array files are images, and which labels
grids      whether they are voxel grids
guessing   what an array is for
proposal   the command for arrays, tried against their headers
splits     a command each for train, val and test
spelling   the few words that stand for many files
commands   a command as a line for the shell
"""
