"""Writing a dataset so that, whenever the writer dies, the folder is whole or plainly unfinished.

Files are written in a hidden folder, then moved to names that carry a tag of their content, so
they cannot replace other data. Replacing the manifest commits. A journal, written first, lists
the old and the new files: whichever the manifest then does not list are swept away.
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from .checksums import sync, write_file
from .errors import DamageError, FileError, UsageError, listing
from .folder import Folder, Location
from .manifest import (
    SHARD_MANIFEST,
    STAGING_FOLDER,
    STORE_MANIFEST,
    Manifest,
    encode_manifest,
    find_manifest,
    is_foreign,
    is_inside,
    listed_files,
    manifest_name,
    split_manifests,
)


class Staging:
    """The sole right to write a dataset into `out`, and a hidden `folder` to prepare it in.

    With `shared`, it is only the right to prepare work there, beside others. With `beside`, `out`
    may hold other files.
    """

    def __init__(
        self, out: Location, overwrite: bool, shared: bool = False, beside: bool = False
    ) -> None:
        self._shared, self._beside = shared, beside
        self.out = Path(out).expanduser()
        self.folder = self.out / STAGING_FOLDER
        self._journal = self.folder / "journal"
        if self.out.exists() and not self.out.is_dir():
            raise UsageError(
                f"{out}: OUT is an existing file, and must be a folder. Did you leave OUT out, "
                "or give an unquoted glob to an option such as --label?"
            )
        self._created = not self.out.exists()
        if not self.folder.exists():
            self._check_room(overwrite)
        self._lock = self._take_lock()
        try:
            if not shared:
                self._sweep()
            self.old = self._check_room(overwrite)
        except BaseException:
            self.close(keep=self._journal.exists() or len(os.listdir(self.folder)) > 1)
            raise

    def commit(self, manifest: Manifest, staged: Mapping[str, Path]) -> None:
        """Move each staged file, already synced, to its name; then publish the manifest."""
        name = manifest_name(manifest)
        old = [manifest_name(self.old), *listed_files(self.old)] if self.old else []
        if self.old and is_foreign(self.old):
            old = [file for file in old if not file.lower().endswith(".tar")]
        self._replace(self._journal, json.dumps({"old": old, "new": [name, *staged]}).encode())
        for target, source in staged.items():
            (self.out / target).parent.mkdir(parents=True, exist_ok=True)
            os.replace(source, self.out / target)
        for folder in {parent for target in staged for parent in Path(target).parents}:
            sync(self.out / folder)
        self._replace(self.out / name, encode_manifest(manifest))
        if old and old[0] != name:
            (self.out / old[0]).unlink()
        self._sweep()

    def close(self, keep: bool = False) -> None:
        """Give up the lock. With `keep`, the staged work stays for a later run."""
        if self._lock.closed:
            return
        with self._lock:
            if keep or self._shared or self._journal.exists():
                return
            shutil.rmtree(self.folder, ignore_errors=True)
            if self._created:
                with contextlib.suppress(OSError):
                    self.out.rmdir()

    def _take_lock(self) -> BinaryIO:
        path = self.folder / "lock"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = path.open("a+b")
        except OSError as error:
            raise FileError(
                self.out, f"cannot be written: {error.strerror}. Choose another folder."
            ) from None
        try:
            fcntl.flock(lock, (fcntl.LOCK_SH if self._shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            # A run that has just ended took its lock file with it.
            if os.path.samestat(os.fstat(lock.fileno()), path.stat()):
                return lock
        except (BlockingIOError, FileNotFoundError):
            pass
        lock.close()
        raise UsageError(
            f"{self.out}: another conversion is writing here. Wait for it, or choose another OUT."
        )

    def _check_room(self, overwrite: bool) -> Manifest | None:
        """The dataset that is there now, if it may be replaced."""
        if not self.out.exists():
            return None
        try:
            old = find_manifest(Folder(self.out))
        except DamageError as error:
            raise FileError(
                error.path,
                f"{error.cause}, so which files are the old dataset's is unknown. Remove "
                "the folder yourself, or choose another OUT.",
            ) from None
        names = sorted(n for n in os.listdir(self.out) if n[0] != "." and n != "lost+found")
        ours = {manifest_name(old)} if old else set()
        if foreign := {SHARD_MANIFEST, STORE_MANIFEST}.intersection(names) - ours:
            raise UsageError(
                f"{self.out}: shardmill did not write its {foreign.pop()}, and will not replace "
                "it. Choose another OUT."
            )
        if old and not overwrite:
            raise UsageError(
                f"{self.out}: a dataset is here already. Pass --overwrite (overwrite=True) to "
                "replace it, or choose another OUT."
            )
        if names and not (overwrite or self._beside):
            raise UsageError(
                f"{self.out}: OUT holds other files ({listing(names, 3)}). Choose an empty "
                "folder, or pass --overwrite (overwrite=True) to write beside them."
            )
        return old

    def _replace(self, path: Path, data: bytes) -> None:
        temporary = self.folder / "next"
        write_file(temporary, data)
        sync(temporary)
        os.replace(temporary, path)
        sync(path.parent)

    def _sweep(self) -> None:
        if not self._journal.exists():
            return
        current = find_manifest(Folder(self.out))
        keep = {manifest_name(current), *listed_files(current)} if current else set()
        for name, data in split_manifests(current or {}).items():
            self._replace(self.out / name, data)
        root = self.out.resolve()
        journal = json.loads(self._journal.read_bytes())
        for name in journal["old"] + journal["new"]:
            path = self.out / name
            if (
                name in keep
                or not is_inside(name)
                or not path.parent.resolve().is_relative_to(root)
            ):
                continue
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # Stops at the first folder that is not empty.
                for parent in Path(name).parents[:-1]:
                    (self.out / parent).rmdir()
        if keep.issuperset(journal["new"]):  # It was committed, so nothing is left to resume.
            for path in set(self.folder.iterdir()) - {self._journal, self.folder / "lock"}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._journal.unlink()
