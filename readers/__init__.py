"""Shards and stores to training batches."""

from ..formats import Remote
from .dataset import Dataset
from .episodes import EpisodeDataset
from .loader import Loader
from .mixed import MixedDataset
from .rays.dataset import RayDataset
from .segmentation.dataset import SegmentationDataset
from .shards import ShardDataset
from .volumes.dataset import VolumeDataset
from .volumes.padding import crop_volume
from .voxels import VoxelDataset

__all__ = [
    "Dataset",
    "EpisodeDataset",
    "Loader",
    "MixedDataset",
    "RayDataset",
    "Remote",
    "SegmentationDataset",
    "ShardDataset",
    "VolumeDataset",
    "VoxelDataset",
    "crop_volume",
]
