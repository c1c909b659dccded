"""Real volumes and logs, against NumPy, stock Zarr readers and the official MCAP decoder."""

import json

import numpy as np
import tensorstore
import zarr
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

from shardmill.readers import EpisodeDataset, Loader, VolumeDataset
from tests.support import PUBLIC, assert_same, cli, everything, needs_public

pytestmark = needs_public


def test_an_em_stack_comes_back_here_and_in_stock_readers(tmp_path):
    files = {
        role: PUBLIC / "volumes" / "em" / f"isbi2012_{role}.npy" for role in ("image", "label")
    }
    cli(
        "npy2zarr",
        files["image"],
        out := tmp_path / "isbi.zarr",
        "--label",
        files["label"],
        "--patch",
        "16,128,128",
    )
    cli("validate", out)
    (volume,) = json.loads((out / "zarr.json").read_text())["attributes"]["shardmill"]["volumes"]
    (batch,) = Loader(VolumeDataset(out, (16, 128, 128), 8), 8)
    for role, file in files.items():
        source, path = np.load(file), volume["arrays"][role]["path"]
        for crop, (z, y, x) in zip(batch[role], batch["position"], strict=True):
            assert_same(crop[0], source[z : z + 16, y : y + 128, x : x + 128])
        assert_same(zarr.open_group(out, mode="r")[path][:], source)
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(out / path)}}
        assert_same(tensorstore.open(spec).result().read().result(), source)


def test_a_drive_equals_a_plain_replay(tmp_path):
    source, duro = PUBLIC / "mcap" / "reduct_imu_pose.mcap", "/nissan/gps/duro"
    fields = [
        "--field",
        f"accel={duro}/imu:linear_acceleration",
        "--field",
        "speed=/nissan/vehicle_speed:data",
    ]
    cli("mcap2wds", source, tmp_path / "d", "--sync", f"{duro}/current_pose", *fields)
    cli("validate", tmp_path / "d")
    with source.open("rb") as file:
        messages = [
            *make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages()
        ]
    latest, steps = {}, []
    for _, channel, record, message in sorted(
        messages, key=lambda m: (m[2].log_time, "pose" in m[1].topic)
    ):
        latest[channel.topic] = message
        if "pose" in channel.topic and {f"{duro}/imu", "/nissan/vehicle_speed"} <= latest.keys():
            a = latest[f"{duro}/imu"].linear_acceleration
            steps.append((record.log_time, [a.x, a.y, a.z], latest["/nissan/vehicle_speed"].data))
    batch = everything(EpisodeDataset(tmp_path / "d"))
    assert_same(
        [batch["timestamp"], batch["accel"], batch["speed"]],
        [*map(np.array, zip(*steps, strict=True))],
    )
    assert batch["speed"].dtype == np.float32
