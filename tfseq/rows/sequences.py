"""Makes a row of each example: drops, cuts or splits what is too long, and adds BOS and EOS."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from tfseq.errors import DataError
from tfseq.rows import keys
from tfseq.rows.base import (
    BatchingLimits,
    Outcomes,
    Padding,
    RowJob,
    RowMaker,
    Rows,
    RowSettings,
    RowShapes,
    example_fields,
)
from tfseq.rows.features import Feature
from tfseq.support.ragged import Examples, Field, row_numbers, take, where
from tfseq.support.settings import BadSetting


class SequenceRows(RowMaker):
    """The `RowMaker` wherever there are no windows. Only training drops anything."""

    def __init__(self, job: RowJob) -> None:
        super().__init__(job)
        features = job.settings.features
        self._features = {name: each for name, each in features.items() if name in job.columns}
        self._encoders = {name: each for name, each in job.encoders.items() if name in job.columns}
        if not self._encoders:
            raise DataError(
                f"The {job.mode} data holds none of the features {', '.join(job.encoders)}. "
                "Add one of them."
            )
        limits = [features[name].pad_to or each.limit for name, each in self._encoders.items()]
        self.shapes = RowShapes(
            {
                self.ids_key(name): Padding(encoder.pad_id, (features[name].pad_to,), name)
                for name, encoder in self._encoders.items()
            },
            max(filter(None, limits)) if all(limits) else None,
            {
                name: features[name].pad_to or features[name].max_length or 0
                for name in self._encoders
            },
        )

    @classmethod
    def check_batching(cls, settings: RowSettings, batching: BatchingLimits) -> None:
        if batching.method != "packed" and not batching.fixed_shapes:
            return
        setting = "fixed_shapes" if batching.fixed_shapes else "method: packed"
        for name, feature in settings.features.items():
            if length := feature.pad_to or feature.max_length:
                batching.check_rows_fit(length, f"features.{name}, with {setting},")
            elif feature.is_sequence:
                raise BadSetting(
                    ["features", name],
                    f"{setting} needs the length of a row. Set features.{name}.max_length.",
                )

    def __call__(
        self, examples: Examples, is_gone: tf.Tensor, token_fields: Mapping[str, str]
    ) -> tuple[Rows, Outcomes]:
        outcomes = self._judge({name: examples[name] for name in self._encoders}, is_gone)
        kept = where(~functools.reduce(tf.logical_or, outcomes.dropped.values(), is_gone))
        scalars = [name for name in self._features if name not in self._encoders]
        fields = take(example_fields(examples, scalars), kept)

        lengths, sizes = {}, []
        for name, encoder in self._encoders.items():
            feature, own = self._features[name], keys.keys_of(name)
            beside = {key: examples[key] for key in token_fields if token_fields[key] == name}
            tokens = take({own.ids: examples[name], **beside}, kept)
            if feature.overflow == "split" and encoder.room:
                tokens, fields = _split(tokens, fields, encoder.room)
            elif not self._drops_overflow(feature):
                tokens = {key: encoder.truncate(each) for key, each in tokens.items()}
            fields |= {key: encoder.mark(each, key in beside) for key, each in tokens.items()}
            ids = fields[own.ids]
            fields[own.length] = lengths[name] = tf.cast(ids.row_lengths(), tf.int32)
            if ids.shape.rank > 2:
                fields[own.counts] = tf.cast(ids.row_lengths(axis=2), tf.int32)
            sizes.append(tf.maximum(lengths[name], feature.pad_to or 1))
        return Rows(fields, lengths, functools.reduce(tf.maximum, sizes)), outcomes

    def _drops_overflow(self, feature: Feature) -> bool:
        return self.job.training and feature.overflow == "drop"

    def _judge(self, ids: Mapping[str, tf.RaggedTensor], is_gone: tf.Tensor) -> Outcomes:
        empty = too_long = cut = split = tf.zeros_like(is_gone)
        for name, rows in ids.items():
            feature, room = self._features[name], self._encoders[name].room
            if self.job.training:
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
                "empty": empty & ~is_gone,
                "too_long": too_long & ~(empty | is_gone),
            },
            noted={"cut": cut & ~(too_long | empty | is_gone), "split": split & ~is_gone},
        )


def _split(
    tokens: Mapping[str, tf.RaggedTensor], fields: Mapping[str, Field], room: int
) -> tuple[dict[str, tf.RaggedTensor], dict[str, Field]]:
    """Cuts each row into consecutive pieces, which share the example's other fields."""
    ids = next(iter(tokens.values()))
    counts = tf.maximum(-(-ids.row_lengths() // room), 1)
    pieces = tf.ragged.range(counts)
    example = row_numbers(pieces)
    starts = tf.gather(ids.row_starts(), example) + pieces.values * room
    in_pieces = tf.RaggedTensor.from_row_starts(ids.values, starts, validate=False)
    return {key: in_pieces.with_values(each.values) for key, each in tokens.items()}, {
        **take(fields, example),
        keys.PIECE: tf.cast(pieces.values, tf.int32),
        keys.PIECE_COUNT: tf.cast(tf.gather(counts, example), tf.int32),
    }
