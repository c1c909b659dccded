"""Input that lies about its size, or would run code, gets a quick and clear refusal."""

import json
import shutil
import struct
import sys
import zlib

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, struct_pb2
from mcap.records import Schema
from mcap.writer import CompressionType

from shardmill import convert
from shardmill.convert.segmentation.masks.class_tables import read_classes
from shardmill.convert.sources import tfrecords
from shardmill.convert.sources.logs.decoders.opening import open_decoder
from shardmill.formats import ShardmillError
from shardmill.formats.checksums import json_checksum
from shardmill.formats.codecs.images import encode_image
from shardmill.formats.codecs.members import decode_member
from shardmill.formats.codecs.tiles import Picture
from shardmill.formats.manifest import decode_manifest
from shardmill.formats.storage.opening import place_of
from tests.logs import encoded, numbers, write_log
from tests.mask_sets import save
from tests.support import ROOT, cli, python, saved


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize("command", ["npy2wds", "npy2zarr"])
def test_pickles_are_never_loaded(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        assert "pickled" in cli(command, name, "d", status=1).stderr
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("encoding", "language", "name", "definition", "cause"),
    [
        ("cdr", "ros2msg", "a/T", b"T inner", "nested more than 32"),
        ("cdr", "ros2msg", "a/T", b"string[99999999] s", "fixed array"),
        ("cdr", "ros2msg", "a/T'+open('sprung','w')+'", b"int8 x", "not that of a ROS type"),
        ("json", "jsonschema", "T", b"[" * 10**5, "nested too deeply"),
    ],
)
def test_a_schema_past_the_limits_is_refused(encoding, language, name, definition, cause):
    with pytest.raises(ValueError, match=cause):
        open_decoder(encoding, Schema(id=1, name=name, encoding=language, data=definition))


@pytest.mark.parametrize("renamed", [0, 1])
def test_a_protobuf_map_without_its_key_or_value_is_refused(renamed):
    files = descriptor_pb2.FileDescriptorSet()
    struct_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    files.file[0].message_type[0].nested_type[0].field[renamed].name = "other"
    data = files.SerializeToString()
    schema = Schema(id=1, name="google.protobuf.Struct", encoding="protobuf", data=data)
    with pytest.raises(ValueError, match="FieldsEntry does not have just a key and a value"):
        open_decoder("protobuf", schema, 1 << 16)


def test_a_manifest_with_nan_in_a_split_is_refused_though_its_checksum_agrees():
    stored = json.loads((ROOT / "tests/data/stored/v1/segmentation/manifest.json").read_text())
    del stored["checksum"]
    stored["splits"]["train"]["odd"] = float("nan")
    data = json.dumps(stored | {"checksum": json_checksum(stored)}).encode()
    with pytest.raises(ShardmillError, match="not as the format says"):
        decode_manifest("manifest.json", data)


def test_gzip_is_inflated_no_further_than_its_array():
    array = b"\x93NUMPY\x01\x00\x36\x00{'descr':'|u1','fortran_order':False,'shape':(1,)}   \n"
    with pytest.raises(ValueError, match="longer than its array"):
        decode_member("npy.gz", zlib.compress(array + bytes(1 << 23), wbits=31))


def test_a_tiff_with_fewer_tiles_than_its_size_needs_is_refused():
    data = encode_image(np.zeros((130, 9, 3), np.uint8), "tiff")
    taller = data.replace(
        struct.pack("<HHII", 257, 4, 1, 130), struct.pack("<HHII", 257, 4, 1, 999)
    )
    with pytest.raises(ValueError, match="damaged"):
        Picture(taller).read((0, 999), (0, 9))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (10**4,) * 4}
        )
    png = bytearray(encoded(np.zeros((1, 1), np.uint8)))
    png[16:24] = struct.pack(">II", 90_000, 90_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    length = struct.pack("<Q", 1 << 40)
    (tmp_path / "train.tfrecord").write_bytes(length + tfrecords._masked_crc(length))
    log = bytearray(
        write_log(
            tmp_path / "a.mcap", numbers("/a", [0]), compression=CompressionType.ZSTD
        ).read_bytes()
    )
    at = log.index(b"\x04\0\0\0zstd") - 12
    log[at : at + 8] = length
    (tmp_path / "a.mcap").write_bytes(log)
    code = """
import resource
from shardmill.convert import *
from shardmill.formats import ShardmillError
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
jobs = {npy2wds: "a.npy", npy2zarr: "a.png", cityscapes2wds: "train.tfrecord", mcap2wds: "a.mcap"}
for converter, name in jobs.items():
    try:
        converter(name, "d")
    except ShardmillError as error:
        print(error)
"""
    causes = "cut short", "too many pixels", "limit of 1 GiB", "over 2 GiB"
    for line, cause in zip(python(code, cwd=tmp_path).splitlines(), causes, strict=True):
        assert cause in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" + "9" * 400 + "]", "too large for a float"),
        ("[" + "9" * 5000 + "]", "too large for a float"),
        ('["\\ud800"]', "half of a character"),
        ("[" * 10**5, "nested too deeply"),
    ],
    ids=["400 digits", "5000 digits", "half a character", "deep"],
)
@pytest.mark.parametrize("reading", ["folds", "classes", "field", "table", "lerobot", "cameras"])
def test_json_that_python_reads_but_cannot_use_is_refused(reading, text, cause, tmp_path):
    names = {"lerobot": "meta/info.json", "cameras": "transforms.json", "table": "t.jsonl"}
    file = tmp_path / "in" / names.get(reading, "given.json")
    file.parent.mkdir(parents=True)
    file.write_text(text)
    grid = saved(tmp_path / "a.npy", np.zeros((2, 2, 2), np.uint8))
    image = save(tmp_path / "images" / "a.png", np.zeros((2, 2), np.uint8)).parent
    masks = save(tmp_path / "masks" / "a.png", np.zeros((2, 2), np.uint8)).parent
    converter, source, options = {
        "folds": (convert.npy2zarr, grid, {"splits": file}),
        "classes": (convert.images2wds, image, {"masks": masks, "classes": file}),
        "field": (convert.npy2wds, grid, {"field": f"a={file}"}),
        "table": (convert.images2wds, image, {"table": file}),
        "lerobot": (convert.lerobot2wds, tmp_path / "in", {}),
        "cameras": (convert.rays2zarr, tmp_path / "in", {}),
    }[reading]
    with pytest.raises(ShardmillError, match=f"{file.name}.*{cause}"):
        converter(source, tmp_path / "d", **options)


@pytest.mark.parametrize("row", ["{} 1 2\troad", "id,name\n-{},road", "id,name\n{},road"])
def test_an_endless_number_in_a_table_of_classes_is_refused(row, tmp_path):
    (tmp_path / "classes.txt").write_text(row.format("9" * 400))
    with pytest.raises(ShardmillError, match="of road is"):
        read_classes(place_of(tmp_path / "classes.txt"))


def test_an_endless_size_is_refused(tmp_path):
    refused = cli("npy2wds", "a.npy", tmp_path, "--shard-size", "1e999", status=2)
    assert "must be a size" in refused.stderr


def test_the_ids_of_nerfies_are_not_taken_from_a_text(tmp_path):
    capture = shutil.copytree(ROOT / "tests/data/nerfies/capture", tmp_path / "in")
    (capture / "dataset.json").write_text('{"train_ids": "", "val_ids": ["000003"]}')
    with pytest.raises(ShardmillError, match="ids must be in a list"):
        convert.rays2zarr(capture, tmp_path / "d")
