"""Reads a feature that is given for the tokens, or for character spans, of question and context.

Either way it is stored as entries, each with a value, a start, an end and the number of its side.
An entry that is given per token has the token's number as its start, and -1 as its end.
"""

import functools
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfseq.corpus import values
from tfseq.corpus.records import Column
from tfseq.corpus.values import ValueSettings

SIDES = ("question", "context")
SPAN_KEYS = ("value", "start", "end")
PER_TOKEN = -1


def per_token_ranks(features: Mapping[str, ValueSettings]) -> dict[str, int]:
    """The features that `task: qa` aligns with tokens. Rank 1 is one value for each token."""
    return {
        name: feature.rank or 2
        for name, feature in features.items()
        if feature.type == "ids" or feature.rank
    }


def column_names(name: str) -> list[str]:
    return [f"{name}:{part}" for part in (*SPAN_KEYS, "side")]


class TokenFeatureReader:
    def __init__(self, name: str, key: str, feature: ValueSettings, rank: int) -> None:
        self._key = key
        self._convert = values.converter(name, feature.model_copy(update={"rank": rank}))
        if feature.type == "number":
            self._convert = functools.partial(_nested, self._convert, rank)
        value, *places = column_names(name)
        self.columns = [Column(value, "float32" if feature.type == "number" else "int32", rank)]
        self.columns += [Column(each, "int32", 1) for each in places]

    def __call__(self, layers: Sequence[Mapping[str, Any]], texts: Mapping[str, str]) -> list[Any]:
        """The columns' values. Each side comes from the first of `layers` that has it."""
        given: dict[str, Any] = {}
        for sides in (layer[self._key] for layer in layers if self._key in layer):
            if not isinstance(sides, dict) or not sides.keys() <= set(SIDES):
                raise ValueError(
                    f"{self._key} is {reprlib.repr(sides)}. Write it as "
                    '{"question": [...], "context": [...]}.'
                )
            given = sides | given
        row: list[list[Any]] = [[] for _ in self.columns]
        for number, side in enumerate(SIDES):
            try:
                parts = self._entries(given.get(side, []), len(texts[side]))
            except ValueError as error:
                raise ValueError(f"{self._key}.{side}: {error}") from None
            for column, part in zip(row, [*parts, [number] * len(parts[0])], strict=True):
                column += part
        return row

    def _entries(self, entries: Any, characters: int) -> list[Any]:
        if not isinstance(entries, list):
            raise ValueError(f"found {reprlib.repr(entries)}. List its tokens' values, or spans.")
        if not (entries and isinstance(entries[0], dict)):
            return [self._convert(entries), range(len(entries)), [PER_TOKEN] * len(entries)]
        for span in entries:
            _check_span(span, characters)
        given, starts, ends = ([span[part] for span in entries] for part in SPAN_KEYS)
        return [self._convert(given), starts, ends]


def _check_span(span: Any, characters: int) -> None:
    if not (isinstance(span, dict) and span.keys() >= set(SPAN_KEYS)):
        raise ValueError(
            f'found {reprlib.repr(span)}. Write a span as {{"start": 0, "end": 5, "value": ...}}.'
        )
    start, end = span["start"], span["end"]
    if not type(start) is type(end) is int:
        raise ValueError(f"a span goes from {start!r} to {end!r}. Write both as whole numbers.")
    if not 0 <= start < end <= characters:
        raise ValueError(
            f"a span goes from {start!r} to {end!r}, but the text has {characters} characters. "
            "Count characters from 0, with the end just after the last."
        )


def _nested(convert: Callable[[Any], float], rank: int, value: Any) -> Any:
    if isinstance(value, list) != bool(rank):
        raise ValueError(
            f"found {reprlib.repr(value)} where a {'list' if rank else 'number'} belongs. Nest "
            "every value alike, or correct `rank`."
        )
    return [_nested(convert, rank - 1, each) for each in value] if rank else convert(value)
