"""Streams an XML file as events. No other file is ever read for it."""

import html.entities
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn
from xml.parsers import expat

from tfseq.errors import DataError
from tfseq.support.compression import Unreadable
from tfseq.support.files import read_pieces
from tfseq.support.signatures import refuse_other_than_text


class Event(NamedTuple):
    """The start of an element, with its attributes; its end, with None; or a text, without name."""

    line: int
    name: str | None
    value: Any


def events_of(path: str) -> Iterator[Event]:
    """The file's own declaration gives its encoding."""
    parser, events = expat.ParserCreate(), list[Event]()

    def add(name: str | None, value: Any = None) -> None:
        events.append(Event(parser.CurrentLineNumber, name, value))

    def refuse(cause: str) -> NoReturn:
        raise DataError(f"{path}:{parser.CurrentLineNumber}: {cause}")

    def declare(name: str, is_parameter: bool, text: str | None, *_: Any) -> None:
        # One that is made of others could grow without end.
        if text is None or is_parameter or "&" in text:
            refuse(f"the entity {name} stands for a file or for other entities. Write it out.")

    def undeclared(name: str, _: bool) -> None:
        known = html.entities.html5.get(f"{name};")
        add(None, known or refuse(f"the entity &{name}; is not declared. Write it out."))

    parser.buffer_text = True
    parser.StartElementHandler = parser.EndElementHandler = add
    parser.CharacterDataHandler = lambda text: add(None, text)
    parser.EntityDeclHandler, parser.SkippedEntityHandler = declare, undeclared
    try:
        for number, piece in enumerate(read_pieces(path)):
            if not number:
                refuse_other_than_text(piece)
            parser.Parse(piece)
            yield from events
            events.clear()
        parser.Parse(b"", True)
    except Unreadable as error:
        refuse(str(error))
    except (expat.ExpatError, LookupError, ValueError) as error:
        refuse(f"not valid XML ({error}). Correct it or, if it was cut short, copy it again.")
    yield from events


def require_root(path: str, events: Iterator[Event], names: tuple[str, ...], what: str) -> str:
    """Takes the first event, and returns that element's name."""
    line, name, _ = next(events)
    if name not in names:
        raise DataError(
            f"{path}:{line}: the file begins with <{name}>, but {what} begins with <{names[0]}>. "
            "Correct `format`, or write a format of your own."
        )
    return name
