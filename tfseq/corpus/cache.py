"""An entry of the cache: a folder that is named after what it holds and the state of its files.

Its manifest is written last. Nothing is locked while it is built, since whoever builds any part
of it writes the same bytes.
"""

import contextlib
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import platformdirs

from tfseq.corpus import cache_folders
from tfseq.corpus.cache_folders import ABOUT, MANIFEST
from tfseq.support import files, notes
from tfseq.support.hashing import digest
from tfseq.support.storage import is_local, local_path

Manifest = dict[str, Any]

_MOST_MEMOS = 32


def cache_folder(configured: str | None) -> str:
    folder = configured or platformdirs.user_cache_dir("tfseq")
    return os.path.abspath(local_path(folder)) if is_local(folder) else folder.rstrip("/")


class Entry:
    """A local one is cleared away once a file of `stamps` has changed, but not while it is held.

    `tfseq cache` calls it by its `kind`, and names its `paths`: by default those of the stamps.
    """

    def __init__(
        self,
        folder: str,
        kind: str,
        stamps: Mapping[str, files.Stamp],
        paths: Sequence[str] | None = None,
    ) -> None:
        self.folder, self.family = folder, cache_folders.family_of(folder)
        self._kind, self.stamps, self.paths = kind, stamps, list(paths or stamps)
        self._use = cache_folders.use(folder)

    @property
    def cache(self) -> str:
        return os.path.dirname(self.folder)

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def load(self) -> Manifest | None:
        return notes.read_note(self.path(MANIFEST))

    def begin(self) -> None:
        """Says what the folder is for, and so finds at once if it cannot be written to."""
        about = {"kind": self._kind, "files": self.paths, "sources": self.stamps}
        with notes.writing_cache(self.folder):
            notes.write_note(self.path(ABOUT), about)

    def publish(self, manifest: Manifest) -> None:
        with notes.writing_cache(self.folder):
            notes.write_note(self.path(MANIFEST), manifest)

    def load_or_build(self, build: Callable[[], Manifest]) -> Manifest:
        """For an entry that is only its manifest."""
        manifest = self.load()
        if manifest is None:
            cache_folders.sweep([self.folder], thorough=False)
            self.begin()
            self.publish(manifest := build())
        return manifest

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        """A small JSON value that is slow to work out. If it cannot be kept, it is only slower."""
        path = self.path(f"memo-{digest(key)[:16]}")
        if (kept := notes.read_note(path)) is not None:
            return kept[0]
        value = compute()
        with contextlib.suppress(OSError):
            notes.write_note(path, [value])
            memos = pathlib.Path(self.folder).glob("memo*") if is_local(path) else ()
            for old in sorted(memos, key=os.path.getmtime)[:-_MOST_MEMOS]:
                old.unlink()
        return value


def derived_entry(entries: Sequence[Entry], kind: str, purpose: Any, state: Any) -> Entry:
    """For what is worked out from some stores. It is cleared away when their files change."""
    folder = cache_folders.folder_for(
        entries[0].cache,
        [kind, purpose, *(each.family for each in entries)],
        [state, *(os.path.basename(each.folder) for each in entries)],
    )
    return Entry(folder, kind, {path: at for each in entries for path, at in each.stamps.items()})
