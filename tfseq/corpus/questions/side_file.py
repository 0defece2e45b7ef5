"""A file of further features for each question, keyed by its id."""

import json
import reprlib
from collections.abc import Collection, Iterator
from typing import Any

from tfseq.errors import DataError
from tfseq.support.json_text import json_values, read_text


class SideFile:
    """Records that have an `id`, as JSON Lines or in a list, or one object of records by id."""

    def __init__(self, path: str, encoding: str, keys: Collection[str]) -> None:
        """Only `keys` are taken, so a tool that echoes the question cannot replace it."""
        self.path = path
        self.lines: dict[str, int] = {}
        ignored: set[str] = set()
        # Kept as text, which takes a tenth of the memory of lists of ints.
        self._records: dict[str, str] = {}
        for line, value in json_values(path, read_text(path, encoding)):
            for id_, record in _keyed(value):
                if id_ is None or not isinstance(record, dict):
                    raise DataError(
                        f"{path}:{line}: found {reprlib.repr(value)}. Write one record on each "
                        'line, with the "id" of its question and a key for each feature.'
                    )
                if str(id_) in self._records:
                    raise DataError(f"{path}:{line}: a second record for {id_!r}. Keep one.")
                taken = {key: record[key] for key in keys if key in record}
                self._records[str(id_)] = json.dumps(taken, separators=(",", ":"))
                self.lines[str(id_)] = line
                ignored |= record.keys() - {"id", *keys}
        if ignored and all(record == "{}" for record in self._records.values()):
            raise DataError(
                f"{path} holds none of the features {list(keys)}, only {sorted(ignored)[:20]}. "
                "Rename its keys, or remove side_file."
            )

    def record(self, id_: str) -> dict[str, Any]:
        if id_ not in self._records:
            raise ValueError(f"{self.path} has no record with this id. Add one.")
        return json.loads(self._records[id_])


def _keyed(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict) and "id" not in value:
        yield from value.items()
        return
    for record in value if isinstance(value, list) else [value]:
        yield record.get("id") if isinstance(record, dict) else None, record
