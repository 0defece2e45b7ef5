"""Opens the stores of some corpora, and builds from their files those that are missing."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from tfseq.corpus import cache_folders
from tfseq.corpus.building import Build, whole_manifest
from tfseq.corpus.cache import Entry, Manifest, cache_folder
from tfseq.corpus.frames import linked_file
from tfseq.corpus.notices import log_notices
from tfseq.corpus.pages import BOOKKEEPING, FAULT, LINE_BITS, MALFORMED, PLACE, Batch, Flat
from tfseq.corpus.pieces import Division
from tfseq.corpus.readers import read_raw, read_records
from tfseq.corpus.records import Chunk, Column, closed_after
from tfseq.corpus.settings import Corpus
from tfseq.corpus.shards import write_shard
from tfseq.corpus.source import Piece, Source
from tfseq.corpus.store import Store
from tfseq.corpus.template_columns import is_chat
from tfseq.corpus.values import WordList
from tfseq.errors import DataError
from tfseq.support import files, storage, tasks
from tfseq.support.tasks import Advance, OnThisHost, Runner
from tfseq.support.writing import remove

# How much longer a byte takes to read if Jinja renders it.
_RENDERING = 8


def open_store(source: Source, cache_dir: str | None) -> Store:
    return open_stores([source], cache_dir)[0]


def open_stores(
    sources: Sequence[Source],
    cache_dir: str | None,
    runner: Runner = OnThisHost(),  # noqa: B008 (it is frozen)
    thorough: bool = False,
) -> list[Store]:
    """Reuses each store that was built from the same files. `thorough` first looks for damage."""

    def look_up(source: Source) -> tuple[Entry, Manifest | None]:
        entry = entry_for(source, cache_dir, "text")
        return entry, whole_manifest(entry, thorough)

    found = list(storage.side_by_side(cache_folder(cache_dir), look_up, sources))
    manifests = {entry.folder: manifest for entry, manifest in found if manifest}
    missing = {
        entry.folder: (source, entry)
        for source, (entry, manifest) in zip(sources, found, strict=True)
        if not manifest
    }
    cache_folders.sweep([entry.folder for entry, _ in found], thorough=bool(missing))
    if missing:
        manifests |= _build(list(missing.values()), runner)
    stores = [
        Store(entry, manifests[entry.folder], source.file_sets)
        for source, (entry, _) in zip(sources, found, strict=True)
    ]
    log_notices(notice for store in stores for notice in store.notices)
    return stores


def entry_for(source: Source, cache_dir: str | None, kind: str) -> Entry:
    """The place in the cache for what is read from this corpus as it is now."""
    corpus = cast(Corpus, source.corpus)
    paths = [path for each in source.file_sets for path in each.values() if not corpus.records]
    paths += [each for path in paths for each in corpus.kind.companions(path)]
    paths += linked_files(source, cache_dir) if kind != "links" else []
    stamps = files.stamps(filter(None, [*paths, corpus.side_file]))
    state = [source.file_sets, corpus.plugin and corpus.plugin.cache_key]
    state += [corpus.records.digest] if corpus.records else []
    family = _reading_options(source) + (["links"] if kind == "links" else [])
    folder = cache_folders.folder_for(cache_folder(cache_dir), family, [state, stamps])
    return Entry(folder, kind, stamps)


def linked_files(source: Source, cache_dir: str | None) -> list[str]:
    """The .npy files that a corpus's frames name. A change to one must build the store again."""
    names = [name for name, each in source.features.items() if each.type == "frames"]

    def build() -> Manifest:
        found = (
            linked_file(os.path.dirname(source.file_sets[chunk.file_set][name]), value)
            for chunk in read_raw(source, source.whole_files).chunks
            for name in names
            for value in chunk.values.get(name, ())
        )
        return {"links": list(dict.fromkeys(filter(None, found)))}

    links = entry_for(source, cache_dir, "links").load_or_build(build)["links"] if names else []
    # One that is missing is reported with its line, when the store is built.
    are_there = storage.side_by_side(next(iter(links), ""), files.is_there, links)
    return [path for path, is_there in zip(links, are_there, strict=True) if is_there]


