"""Turns what a file holds into a feature's values. A bad one raises ValueError with the cause."""

import contextlib
import functools
import itertools
import json
import re
import reprlib
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from tfseq.corpus.labels import Labels, name_of
from tfseq.corpus.records import Column, ValueKind
from tfseq.support.settings import Count, Section

_INT32_END = 2**31
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_MAX_RANK = 16
_KIND_OF_TYPE: dict[str, ValueKind] = {"text": "text", "number": "float32", "frames": "float32"}
# Stricter than int() and float(), which also take "1_0" and "nan".
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SPACED_IDS = re.compile(r"[-\d\s]*", re.ASCII)
_Name = Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]
_Ignored = Annotated[
    tuple[str, ...],
    pydantic.BeforeValidator(
        lambda given: [*map(name_of, given if isinstance(given, list | tuple) else [given])]
    ),
]

# In place of `names`, until loading a config has found them in the training data.
AUTO = "auto"


class ValueSettings(Section):
    """The part of a feature's settings that decides which values a corpus may hold for it."""

    type: Literal["text", "ids", "frames", "label", "number", "tags"] = "text"
    """What the feature holds: a `text` to tokenize, ready-made `ids`, `frames` of floats, a class
    `label`, a `number`, or `tags`, which give each word of a text a class. A number named `weight`
    is the example's weight in the loss.
    """
    names: tuple[_Name, ...] | Literal["auto"] | None = None
    """For a label or tags: the names of the classes, in the order of their ids, or `auto` to find
    them in `data.train`. Without this key, the data must hold the ids themselves.
    """
    ignore: _Ignored = ()
    """For a label or tags: the values that mean no label, as in `[-1]` or `[null]`. Training drops
    an example without a label, and evaluation gives it the weight 0. Such a tag is left out of the
    loss.
    """
    rank: Count | None = None
    """For a text or a label: 1 makes it a list of texts or of classes. For ids: how deeply one
    example's lists are nested (1 for a plain list), by default as in the data. With
    `task: qa`, a number that has a rank has a value for each token.
    """
    embedding_rows: Count | None = None
    """For a text or ids: the number of rows in your model's embedding table. A larger vocabulary,
    or a ready-made id outside the table, is then an error.
    """
    of: str | None = None
    """For tags: the name of the text feature whose words they belong to."""
    pieces: Literal["first", "all"] = "first"
    """For tags: which pieces of a word get its tag. With `all`, the tags are a factor: an input of
    the model, which inference needs too.
    """
    width: Count | None = None
    """For frames: the numbers in each frame."""
    default: Any = None
    """The value for a record or a corpus that lacks this column, or has null in it. With a
    template, give a text for each such field, as in `{input: ""}`.
    """

    @property
    def depth(self) -> int:
        """How deeply an example's value is nested, until the corpus shows otherwise."""
        if self.type in ("ids", "tags", "frames"):
            return self.rank or 1
        return 0 if self.type == "number" else self.rank or 0

    @property
    def is_answer(self) -> bool:
        """Whether it holds classes that a model predicts, and that inference may therefore lack."""
        return self.type in ("label", "tags") and self.pieces == "first"

    def column(self, name: str) -> Column:
        """How a store holds its values. Frames are stored flat."""
        return Column(name, _KIND_OF_TYPE.get(self.type, "int32"), self.depth)

    def bounds(self, name: str) -> tuple[float, float]:
        """The least and the greatest value allowed: in files, in datasets and from transforms."""
        if self.type in ("number", "frames"):
            return 0.0 if name == "weight" else -_FLOAT32_MAX, _FLOAT32_MAX
        return 0, (len(self.names or ()) or self.embedding_rows or _INT32_END) - 1


class WordList(ValueSettings):
    """The column of a text with tags. It is a list of words, or a text with spaces between them."""


def converter(
    name: str, feature: ValueSettings, is_inference: bool = False
) -> Callable[[Any], Any]:
    """What converts a feature's values. Frames have a module of their own."""
    if feature.type == "ids":
        return _Ids(feature, feature.bounds(name)[1])
    if feature.type == "number":
        return functools.partial(_number, *feature.bounds(name))
    if feature.type == "text" and feature.rank:
        return functools.partial(_each, text) if isinstance(feature, WordList) else _texts
    if feature.type == "text":
        return text
    names, may_be_missing = (
        () if feature.names == AUTO else feature.names,
        is_inference and feature.is_answer,
    )
    label = Labels(names, feature.ignore, feature.bounds(name)[1], may_be_missing)
    if not feature.depth:
        return label
    listed = _each if feature.type == "tags" else _classes
    return lambda value: [] if may_be_missing and value is None else listed(label, value)


def text(value: Any, rank: int = 0) -> Any:
    """UTF-8 bytes, or lists of them nested `rank` deep."""
    if rank:
        return [text(each, rank - 1) for each in value]
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise ValueError(f"found {_shown(value)}, but a text is needed. Make it a JSON string.")
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"found {value[error.start]!a}, half of a surrogate pair. Complete or remove it."
        ) from None


