"""The formats that a corpus can have, a file for each."""

from tfseq.corpus.formats import (
    conll,
    delimited,
    documents,
    json_array,
    jsonl,
    parquet,
    squad,
    tfrecord,
)
from tfseq.corpus.formats.base import FormatKind

FORMATS: dict[str, FormatKind] = {
    "tsv": delimited.TSV,
    "csv": delimited.CSV,
    "jsonl": jsonl.JSON_LINES,
    "json": json_array.JSON_ARRAY,
    "squad": squad.SQUAD,
    "parquet": parquet.PARQUET,
    "tfrecord": tfrecord.TFRECORD,
    "conll": conll.CONLL,
    "conllu": conll.CONLL,
    "documents": documents.DOCUMENTS,
}
