"""The public writer, for users' own samples."""

import shutil
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from .checksums import sync
from .errors import FileError, UsageError
from .folder import Location
from .manifest import new_manifest
from .shard_series import DEFAULT_SHARD_SIZE, SeriesWriter, join_series, parse_shard_size
from .staging import Staging


class ShardWriter:
    """Writes samples into a folder of WebDataset tars, with indexes and checksums.

        with ShardWriter("out/mine") as writer:
            writer.write({"__key__": "a1", "x.npy": array, "meta.json": {"label": 3}})

    The dataset appears, whole, when the block ends. If the block raises, nothing appears, and a
    dataset that `overwrite` would have replaced stays as it was.
    """

    def __init__(
        self, path: Location, *, shard_size: int | str = DEFAULT_SHARD_SIZE, overwrite: bool = False
    ) -> None:
        size = parse_shard_size(shard_size)
        self._manifest = new_manifest("samples", "ShardWriter", {"shard_size": size})
        self._staging = Staging(path, overwrite)
        self._folder = self._staging.folder / "samples"
        shutil.rmtree(self._folder, ignore_errors=True)
        self._series = SeriesWriter(self._folder, size)
        self._keys: set[str] = set()
        self._open = True

    def write(self, sample: Mapping[str, Any]) -> None:
        """Add a sample. Without a `__key__`, its number is its key.

        A field's extension says how it is stored: `npy`, `npy.gz`, `jpg`, `png`, `tiff`, `json`,
        `txt` or `cls`. Bytes may have any extension. A sample that is refused leaves no trace.
        """
        if not self._open:
            raise UsageError(f"{self._staging.out}: the writer is closed. Write before closing.")
        key = sample.get("__key__", f"{len(self._keys):09d}")
        # Samples that come from `webdataset` carry these two.
        skipped = ("__key__", "__url__", "__local_path__")
        try:
            if isinstance(key, str) and key in self._keys:
                raise ValueError("an earlier sample has the same key")
            self._series.write(key, {k: v for k, v in sample.items() if k not in skipped})
        except ValueError as error:
            raise UsageError(f"{self._staging.out}: sample {key!r}: {error}.") from None
        except OSError as error:
            raise self._failed(error) from None
        self._keys.add(key)

    def close(self) -> None:
        """Commit the dataset."""
        if not self._open:
            return
        try:
            if not self._keys:
                raise UsageError(f"{self._staging.out}: no sample was written, so no dataset is.")
            files = join_series(self._manifest, [(self._folder, self._series.finish())])
            for path in files.values():
                sync(path)
            self._staging.commit(self._manifest, files)
        except OSError as error:
            raise self._failed(error) from None
        finally:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._release()

    def _failed(self, error: OSError) -> FileError:
        # The tar may end in half a sample, so nothing more can follow.
        self._release()
        return FileError(self._staging.out, f"writing failed: {error.strerror}. Write it again.")

    def _release(self) -> None:
        self._open = False
        self._series.abandon()
        self._staging.close()
