"""Other people's arrays and tables."""

import errno
import gzip
import shutil

import nibabel
import numpy as np
import tifffile
import zarr
from PIL import Image

from shardmill.convert.segmentation.masks.class_tables import read_classes
from shardmill.convert.sources.arrays.opening import open_array
from shardmill.convert.sources.files import Source
from shardmill.convert.sources.tables import read_table
from shardmill.formats import ShardmillError
from shardmill.formats.storage.opening import place_of

from .target import SCRATCH, Target, as_file, folder_target

VALUES = np.arange(24, dtype="<i2").reshape(2, 3, 4)
NRRD = """NRRD0004
type: short
dimension: 3
space: left-posterior-superior
sizes: 4 3 2
space directions: (1,0,0) (0,1,0) (0,0,2)
kinds: domain domain domain
endian: little
encoding: {}
space origin: (0,0,0)
byte skip: 0

"""
METAIMAGE = """ObjectType = Image
NDims = 3
BinaryData = True
CompressedData = False
ElementSpacing = 1 1 2
DimSize = 4 3 2
ElementType = MET_SHORT
ElementDataFile = LOCAL
"""
TABLES = [
    'file,label,score\na.jpg,"cat, big",1.5\nb.jpg,dog,2\n',
    "sep=;\r\nfile;size\r\na;1.234,5\r\nb;2\r\n",
    "file\tlabel\na\t1\n",
]
CLASS_TABLES = {
    "a.csv": "id,name,color,train_id\n0,road,#804080,0\n1,car,1 2 3,255\n",
    "a.json": '{"labels": [{"name": "road", "id": 0, "color": [1, 2, 3]}]}',
    "b.json": '{"0": "road", "1": "car"}',
    "a.txt": "64 128 64\tAnimal\n192 0 128\tArchway\n",
    "b.txt": "background:0,0,0::\ncar:1,2,3::\n",
}


def example(folder, name):
    """Where to write a file that is an example by itself."""
    (folder / name).mkdir()
    return folder / name / name


def only_file(folder):
    return place_of(folder / folder.name)


def write_arrays(folder):
    example(folder, "a.nrrd").write_bytes(NRRD.format("raw").encode() + VALUES.tobytes())
    packed = gzip.compress(VALUES.tobytes(), mtime=0)
    example(folder, "b.nrrd").write_bytes(NRRD.format("gzip").encode() + packed)
    example(folder, "a.mha").write_bytes(METAIMAGE.encode() + VALUES.tobytes())
    nibabel.save(nibabel.Nifti1Image(VALUES, np.eye(4)), example(folder, "a.nii"))
    np.save(example(folder, "a.npy"), VALUES)
    np.savez_compressed(example(folder, "a.npz"), VALUES)
    tifffile.imwrite(example(folder, "a.tif"), VALUES, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(example(folder, "b.tif"), VALUES, ome=True, photometric="minisblack")
    Image.fromarray(VALUES[0].astype(np.uint8)).save(example(folder, "a.bmp"))


def write_zarrs(folder):
    store = example(folder, "a.zarr")
    group = zarr.open_group(store)
    group.create_array("0", data=VALUES, chunks=(1, 3, 4), shards=(2, 3, 4))
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 1, 1]}]}
    group.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    shutil.make_archive(str(example(folder, "b.zarr.zip").with_suffix("")), "zip", store)


def read_array(folder):
    try:
        array = open_array(Source.at(only_file(folder)), place_of(SCRATCH))
    except OSError as error:
        if error.errno == errno.ENOSPC:  # Its header claims more than the disk holds: a refusal.
            return
        raise
    array.read((0,) * len(array.shape), tuple(min(length, 4) for length in array.shape))


def table(data):
    found = read_table(place_of(as_file(data, "table.csv")))
    for position in range(len(found.names)):
        found.column(position)


def write_class_tables(folder):
    for name, text in CLASS_TABLES.items():
        example(folder, name).write_text(text)


TARGETS = {
    "itk": folder_target(write_arrays, ["*.nrrd", "*.mha"], read_array),
    "arrays": folder_target(write_arrays, ["*.nii", "*.np[yz]", "*.tif", "*.bmp"], read_array),
    "zarr": folder_target(write_zarrs, ["zarr.json", "*.zip"], read_array),
    "table": Target(
        table, lambda: [*map(str.encode, TABLES), TABLES[0].encode("utf-16")], ShardmillError
    ),
    "classes": folder_target(write_class_tables, ["*"], lambda at: read_classes(only_file(at))),
}
