"""What is on disk, written and read back: shards, Zarr stores, manifests and their checks."""

from .bits import floats_to_ids, ids_to_floats
from .checks import validate
from .errors import ShardmillError
from .remote.address import Remote
from .shard_writer import ShardWriter

__all__ = ["Remote", "ShardWriter", "ShardmillError", "floats_to_ids", "ids_to_floats", "validate"]
