"""Records that a config holds itself: a list of dicts, or a DataFrame."""

import hashlib
import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from tfseq.corpus.records import plain_value
from tfseq.errors import DataError

# What stands for the file in a place such as <records>:3.
RECORDS_NAME = "<records>"


class MemoryRecords:
    """A copy as JSON, so that the corpus stays as it was when the config was loaded."""

    def __init__(self, count: int, digest: str, lines: list[bytes] | None) -> None:
        self.count, self.digest, self._lines = count, digest, lines

    @classmethod
    def parse(cls, given: Any) -> Self:
        if isinstance(given, cls):
            return given
        if isinstance(given, dict) and given.keys() == {"count", "digest"}:
            return cls(given["count"], given["digest"], None)
        lines, content = [], hashlib.sha256()
        encode = json.JSONEncoder(default=_as_json, skipkeys=True).encode
        for number, record in enumerate(_rows(given), 1):
            if not isinstance(record, Mapping):
                raise ValueError(f"record {number} is {reprlib.repr(record)}. Make each a dict.")
            try:
                lines.append(encode(record).encode())
            except (ValueError, RecursionError) as error:
                raise ValueError(f"record {number} cannot be copied: {error}.") from None
            content.update(lines[-1])
        return cls(len(lines), content.hexdigest(), lines)

    def summary(self) -> dict[str, Any]:
        """What a model's folder keeps of them."""
        return {"count": self.count, "digest": self.digest}

    def lines(self) -> list[bytes]:
        if self._lines is None:
            raise DataError(
                f"The config's {self.count} `records` were in memory, and a model's folder keeps "
                "only their digest. Pass the config with its records, or name a file."
            )
        return self._lines

    def read(self, _: object) -> Iterator[tuple[int, Any]]:
        return enumerate(map(json.loads, self.lines()), 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemoryRecords) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{self.count} records>"


def _rows(given: Any) -> Iterable[Any]:
    # The tables of Arrow and Polars, and pandas's. A Hugging Face dataset yields dicts itself.
    for method in ("to_pylist", "to_dicts"):
        if hasattr(given, method):
            return getattr(given, method)()
    if hasattr(given, "itertuples"):
        return given.to_dict("records")
    # An iterator would be empty the second time that the config is loaded.
    if isinstance(given, Iterator | Mapping | str | bytes) or not hasattr(given, "__len__"):
        raise ValueError(f"found {reprlib.repr(given)}. Give a list of dicts, or a DataFrame.")
    return given


def _as_json(value: Any) -> Any:
    """An object that JSON has no form for is refused only if a feature reads it."""
    plain = plain_value(value)
    return {"type": type(value).__name__} if plain is value else plain
