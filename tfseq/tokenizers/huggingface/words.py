"""Cuts lines into words that can be tokenized apart, so that each distinct one is done once.

A word begins with its space. Whether a cut before a space changes any id depends on the
character before it, and every part of the tokenizer has a say in that.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import gather
from tfseq.tokenizers.distinct import distinct
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.text import Lead, Text, places_of

_SPACE = ord(" ")
# Cuts are made only after characters of up to three bytes.
_PLANE = 0x10000


class Seam:
    """What holds at a cut, once the parts that have seen it so far have run.

    Attributes:
      after: The characters after which a cut is safe. No part so far changes them.
      spaces: What the space may have become.
      is_cut: Whether the tokenizer itself cuts there, so that later parts have no say.
    """

    def __init__(self) -> None:
        self.after = ~charsets.named("whitespace") & ~charsets.named("Cc")
        self.spaces = {" "}
        self.is_cut = False

    def avoid(self, characters: np.ndarray) -> None:
        self.after &= ~characters

    def avoid_changed(self, characters: np.ndarray) -> None:
        self.avoid(characters)
        self.require(not self.is_among(characters))

    def is_among(self, characters: np.ndarray) -> bool:
        return any(characters[ord(space)] for space in self.spaces)

    def require(self, condition: bool) -> None:
        """Unless it holds, lines stay whole."""
        self.after &= condition


class Words(NamedTuple):
    """A line's first word has its `Lead` as a byte in place of a space.

    Attributes:
      strings: The distinct words.
      of_lines: For each line, its words' numbers among those.
    """

    strings: tf.Tensor
    of_lines: tf.RaggedTensor


class WordCutter(tf.Module):
    def __init__(self, seam: Seam) -> None:
        super().__init__()
        self._is_safe = tf.constant(seam.after[:_PLANE])

    def __call__(self, lines: tf.Tensor, leads: tf.Tensor) -> Words:
        marks = gather([chr(code) for code in range(max(Lead) + 1)], leads)
        whole = tf.strings.reduce_join(tf.stack([marks, lines], 1))
        data = tf.io.decode_raw(whole, tf.uint8)
        edges = tf.cumsum(tf.pad(tf.cast(tf.strings.length(lines), tf.int64) + 1, [[1, 0]]))
        opens = tf.tensor_scatter_nd_update(
            data == _SPACE, edges[:-1, None], tf.ones_like(leads, tf.bool)
        )
        places = places_of(opens)
        is_safe = gather(self._is_safe, _code_before(data, places))
        starts = gather(places, places_of(is_safe | (gather(data, places) != _SPACE)))
        lengths = tf.concat([starts, edges[-1:]], 0)[1:] - starts
        words = tf.strings.substr(whole, starts, lengths)
        firsts, numbers = distinct(words)
        splits = tf.searchsorted(starts, edges, out_type=tf.int64)
        of_lines = tf.RaggedTensor.from_row_splits(numbers, splits, validate=False)
        return Words(gather(words, firsts), of_lines)


def as_text(words: tf.Tensor) -> tuple[Text, tf.Tensor]:
    """`Words.strings` without their marks, and the number of characters in each."""
    firsts = tf.io.decode_raw(words, tf.uint8, fixed_length=1)[:, 0]
    is_marked = firsts != _SPACE
    words = tf.strings.substr(words, tf.cast(is_marked, tf.int32), tf.strings.length(words))
    text = Text.of(words, tf.where(is_marked, tf.cast(firsts, tf.int32), int(Lead.TEXT)))
    edges = tf.searchsorted(text.rows, tf.range(tf.size(words) + 1))
    return text, edges[1:] - edges[:-1]


def _code_before(data: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """The code point that ends before each place in UTF-8 data, or 0 for one of four bytes."""
    padded = tf.pad(data, [[3, 0]])
    third, second, last = (tf.cast(gather(padded, places + step), tf.int32) for step in range(3))
    low = tf.bitwise.bitwise_and
    of_two = low(second, 0x3F) * 64 + low(last, 0x3F)
    of_three = tf.where(third >= 0xE0, low(third, 0x0F) * 4096 + of_two, 0)
    return tf.where(last < 0x80, last, tf.where(second >= 0xC0, of_two, of_three))
