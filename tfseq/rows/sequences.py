"""Makes a row of each example: tokenizes its features, and drops, cuts or splits it."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from tfseq.config import Feature
from tfseq.rows.base import Field, Outcomes, Padding, Rows, example_fields, take, where
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support.ragged import row_numbers


class SequenceRows:
    """The `RowMaker` of every task but question answering. Only training drops anything."""

    def __init__(
        self,
        features: Mapping[str, Feature],
        encoders: Mapping[str, SequenceEncoder],
        training: bool,
    ) -> None:
        self._features = features
        self._encoders = {name: encoders[name] for name in features if name in encoders}
        self._training = training
        self.paddings = {
            f"{name}_ids": Padding(encoder.pad_id, (features[name].pad_to,))
            for name, encoder in self._encoders.items()
        }
        limits = [
            features[name].pad_to or encoder.limit for name, encoder in self._encoders.items()
        ]
        self.largest_size = max(filter(None, limits)) if all(limits) else None

    def __call__(self, records: Mapping[str, Field]) -> tuple[Rows, Outcomes]:
        ids: dict[str, tf.RaggedTensor] = {}
        for name, encoder in self._encoders.items():
            # One at a time, since tokenizing takes many times the memory of its result.
            with tf.control_dependencies([each.row_splits for each in ids.values()]):
                values = tf.nest.map_structure(tf.identity, records[name])
            ids[name] = encoder.bare_ids(values)
        outcomes = self._judge(ids, records["malformed"])
        kept = where(~functools.reduce(tf.logical_or, outcomes.dropped.values()))
        scalars = [name for name in self._features if name not in ids]
        fields = take(example_fields(records, scalars), kept)

        lengths, sizes = {}, []
        for name, bare in take(ids, kept).items():
            feature, encoder = self._features[name], self._encoders[name]
            if feature.overflow == "split" and encoder.room:
                bare, fields = _split(bare, fields, encoder.room)
            elif not self._drops_overflow(feature):
                bare = encoder.truncate(bare)
            fields[f"{name}_ids"] = marked = encoder.mark(bare)
            fields[f"{name}_length"] = lengths[name] = tf.cast(marked.row_lengths(), tf.int32)
            if marked.shape.rank > 2:
                fields[f"{name}_counts"] = tf.cast(marked.row_lengths(axis=2), tf.int32)
            sizes.append(tf.maximum(lengths[name], feature.pad_to or 1))
        return Rows(fields, lengths, functools.reduce(tf.maximum, sizes)), outcomes

    def _drops_overflow(self, feature: Feature) -> bool:
        return self._training and feature.overflow == "drop"

    def _judge(self, ids: Mapping[str, tf.RaggedTensor], malformed: tf.Tensor) -> Outcomes:
        empty = too_long = cut = split = tf.zeros_like(malformed)
        for name, rows in ids.items():
            feature, room = self._features[name], self._encoders[name].room
            if self._training:
                empty |= rows.row_lengths() == 0
            if room is None:
                continue
            overflows = rows.row_lengths() > room
            if feature.overflow == "split":
                split |= overflows
            elif self._drops_overflow(feature):
                too_long |= overflows
            else:
                cut |= overflows
        return Outcomes(
            dropped={
                "malformed": malformed,
                "empty": empty & ~malformed,
                "too_long": too_long & ~(empty | malformed),
            },
            noted={"cut": cut & ~(too_long | empty | malformed), "split": split},
        )


def _split(
    ids: tf.RaggedTensor, fields: Mapping[str, Field], room: int
) -> tuple[tf.RaggedTensor, dict[str, Field]]:
    """Cuts each row into consecutive pieces, which share the example's other fields."""
    counts = tf.maximum(-(-ids.row_lengths() // room), 1)
    pieces = tf.ragged.range(counts)
    example = row_numbers(pieces)
    starts = tf.gather(ids.row_starts(), example) + pieces.values * room
    return tf.RaggedTensor.from_row_starts(ids.values, starts, validate=False), {
        **take(fields, example),
        "piece": tf.cast(pieces.values, tf.int32),
        "piece_count": tf.cast(tf.gather(counts, example), tf.int32),
    }