def _each(convert: Callable[[Any], Any], value: Any) -> list[Any]:
    """Words or tags: a list, also as JSON in a cell, or a text with spaces between them."""
    return list(map(convert, _listed(value, bytes.split, "an entry for each word")))


def _texts(value: Any) -> list[bytes]:
    def refuse(_: bytes) -> list[bytes]:
        raise ValueError(f'found {_shown(value)}, but a list of texts is needed, as in ["a", "b"].')

    return list(map(text, _listed(value, refuse, "an entry for each text")))


def _classes(label: Labels, value: Any) -> list[int | str]:
    """A list of classes, also as JSON in a cell, or a text with commas between them."""

    def between_commas(line: bytes) -> list[bytes]:
        if b"|" in line or b";" in line:
            raise ValueError(f"found {_shown(value)}. Part the classes with commas, or write JSON.")
        return line.split(b",") if line else []

    given = [value] if type(value) in (int, float) else value
    classes = list(map(label, _listed(given, between_commas, "an entry for each class")))
    if len(set(classes)) < len(classes):
        raise ValueError(
            f"found {_shown(value)}, which has a class twice. List each of the example's classes "
            "once, and not a 0 or 1 for every class."
        )
    return classes


def _listed(value: Any, split: Callable[[bytes], list[bytes]], holding: str) -> list[Any]:
    """A list as it is or as JSON, or else what `split` makes of a text."""
    if isinstance(value, str | bytes):
        line = text(value).strip()
        if line.startswith(b"['") and line.endswith(b"']"):
            raise ValueError(
                f"found {_shown(value)}, a list as Python prints it. Write it as JSON, with double "
                "quotes."
            )
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(line) if line.startswith(b"[") else line
        value = split(line) if isinstance(value, str | bytes) else value
    if not isinstance(value, list):
        raise ValueError(f"found {_shown(value)}, but a list is needed, with {holding}.")
    return value


def _plain(value: Any) -> Any:
    value = value.decode() if isinstance(value, bytes) else value
    return value.strip() if isinstance(value, str) else value


def _shown(value: Any) -> str:
    value = _plain(value)
    return json.dumps(value) if value is None or isinstance(value, bool) else reprlib.repr(value)


def _as_number(value: Any) -> float | None:
    value = _plain(value)
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value)
    return value if type(value) in (int, float) else None


def _number(lowest: float, highest: float, value: Any) -> float:
    number = _as_number(value)
    if number is None or not abs(number) <= highest:
        raise ValueError(
            f"found {_shown(value)}, but a finite float32 number is needed. Write it like 1234.5, "
            "with a decimal point and no other marks."
        )
    if number < lowest:
        raise ValueError(f"found {_shown(value)}, but a loss weight must be 0 or more.")
    return float(number)


def rank_of_ids(name: str, feature: ValueSettings, value: Any) -> int:
    """How deeply an example's ids are nested, or 0 if it has none or is malformed."""
    with contextlib.suppress(ValueError):
        ids, rank = _Ids(feature, feature.bounds(name)[1]).with_rank(value)
        return rank if len(ids) else 0
    return 0


class _Ids:
    """Ids between spaces, JSON lists, or an array."""

    def __init__(self, feature: ValueSettings, highest: float) -> None:
        self._rank, self._highest = feature.rank, highest
        self._rows = feature.embedding_rows

    def __call__(self, value: Any) -> Any:
        return self.with_rank(value)[0]

    def with_rank(self, value: Any) -> tuple[Any, int]:
        if isinstance(value, np.ndarray):
            self._check_range(int(value.min(initial=0)), int(value.max(initial=0)))
            return value, 1
        ids = _parse_ids(_plain(value))
        rank, flat = 1, ids
        while rank <= _MAX_RANK and (types := set(map(type, flat))) == {list}:
            rank, flat = rank + 1, list(itertools.chain.from_iterable(flat))
        if not types <= {int}:
            raise ValueError(
                f"found {_shown(value)}, but ids are whole numbers, all nested equally deep."
            )
        expected = self._rank or rank
        if rank > expected or (flat and rank < expected):
            raise ValueError(
                f"found {_shown(value)}, of rank {rank}, but the feature has rank {expected}. "
                "Nest every example alike, or correct `rank`."
            )
        if flat:
            self._check_range(min(flat), max(flat))
        return ids, rank

    def _check_range(self, lowest: int, highest: int) -> None:
        if lowest < 0:
            raise ValueError(f"found id {lowest}, but ids start at 0. Remove any padding.")
        if highest > self._highest:
            room = f"embedding_rows {self._rows}" if self._rows else "int32"
            raise ValueError(
                f"found id {highest}, which is outside {room}. Use the vocabulary that the "
                "embedding was built for."
            )


def _parse_ids(value: Any) -> list[Any]:
    try:
        if isinstance(value, str) and _SPACED_IDS.fullmatch(value):
            return list(map(int, value.split()))
        ids = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        ids = None
    if not isinstance(ids, list):
        raise ValueError(f"found {_shown(value)}. Write ids like `4 8 15` or `[4, 8, 15]`.")
    return ids
