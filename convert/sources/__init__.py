"""Reading other people's files. Nothing here knows what a converter makes of them.

Start at `files`, which turns what the user typed into a list of `Source`s. Then each of these
reads one kind of container:

    arrays/     array files of any size, a box at a time
    images/     folders of images
    logs/       robot logs
    lerobot/    LeRobot's datasets
    tables      CSV files, with their `numerals`
    tfrecords   TFRecord files
    zips        zip archives

`blame` names the source in a library's errors, `shares` divides one source among workers, and
`scratch` writes the files that one task leaves for later ones. `class_folders` checks where the
folder of a new class lies.
"""
