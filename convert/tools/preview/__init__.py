"""`convert preview`: a page to browse a dataset in, or a picture that shows it at a glance.

Start at `previewing.py`. `page/` makes the page. For the picture (`picture.py`), a file for each
kind of data draws that kind, as strips of the picture's width, with the help of `strips.py` and
`colours.py`. `selection.py` picks the items for both, and `grids.py` reads their voxel grids.
"""
