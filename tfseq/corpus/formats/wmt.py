"""Reads WMT's XML test sets, in which each document has a source and its references."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.formats.xml_events import events_of, require_root
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError
from tfseq.support.log import logger


class _Side(NamedTuple):
    """A source, a reference or a system's output. By its id, each segment has a line and a text."""

    kind: str
    attributes: dict[str, str]
    segments: dict[str, tuple[int, list[str]]]


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    events = events_of(file.path)
    root = require_root(file.path, events, ("dataset", "mteval"), "a test set of WMT")
    document: dict[str, str] = {}
    sides: list[_Side] = []
    parts: list[str] | None = None
    suites = 0
    for line, name, value in events:
        is_start = value is not None
        if name is None and parts is not None:
            parts.append(value)
        elif name == "doc" and is_start:
            # In the files of IWSLT and NIST, a document holds its segments itself.
            document, sides = value, [_Side("src", {}, {})] * (root == "mteval")
        elif name in ("src", "ref", "hyp") and is_start:
            sides.append(_Side(name, value, {}))
        elif name == "seg" and is_start and sides:
            segments, parts = sides[-1].segments, []
            if (id_ := value.get("id", str(len(segments) + 1))) in segments:
                raise DataError(f"{file}:{line}: a second segment has the id {id_!r}. Correct it.")
            segments[id_] = line, parts
        elif name == "seg":
            parts = None
        elif name == "doc" and "testsuite" in document:
            suites += 1
        elif name == "doc":
            yield from _of_document(document, sides)
    if suites:
        logger.info(f"{file}: {suites:,} documents of test suites are no part of the test set.")


def _of_document(attributes: dict[str, str], sides: list[_Side]) -> Iterator[tuple[int, Any]]:
    """`target` is the first reference, if they all have one language."""
    references = [each for each in sides if each.kind == "ref"]
    languages = {each.attributes.get("lang") for each in references}
    for source in (each for each in sides if each.kind == "src"):
        for id_, (line, parts) in source.segments.items():
            record: dict[str, Any] = {**attributes, "source": "".join(parts).strip(), "ref": {}}
            record[source.attributes.get("lang", "source")] = record["source"]
            for side in (each for each in references if id_ in each.segments):
                text = "".join(side.segments[id_][1]).strip()
                record["ref"].setdefault(side.attributes.get("translator", "A"), text)
                record.setdefault(side.attributes.get("lang", "target"), text)
                if len(languages) == 1:
                    record.setdefault("target", text)
            yield line, record


WMT = FormatKind(_records, suffixes=(".xml",), common_keys=("columns",), is_binary=True)
