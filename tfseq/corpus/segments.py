"""Reads the SGML test sets of WMT, NIST and IWSLT as if each segment were a line.

Such files are seldom valid XML: many have a bare `&` or `<`. So only their known tags count.
"""

import html
import html.entities
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfseq.errors import DataError
from tfseq.support.compression import compression_suffix
from tfseq.support.lines import read_lines

_SUFFIXES = (".sgm", ".sgml", ".xml")
_TAG = re.compile(r"<(/?seg|doc|/?(?:src|ref|tst)set|!entity|dataset|tmx)(\s[^<>]*)?>", re.I)
_ID = re.compile(r"""\b(?:doc)?id\s*=\s*["']?([^"'\s>]*)""", re.I)
_ENTITY = re.compile(r"&(#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{1,32});")
_REFUSED = {
    "!entity": "it declares an entity, which may stand for another file. Write its text out.",
    "dataset": "it holds sources and references together. Give it as `path`.",
    "tmx": "it is TMX. Give it as `path`, with `format: tmx`.",
}


class Segment(NamedTuple):
    line: int
    # Its document's id and its own.
    name: tuple[str, str]
    text: str


def is_sgml(path: str) -> bool:
    return path.lower().removesuffix(compression_suffix(path)).endswith(_SUFFIXES)


def segments_of(path: str, encoding: str, max_bytes: int) -> Iterator[Segment]:
    lines = (line for chunk in read_lines(path, encoding, max_bytes) for line in chunk)
    document, opened, number, found, open_sets = "", None, 0, False, 0
    for number, line in enumerate(lines, 1):
        at = 0
        for tag in _TAG.finditer(line):
            name, id_ = tag[1].lower(), _ID.search(tag[2] or "")
            if name in _REFUSED:
                raise DataError(f"{path}:{number}: {_REFUSED[name]}")
            if bool(opened) != (name == "/seg"):
                raise _unpaired(path, opened.line if opened else number)
            if opened:
                text = _ENTITY.sub(_decoded, opened.text + line[at : tag.start()])
                yield opened._replace(text=text.strip())
                opened, found = None, True
            elif name == "seg":
                opened, at = Segment(number, (document, id_[1] if id_ else ""), ""), tag.end()
            elif name == "doc":
                document = id_[1] if id_ else ""
            else:
                open_sets += -1 if name.startswith("/") else 1
        if opened:
            opened = opened._replace(text=f"{opened.text}{line[at:].rstrip()} ")
            if len(opened.text) > max_bytes:
                raise _unpaired(path, opened.line)
    if opened:
        raise _unpaired(path, opened.line)
    if open_sets > 0:
        raise DataError(f"{path}:{number}: the file ends inside its set. Copy it again.")
    if not found:
        raise DataError(f"{path} has no <seg>. If it holds plain lines, give it another suffix.")


def _decoded(entity: re.Match[str]) -> str:
    """As in `R&D;`, what is no known entity stays as it is."""
    if entity[1].startswith("#"):
        return html.unescape(entity[0])
    return html.entities.html5.get(f"{entity[1]};", entity[0])


def _unpaired(path: str, line: int) -> DataError:
    return DataError(f"{path}:{line}: a <seg> or a </seg> lacks its partner. Add that.")
