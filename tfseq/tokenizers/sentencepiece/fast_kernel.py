"""TensorFlow Text's fast unigram kernel, also in the versions that count its output in 16 bits."""

from typing import Any

import tensorflow as tf
import tensorflow_text

from tfseq.support.graphs import is_for_export
from tfseq.tokenizers.parts import in_parts

# Version 2.19 aborts the process when a call gives over 32,767 ids. Version 2.22 does not.
_FIRST_SOUND_VERSION = (2, 22)
# A call gets under twice this, and normalizing makes at most six characters of a byte.
_PART_BYTES = 2048
# A private character. It gives the unknown id, which sends a word to the general kernel.
_STAND_IN = "\U0010fffd"


def fast_unigram(model: bytes) -> Any:
    return InParts(tensorflow_text.FastSentencepieceTokenizer(model))


class InParts(tf.Module):
    """Hands a kernel few words at a time, where it is old or, as for an export, may be."""

    def __init__(self, kernel: Any) -> None:
        super().__init__()
        self._kernel = kernel

    def tokenize(self, words: tf.Tensor) -> tf.RaggedTensor:
        version = tuple(map(int, tensorflow_text.__version__.split(".")[:2]))
        if version >= _FIRST_SOUND_VERSION and not is_for_export.get():
            return self._kernel.tokenize(words)
        words = tf.where(tf.strings.length(words) < _PART_BYTES, words, _STAND_IN)
        sizes = tf.cast(tf.strings.length(words), tf.int64) + 1
        part = tf.cumsum(sizes, exclusive=True) // _PART_BYTES
        count = tf.reduce_max(tf.concat([[0], part], 0)) + 1
        edges = tf.searchsorted(part, tf.range(count + 1))

        def of_part(part: slice, state: tuple) -> tuple:
            rows = self._kernel.tokenize(words[part])
            return (rows.values, rows.row_lengths()), state

        ids, lengths = in_parts(of_part, edges, (tf.int32, tf.int32))
        return tf.RaggedTensor.from_row_lengths(ids, lengths, validate=False)
