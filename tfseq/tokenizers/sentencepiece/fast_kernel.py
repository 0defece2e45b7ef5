"""TensorFlow Text's fast unigram kernel, also in the versions that count its output in 16 bits."""

from typing import Any

import tensorflow as tf
import tensorflow_text

# Version 2.19 aborts the process when a call gives over 32,767 ids. Version 2.22 does not.
_FIRST_SOUND_VERSION = (2, 22)
# A call gets under twice this, and normalizing makes at most six characters of a byte.
_PART_BYTES = 2048
# A private character. It gives the unknown id, which sends a word to the general kernel.
_STAND_IN = "\U0010fffd"


def fast_unigram(model: bytes) -> Any:
    kernel = tensorflow_text.FastSentencepieceTokenizer(model)
    version = tuple(map(int, tensorflow_text.__version__.split(".")[:2]))
    return kernel if version >= _FIRST_SOUND_VERSION else InParts(kernel)


class InParts(tf.Module):
    """Hands a kernel few words at a time."""

    def __init__(self, kernel: Any) -> None:
        super().__init__()
        self._kernel = kernel

    def tokenize(self, words: tf.Tensor) -> tf.RaggedTensor:
        words = tf.where(tf.strings.length(words) < _PART_BYTES, words, _STAND_IN)
        sizes = tf.cast(tf.strings.length(words), tf.int64) + 1
        part = tf.cumsum(sizes, exclusive=True) // _PART_BYTES
        count = tf.reduce_max(tf.concat([[0], part], 0)) + 1
        edges = tf.searchsorted(part, tf.range(count + 1))

        def add_part(number: tf.Tensor, ids: tf.TensorArray, lengths: tf.TensorArray) -> tuple:
            rows = self._kernel.tokenize(words[edges[number] : edges[number + 1]])
            return (
                number + 1,
                ids.write(number, rows.values),
                lengths.write(number, rows.row_lengths()),
            )

        parts = tf.size(edges) - 1
        outputs = (
            tf.TensorArray(tf.int32, parts, infer_shape=False, element_shape=[None])
            for _ in range(2)
        )
        _, ids, lengths = tf.while_loop(lambda number, *_: number < parts, add_part, (0, *outputs))
        return tf.RaggedTensor.from_row_lengths(ids.concat(), lengths.concat(), validate=False)
