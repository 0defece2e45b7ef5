"""Reads JSON Lines: a record on each line."""

import json
import reprlib
from collections.abc import Iterator
from typing import Any

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.records import Malformed
from tfseq.corpus.source import CorpusFile


def _records(file: CorpusFile) -> Iterator[tuple[int, Any]]:
    for line, text in file.lines_or_faults():
        if isinstance(text, Malformed):
            yield line, text
        elif text.strip(" \t\r\v\f"):
            yield line, _parse(text)


def _parse(text: str) -> Any:
    try:
        # Shards that were joined by `cat` keep their BOMs.
        return json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = f"{error.msg}: column {error.colno}, in {reprlib.repr(error.doc)}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    return Malformed(f"not valid JSON ({cause}). Write one whole record on each line.")


JSON_LINES = FormatKind(_records, suffixes=(".jsonl", ".ndjson"), is_by_line=True)
