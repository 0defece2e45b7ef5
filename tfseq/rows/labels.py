"""The stages for labels that are missing, and for a list of classes in each example."""

from collections.abc import Sequence

import tensorflow as tf

from tfseq.corpus.labels import NO_LABEL
from tfseq.support.ragged import row_numbers
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType
from tfseq.tables.table import Stage, Table


class SkipUnlabelled(Stage):
    """Training drops the examples that lack one of these labels, and evaluation weighs them 0."""

    def __init__(self, labels: Sequence[str], training: bool) -> None:
        self._labels, self._training = labels, training

    def __call__(self, table: Table) -> Table:
        lacks = tf.reduce_any([table[name] == NO_LABEL for name in self._labels], 0)
        if self._training:
            return table.dropping("no_label", lacks)
        valid = {name: tf.maximum(table[name], 0) for name in self._labels}
        return table.with_columns(valid | {keys.WEIGHT: tf.where(lacks, 0.0, table[keys.WEIGHT])})


class MultiHot(Stage):
    """Turns a list of classes into a vector that is 1 for each of them, and 0 for all others."""

    def __init__(self, name: str, classes: int) -> None:
        self._name, self._classes = name, classes
        self.writes = {name: ColumnType(tf.float32, width=classes, key=name)}

    def __call__(self, table: Table) -> Table:
        lists = table[self._name]
        places = tf.stack([row_numbers(lists), tf.cast(lists.values, tf.int64)], 1)
        places = tf.boolean_mask(places, lists.values != NO_LABEL)
        counts = tf.scatter_nd(
            places, tf.ones_like(places[:, 0], tf.float32), [lists.nrows(), self._classes]
        )
        return table.with_columns({self._name: tf.minimum(counts, 1.0)})
