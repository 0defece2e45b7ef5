"""Finds the classes of labels and tags in a corpus, for `names: auto`."""

import dataclasses
from collections.abc import Iterable

from tfseq.corpus.cache import Manifest
from tfseq.corpus.labels import distinct
from tfseq.corpus.readers import read_records
from tfseq.corpus.source import Source
from tfseq.corpus.storing import entry_for, unchanged
from tfseq.corpus.values import AUTO
from tfseq.errors import DataError
from tfseq.support.progress import progress

# A model's resolved_config.yaml lists them, and must stay within the limits of a config.
MOST_NAMES = 50_000


def names_in(source: Source, cache_dir: str | None) -> dict[str, list[str]]:
    """By feature. It costs a pass over the files, once."""
    # Rendering chats would need a tokenizer, which may not be built yet.
    source = dataclasses.replace(source, renderings={})
    entry = entry_for(source, cache_dir, "names")

    def build() -> Manifest:
        with unchanged([entry]):
            return {"names": _read_names(source)}

    return entry.load_or_build(build)["names"]


def in_order(names: Iterable[str], are_tags: bool) -> tuple[str, ...]:
    """Whole numbers by value, and others by code point. The tag O gets id 0."""

    def rank(name: str) -> tuple[bool, float, str]:
        is_whole = name.removeprefix("-").isdecimal()
        return not (are_tags and name == "O"), float(name if is_whole else "inf"), name

    return tuple(sorted(distinct(names), key=rank))


def _read_names(source: Source) -> dict[str, list[str]]:
    found = {name: set[str]() for name, each in source.features.items() if each.names == AUTO}
    with progress(f"Finding the names of {' and '.join(found)}") as advance:
        for chunk in read_records(source).chunks:
            for name, known in found.items():
                for row, value in enumerate(chunk.values.get(name, ())):
                    if row not in chunk.faults:
                        held = value if isinstance(value, list) else [value]
                        known.update(each for each in held if isinstance(each, str))
                if len(known) > MOST_NAMES:
                    raise DataError(
                        f"{source.file_sets[chunk.file_set][name]}: {name} has over {MOST_NAMES:,} "
                        "classes, the limit of `names: auto`. Check `columns`, or number them."
                    )
            advance(len(chunk.lines))
    return {name: list(known) for name, known in found.items()}
