"""The first table of a pool, and the stages that add what its corpus alone can tell."""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence

import tensorflow as tf

from tfseq.corpus.labels import NO_LABEL
from tfseq.corpus.records import Column
from tfseq.corpus.values import ValueSettings, WordList
from tfseq.rows.settings import RowContext
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema
from tfseq.tables.table import MALFORMED, Stage, Table


def raw_schema(context: RowContext, held: Sequence[Column], anchored: Collection[str]) -> Schema:
    """Describes the columns of a corpus. Other columns point into the `anchored` texts."""
    settings = context.settings
    tokenizers = {
        column: encoder.tokenizer
        for name, encoder in context.encoders.items()
        for column, each in settings.columns_of(name).items()
        if not each.depth
    }
    stored = {
        name: ColumnType(tf.string if kind == "text" else tf.as_dtype(kind), rank)
        for name, kind, rank in held
    }
    # An example without a weight gets 1.
    stored[keys.WEIGHT] = ColumnType(tf.float32)
    columns = {}
    for name, values in {keys.WEIGHT: ValueSettings(type="number"), **settings.columns}.items():
        if name not in stored:
            continue
        lowest, highest = values.bounds(name)
        may_lack_label = values.ignore or (context.mode == "infer" and values.is_answer)
        is_list = values.type == "text" and values.rank == 1 and not isinstance(values, WordList)
        columns[name] = dataclasses.replace(
            stored[name],
            key=name if values.type in ("label", "number") and not values.rank else None,
            kind="texts" if is_list else values.type,
            bounds=(NO_LABEL if may_lack_label else lowest, highest),
            tokenizer=tokenizers.get(name),
            is_anchored=name in anchored,
        )
    columns[keys.INDEX] = ColumnType(tf.int64, key=keys.INDEX, fill=-1)
    columns[MALFORMED] = ColumnType(tf.bool)
    for name in stored.keys() & settings.constant_names:
        stored[name] = ColumnType(tf.string, kind="constant")
    return Schema(columns | {name: each for name, each in stored.items() if name not in columns})


def corpus_of(index: tf.Tensor, sizes: Sequence[int]) -> tf.Tensor:
    """The number of each example's corpus, given the examples in each corpus."""
    ends = tf.constant(list(itertools.accumulate(sizes)), tf.int64)
    return tf.searchsorted(ends, index, side="right", out_type=tf.int64)


class AddConstants(Stage):
    """Adds a column for each constant. `values` has its text for each corpus."""

    phase, reads = "text", (keys.INDEX,)

    def __init__(self, values: Mapping[str, Sequence[str]], sizes: Sequence[int]) -> None:
        self._values, self._sizes = values, sizes
        self.writes = dict.fromkeys(values, ColumnType(tf.string, kind="constant"))

    def __call__(self, table: Table) -> Table:
        corpus = corpus_of(table[keys.INDEX], self._sizes)
        return table.with_columns({name: tf.gather(x, corpus) for name, x in self._values.items()})


class NumberCorpora(Stage):
    """Adds the batch key `corpus`."""

    _COLUMN = "corpus:number"
    writes = {_COLUMN: ColumnType(tf.int64, key=keys.CORPUS, fill=-1)}

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes = sizes

    def __call__(self, table: Table) -> Table:
        return table.with_columns({self._COLUMN: corpus_of(table[keys.INDEX], self._sizes)})
