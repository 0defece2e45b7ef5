"""Many texts as flat vectors, with an entry for each character, on their way to tokens."""

import enum
from typing import NamedTuple

import tensorflow as tf

from tfseq.support.ragged import gather, row_numbers
from tfseq.tokenizers.characters import as_strings, code_points, following, previous


class Lead(enum.IntEnum):
    """What stands before a row."""

    # The start of the string.
    NOTHING = 1
    # An added token, after which the normalizer starts anew.
    TOKEN = 2
    TEXT = 3


class Found(NamedTuple):
    """Tokens, each with its span in the original text, its row, and whether it opens a piece."""

    ids: tf.Tensor
    starts: tf.Tensor
    ends: tf.Tensor
    rows: tf.Tensor
    opens: tf.Tensor


class Text(NamedTuple):
    """All vectors are int32.

    Attributes:
      codes: The code points.
      origins: The place of the character that each came from.
      rows: The ascending number of each one's row, by which its tokens are handed back.
      pieces: The ascending number of its piece of that row. No step looks across pieces.
      leads: A `Lead` for each row.
    """

    codes: tf.Tensor
    origins: tf.Tensor
    rows: tf.Tensor
    pieces: tf.Tensor
    leads: tf.Tensor

    @classmethod
    def of(cls, strings: tf.Tensor, leads: tf.Tensor) -> "Text":
        decoded = tf.raw_ops.UnicodeDecode(input=strings, input_encoding="UTF-8", Tsplits=tf.int32)
        codes, splits = decoded.char_values, decoded.row_splits
        rows = row_numbers(tf.RaggedTensor.from_row_splits(codes, splits, validate=False))
        return cls(codes, tf.range(tf.size(codes)) - gather(splits, rows), rows, rows, leads)

    def opens(self) -> tf.Tensor:
        return self.pieces != previous(self.pieces, -1)

    def closes(self) -> tf.Tensor:
        return self.pieces != following(self.pieces, -1)

    def has_lead(self, lead: Lead) -> tf.Tensor:
        return gather(self.leads == int(lead), self.rows)

    def by_piece(self, values: tf.Tensor) -> tf.RaggedTensor:
        splits = places_of(tf.concat([self.opens(), [True]], 0))
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)

    def take(self, places: tf.Tensor, codes: tf.Tensor | None = None) -> "Text":
        """The characters at `places`, or else new `codes` that stand for those."""
        codes = gather(self.codes, places) if codes is None else codes
        origins, rows, pieces = (gather(each, places) for each in self[1:4])
        return Text(codes, origins, rows, pieces, self.leads)

    def keep(self, where: tf.Tensor) -> "Text":
        return self.take(places_of(where))

    def cut(self, before: tf.Tensor) -> "Text":
        return self._replace(pieces=numbered(self.opens() | before))

    def replace(self, new: tf.RaggedTensor) -> "Text":
        """Each character gives way to its row of `new`."""
        return self.take(row_numbers(new), new.values)

    def prefixed(self, prefix: str, where: tf.Tensor) -> "Text":
        steps = tf.ragged.range(tf.where(where, 0, len(prefix)), len(prefix) + 1)
        text = self.take(row_numbers(steps))
        added = gather(code_points(prefix + "\0"), steps.values)
        return text._replace(codes=tf.where(steps.values < len(prefix), added, text.codes))

    def in_bytes(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The bytes of its UTF-8, and for each the place of its character."""
        whole = as_strings(tf.RaggedTensor.from_row_starts(self.codes, [0], validate=False))
        data = tf.cast(tf.io.decode_raw(whole[0], tf.uint8), tf.int32)
        return data, numbered((data < 0x80) | (data >= 0xC0))

    def tokens(self, ids: tf.Tensor, widths: tf.Tensor) -> Found:
        """Tokens that tile the text, each with a width in characters."""
        reach = tf.cumsum(widths)
        starts, rows, opens = (
            gather(each, reach - widths) for each in (self.origins, self.rows, self.opens())
        )
        return Found(ids, starts, gather(self.origins, reach - 1) + 1, rows, opens)


def places_of(flags: tf.Tensor) -> tf.Tensor:
    return tf.where(flags)[:, 0]


def numbered(opens: tf.Tensor) -> tf.Tensor:
    """For each place, the number of its run, from 0."""
    return tf.cumsum(tf.cast(opens, tf.int32)) - 1
