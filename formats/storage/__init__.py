"""Reading and writing files alike on a disk and on a server.

There are three interfaces, and `local/` and `remote/` each implement all three:

- `places.Place`: one file or folder, much like a `pathlib.Path`. Converters read sources by it.
- `folder.Folder`: a dataset that is open for reading, many byte ranges at a time.
- `staging.Staging`: a dataset that is being written, and appears whole or not at all.

Start at `opening`, which makes each from a path or a URL. No other code asks which it has.
`address` holds a URL and its options, `manifests` finds a folder's manifest, `ranges` copies many
byte ranges into a batch, `range_file` makes a file object of anything that gives ranges, and
`journal` lets an interrupted commit be cleared up.
"""
