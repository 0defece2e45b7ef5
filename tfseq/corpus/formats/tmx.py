"""Reads translation memories in TMX. A unit is a record, with a key for each of its languages."""

import collections
from collections.abc import Iterator
from typing import Any

from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.formats.xml_events import events_of, require_root
from tfseq.corpus.source import CorpusFile

# These hold the formatting codes of the original document.
_CODES = {"bpt", "ept", "it", "ph", "ut"}


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    events = events_of(file.path)
    require_root(file.path, events, ("tmx",), "TMX")
    asked = {key.lower().partition(".")[0] for key in wanted or ()}
    variants: list[tuple[str, list[str]]] = []
    start, in_segment, open_codes = 0, False, 0
    for line, name, value in events:
        is_start = value is not None
        if name is None and in_segment and not open_codes and variants:
            variants[-1][1].append(value)
        elif name in _CODES:
            open_codes += 1 if is_start else -1
        elif name == "seg":
            in_segment = is_start
        elif name == "tuv" and is_start:
            variants.append((value.get("xml:lang", value.get("lang", "")), []))
        elif name == "tu" and is_start:
            start, variants = line, []
        elif name == "tu":
            yield start, _by_language(variants, asked)


def _by_language(variants: list[tuple[str, list[str]]], asked: set[str]) -> dict[str, Any]:
    """`de` finds `de-AT` too. A key with several texts has a list, so none is chosen blindly."""
    exact, rough = collections.defaultdict(list), collections.defaultdict(list)
    for language, parts in variants:
        exact[language.lower()].append("".join(parts))
        if (short := language.lower().replace("_", "-").partition("-")[0]) in asked:
            rough[short].append("".join(parts))
    return {key: texts if texts[1:] else texts[0] for key, texts in (rough | exact).items()}


TMX = FormatKind(_records, suffixes=(".tmx",), common_keys=("columns",), is_binary=True)
