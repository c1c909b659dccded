"""`--like`: preparing new scans as a store's were, so that a model can predict on them."""

import math
from typing import NamedTuple, Self

from msgspec.structs import replace

from ...formats.errors import UsageError, listing
from ...formats.kinds.volumes import Legend, VolumeSchema
from ...formats.records import Json, from_json, to_json
from ...formats.storage.manifests import load_manifest
from ...formats.storage.opening import open_folder
from ...formats.storage.places import Location
from ...formats.units import counted
from ..runner.scheduler import check_each
from .legends import label_values
from .options import VolumeOptions
from .settings import Settings
from .volume import Volume, channels_of

_OF_THE_SOURCES = {"axes", "spacing", "unit"}
"""These say what the store's own files lacked, and need not hold for others."""
_PREPARATION = (
    *("clip", "percentiles", "normalize", "dtype", "ct_statistics"),
    *("orient", "crop_nonzero", "resample", "median_spacing"),
)


def numbered_files(store: VolumeSchema) -> int:
    """How many files `CASE_0000`, `CASE_0001`... its cases have. 0 if they are not named so."""
    volume = store.volumes[0]
    if "_0000." not in volume.sources.get("image", "") or "_0000" in volume.name:
        return 0
    return sum(key.partition(".")[0] == "image" for key in volume.sources)


class ModelStore(NamedTuple):
    """The store that `--like` names."""

    location: Location
    schema: VolumeSchema
    recorded: Json
    """Its settings."""

    @classmethod
    def at(cls, location: Location) -> Self:
        manifest = load_manifest(open_folder(location), "volumes")
        if manifest.made.by != "npy2zarr":
            raise UsageError(f"--like needs a store that npy2zarr made, and {location} is not.")
        return cls(location, manifest.parse(VolumeSchema), manifest.made.options)

    def settings(self, options: VolumeOptions) -> Settings:
        """Those that were not given are the store's, with all that it measured."""
        asked = Settings.of(options)
        if self.recorded["preprocess"] and not asked.preprocess:
            raise UsageError(f"{self.location} was made with preprocess=. Give the same function.")
        own = options.given_settings() | _OF_THE_SOURCES
        taken = {name: value for name, value in self.recorded.items() if name not in own}
        settings = from_json(to_json(asked) | taken, Settings)
        return replace(settings, model_labels=label_values(self.schema) or settings.model_labels)

    def check_prepared_alike(self, asked: Settings, appended_to: Settings) -> None:
        """An append prepares scans as its own dataset's were, which must come to the same."""
        if any(getattr(asked, name) != getattr(appended_to, name) for name in _PREPARATION):
            raise UsageError(
                f"The dataset's scans were not prepared as those of {self.location}. Leave --like "
                "out, or make a separate dataset."
            )

    def legend_for(self, own: Legend, warnings: list[str]) -> Legend:
        """What the new scans do not say of their channels and labels is as in this store."""
        models = self.schema.legend or Legend()
        names = own.channel_names or models.channel_names
        if models.channel_names and names != models.channel_names:
            warnings.append(
                f"The channels are {listing(names)}, but those of {self.location} are "
                f"{listing(models.channel_names)}. They are stored so; check their order."
            )
        return replace(own if own.label_names or own.regions else models, channel_names=names)

    def check_channels(self, volumes: list[Volume]) -> None:
        first = self.schema.volumes[0]
        expected = math.prod(first.arrays["image"].shape[: -len(first.shape)])

        def check(volume: Volume) -> None:
            if channels_of(volume.image) != expected:
                raise volume.image.source.error(
                    f"it has {counted(channels_of(volume.image), 'channel')}, but {self.location} "
                    f"has {expected}. Give the same channels, in the same order; a further file "
                    "is a --channel."
                )

        check_each(volumes, check)