def _reading_options(source: Source) -> list[Any]:
    """All that decides what is stored. Tokenizers, transforms and lengths do not."""
    features = [
        [
            name,
            each.type,
            each.names,
            each.rank,
            each.type == "ids" and each.embedding_rows,
            each.of,
            each.pieces,
            each.width,
            isinstance(each, WordList),
        ]
        + ([each.ignore, source.is_inference] if each.type in ("label", "tags") else [])
        + ([each.model_dump(), source.has_bare_chats] if is_chat(each) else [])
        + ([dataclasses.asdict(source.rendering(name))] if name in source.renderings else [])
        for name, each in source.features.items()
    ]
    corpus = source.corpus.model_dump(mode="json", include=set(Corpus.model_fields))
    # Records of one count replace each other's stores, as the versions of a file do.
    corpus["records"] = source.corpus.records and source.corpus.records.count
    # Questions without answers are refused in training alone.
    return [
        corpus,
        features,
        source.defaults,
        source.required,
        source.is_qa,
        source.is_qa and source.is_training,
    ]


@contextlib.contextmanager
def unchanged(entries: Sequence[Entry]) -> Iterator[None]:
    """Raises if a file is written to while the block reads it, and keeps nothing of that."""
    files.wait_until_settled(stamp for entry in entries for stamp in entry.stamps.values())
    yield
    for entry in entries:
        for name, stamp in files.stamps(entry.stamps).items():
            if stamp != entry.stamps[name]:
                with contextlib.suppress(OSError):
                    remove(entry.folder)
                raise DataError(f"{name} changed while it was read. Run again once it is complete.")


def _build(corpora: Sequence[tuple[Source, Entry]], runner: Runner) -> dict[str, Manifest]:
    """All corpora share each run, since a cluster may take minutes to start one."""
    more = f" and {len(corpora) - 1} more" * (len(corpora) > 1)
    name = os.path.basename(corpora[0][0].paths[0]) + more
    for _, entry in corpora:
        entry.begin()
    with unchanged([entry for _, entry in corpora]):
        divisions = [Division(*each) for each in corpora]
        counts = [task for each in divisions for task in each.tasks]
        tasks.finish(counts, runner, f"Dividing {name}")
        builds = [_plan(*each, own) for each, own in zip(corpora, divisions, strict=True)]
        tasks.finish([task for each in builds for task in each.tasks], runner, f"Storing {name}")
    return {each.entry.folder: each.publish_all() for each in builds}


def _plan(source: Source, entry: Entry, division: Division) -> Build:
    # This settles what the corpus's first records tell, for all tasks alike.
    columns = read_records(source, ()).columns
    factor = 0 if source.corpus.files else _RENDERING if source.renderings else 1
    works = (
        (functools.partial(_write, source, pieces), max(size, 1) * factor)
        for pieces, size in division.shards()
    )
    features = [column.name for column in columns if column.name in source.all_features]
    return Build(entry, columns, features, works)


def _write(source: Source, pieces: Sequence[Piece], path: str, advance: Advance) -> dict[str, Any]:
    columns, chunks, notices = read_records(source, pieces)
    with closed_after(chunks):
        shard = write_shard(path, _batches(chunks, columns), columns, advance)
    return {**shard, "notices": list(notices or ())}


def _batches(chunks: Iterable[Chunk], columns: Sequence[Column]) -> Iterator[Batch]:
    for file_set, lines, values, faults in chunks:
        malformed, causes = np.zeros(len(lines), bool), [b""] * len(lines)
        for row, fault in faults.items():
            malformed[row], causes[row] = True, str(fault).encode(errors="replace")
        numbers = (
            np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)
        )
        own = {
            MALFORMED.name: malformed,
            # A user's format may give any number as a line.
            PLACE.name: (file_set << LINE_BITS) + numbers.clip(0, 2**LINE_BITS - 1),
            FAULT.name: causes,
        }
        yield {x.name: Flat.of_lists(x, (values | own)[x.name]) for x in (*columns, *BOOKKEEPING)}
