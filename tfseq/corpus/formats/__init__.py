"""The formats that a corpus can have, a file for each."""

from tfseq.corpus.formats import (
    arrow,
    conll,
    delimited,
    documents,
    json_array,
    jsonl,
    megatron,
    parquet,
    squad,
    tfrecord,
    tmx,
    wmt,
)
from tfseq.corpus.formats.base import FormatKind

FORMATS: dict[str, FormatKind] = {
    "tsv": delimited.TSV,
    "csv": delimited.CSV,
    "jsonl": jsonl.JSON_LINES,
    "json": json_array.JSON_ARRAY,
    "squad": squad.SQUAD,
    "parquet": parquet.PARQUET,
    "arrow": arrow.ARROW,
    "megatron": megatron.MEGATRON,
    "tfrecord": tfrecord.TFRECORD,
    "conll": conll.CONLL,
    "conllu": conll.CONLL,
    "tmx": tmx.TMX,
    "wmt": wmt.WMT,
    "documents": documents.DOCUMENTS,
}
