"""Staging on an object store, which has neither locks nor renaming.

Staged files are copied within the server. Of two writers, the first to publish its manifest wins,
and the other is told so. Each sweeps only what it saw before it published, so it cannot harm a
writer that has come since.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from ..checksums import hex_checksum
from ..errors import FileError, UsageError
from ..manifest import Manifest, encode_manifest, is_inside, manifest_name, split_manifests
from ..places import Place
from ..staging import Intent, Staging, files_of
from .path import RemotePath


class RemoteStaging(Staging):
    out: RemotePath
    folder: RemotePath

    def __init__(self, out: RemotePath, intent: Intent) -> None:
        if out.is_web:
            raise UsageError(f"{out}: a web server can only be read. Choose another OUT.")
        super().__init__(out, intent)
        self._client = out.client
        self._refuse_file()
        # A writer may have died just after it published.
        if (left := self._listing()) and (current := self._current()):
            if (journal := _journal_name(current)) in left:
                self._sweep([journal], [journal])
        self.old = self._check_room()
        self.out = RemotePath(out.remote, out.url)  # What it has learnt is about to change.

    def commit(self, manifest: Manifest, staged: Mapping[str, Place | bytes]) -> None:
        journal, target = _journal_name(manifest), (self.out / manifest_name(manifest)).url
        self._client.store({(self.folder / journal).url: self._journal_for(manifest, staged)})
        seen = self._listing()
        try:
            files: dict[str, bytes | Path | tuple[str, int]] = {}
            for name, file in staged.items():
                files[(self.out / name).url] = (
                    (file.url, seen[file.url.removeprefix(f"{self.folder}/")])
                    if isinstance(file, RemotePath)
                    else file
                )
            self._client.store(files)
            expected = self._client.entry(target)
            if self._current() != self.old:
                raise FileExistsError
            self._client.swap(target, encode_manifest(manifest), expected)
        except (FileExistsError, FileNotFoundError, KeyError):
            self._sweep([journal], [journal])
            raise FileError(
                self.out,
                "another conversion wrote here meanwhile, so this one is not committed. Look at "
                "what is there, and then run it again.",
            ) from None
        if self.old and manifest_name(self.old) != manifest_name(manifest):
            self._client.delete([(self.out / manifest_name(self.old)).url])
        self._sweep([name for name in seen if name.startswith("journal-")], [*seen])

    def clear(self, scratch: Place) -> None:
        """Files there are named by what they hold, and go with the commit."""

    def close(self, keep: bool = False) -> None:
        """Nothing is removed, since another writer may be using it."""

    def _listing(self) -> dict[str, int]:
        return {name: entry.size for name, entry in self._client.listing(self.folder.url).items()}

    def _sweep(self, journals: list[str], staged: list[str]) -> None:
        current, names = self._current(), set[str]()
        for journal in journals:
            with contextlib.suppress(FileNotFoundError):
                names.update(*json.loads((self.folder / journal).read_bytes()).values())
        copies = split_manifests(current or {})
        self._client.store({(self.out / name).url: data for name, data in copies.items()})
        doomed = filter(is_inside, names.difference(files_of(current)))
        self._client.delete([(self.out / name).url for name in doomed])
        self._client.delete([(self.folder / name).url for name in staged])


def _journal_name(manifest: Manifest) -> str:
    return f"journal-{hex_checksum(encode_manifest(manifest))}"
