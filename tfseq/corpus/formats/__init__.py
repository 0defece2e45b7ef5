"""The formats that a corpus can have, a file for each."""

from tfseq.corpus.formats import delimited, jsonl, squad
from tfseq.corpus.formats.base import FormatKind

FORMATS: dict[str, FormatKind] = {
    "tsv": delimited.TSV,
    "csv": delimited.CSV,
    "jsonl": jsonl.JSON_LINES,
    "squad": squad.SQUAD,
}
