"""The rows of a token axis, as stretches of its flat values that have not been copied yet.

Every way to cut, frame or join texts only chooses stretches. `Tokens.gathered` then copies all
fields alike, and only for the rows that a worker needs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfseq.support.ragged import Field, gather, row_sums

# Places from here on are those of tokens that have not been read yet.
UNREAD = 2**30
# Given places among those, it reads their texts: each field's values, and the places in them.
Reader = Callable[[tf.Tensor], tuple[Mapping[str, tf.Tensor], tf.Tensor]]


class Tokens(NamedTuple):
    """A row is some stretches of the fields, one after another."""

    # The flat values of each field.
    fields: Mapping[str, Field]
    # The int32 `[rows, stretches]` places at which each stretch begins and ends.
    starts: tf.Tensor
    stops: tf.Tensor
    # If several of these rows are stacked into one, the numbers of those in each.
    stacks: tf.RaggedTensor | None = None
    reader: Reader | None = None

    @classmethod
    def between(cls, fields: Mapping[str, Field], starts: tf.Tensor, stops: tf.Tensor) -> "Tokens":
        """Rows of one stretch each."""
        return cls(fields, tf.cast(starts, tf.int32)[:, None], tf.cast(stops, tf.int32)[:, None])

    @classmethod
    def marks(cls, fields: Mapping[str, Field], counts: tf.Tensor) -> "Tokens":
        """Rows that all begin with the same values, and hold so many of them."""
        return cls.between(fields, tf.zeros_like(counts), counts)

    @property
    def lengths(self) -> tf.Tensor:
        return tf.reduce_sum(self.stops - self.starts, 1)

    def counts(self, field: str) -> tf.Tensor:
        """For each row, how many values of this field are not 0."""
        flags = tf.cast(self.fields[field] != 0, tf.int32)
        so_far = tf.pad(tf.cumsum(flags), [[1, 0]])
        return tf.reduce_sum(tf.gather(so_far, self.stops) - tf.gather(so_far, self.starts), 1)

    def summed(self, numbers: tf.Tensor) -> tf.Tensor:
        """Adds up a number for each row over each stack. Without stacks, it changes nothing."""
        return numbers if self.stacks is None else row_sums(self.stacks.with_values(numbers))

    def take(self, rows: tf.Tensor) -> "Tokens":
        starts, stops = tf.gather(self.starts, rows), tf.gather(self.stops, rows)
        return Tokens(self.fields, starts, stops, reader=self.reader)

    def within(self, start: tf.Tensor, stop: tf.Tensor) -> "Tokens":
        """Each row's tokens between these places in it, which may lie outside."""
        lengths = self.stops - self.starts
        before = tf.cumsum(lengths, 1, exclusive=True)
        first, last = (tf.clip_by_value(x[:, None] - before, 0, lengths) for x in (start, stop))
        return Tokens(self.fields, self.starts + first, self.starts + last, reader=self.reader)

    def gathered(self, rows: tf.Tensor | None = None) -> dict[str, tf.RaggedTensor]:
        """Each field, for these rows or stacks, or by default for all rows."""
        if self.stacks is not None:
            stacks = self.stacks if rows is None else tf.gather(self.stacks, rows)
            fields = self.take(stacks.values).gathered()
            return {key: stacks.with_values(each) for key, each in fields.items()}
        own = (self if rows is None else self.take(rows))._read()
        places = tf.ragged.range(tf.reshape(own.starts, [-1]), tf.reshape(own.stops, [-1]))
        splits = places.row_splits[:: self.starts.shape[1]]
        return {
            key: tf.RaggedTensor.from_row_splits(gather(each, places.values), splits, None, False)
            for key, each in own.fields.items()
        }

    def _read(self) -> "Tokens":
        """The same rows, with all that they need in `fields`."""
        if not self.reader:
            return self
        unread = tf.where((self.starts >= UNREAD) & (self.stops > self.starts))
        values, places = self.reader(tf.gather_nd(self.starts, unread) - UNREAD)
        places += _size(next(iter(self.fields.values())))
        starts = tf.tensor_scatter_nd_update(self.starts, unread, places)
        fields = {key: tf.concat([each, values[key]], 0) for key, each in self.fields.items()}
        return Tokens(fields, starts, starts + self.stops - self.starts)


def joined_tokens(parts: Sequence[Tokens], fills: Mapping[str, int | None]) -> Tokens:
    """Joins the parts of each row. Where a part lacks a field, that field holds its fill."""
    if len(parts) == 1:
        return parts[0]
    sizes = [_size(next(iter(part.fields.values()))) for part in parts]
    fields = {}
    for key, like in {key: each for part in parts for key, each in part.fields.items()}.items():
        pieces = [
            part.fields[key] if key in part.fields else _filled(like, size, fills.get(key))
            for part, size in zip(parts, sizes, strict=True)
        ]
        fields[key] = tf.concat(pieces, 0)
    shifts = tf.unstack(tf.cumsum(sizes, exclusive=True))
    shifts = [0 if part.reader else shift for part, shift in zip(parts, shifts, strict=True)]
    starts = [part.starts + shift for part, shift in zip(parts, shifts, strict=True)]
    stops = [part.stops + shift for part, shift in zip(parts, shifts, strict=True)]
    reader = next((part.reader for part in parts if part.reader), None)
    return Tokens(fields, tf.concat(starts, 1), tf.concat(stops, 1), reader=reader)


def _size(values: Field) -> tf.Tensor:
    return values.nrows(tf.int32) if isinstance(values, tf.RaggedTensor) else tf.shape(values)[0]


def _filled(like: Field, size: tf.Tensor, fill: int | None) -> Field:
    """Where a field has a list for each token, the lists are empty."""
    if isinstance(like, tf.RaggedTensor):
        splits = tf.zeros([size + 1], tf.int64)
        return tf.RaggedTensor.from_row_splits(like.values[:0], splits, validate=False)
    shape = [size, *like.shape[1:]]
    return tf.fill(shape, tf.constant(fill, like.dtype)) if fill else tf.zeros(shape, like.dtype)
