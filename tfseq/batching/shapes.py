"""A small fixed set of batch shapes, so that XLA compiles a step only a few times."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfseq.batching.budget import Budget
from tfseq.batching.settings import Batching


@dataclasses.dataclass(frozen=True)
class FixedShapes:
    """One shape for each of `lengths`. An update takes the shortest that holds all its rows."""

    lengths: Sequence[int]

    def number_of(self, sizes: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(tf.constant(self.lengths), sizes)

    def round_up(self, sizes: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.lengths, self.number_of(sizes))

    def device_rows(self, batching: Batching, replicas: int) -> list[int]:
        """The rows of each shape: a replica's even share of a full update, rounded up."""
        multiple = batching.row_multiple
        budget = Budget(batching.max_tokens, batching.max_sentences, multiple)
        # A cap counts the tensor, fillers included.
        sentences = (batching.max_sentences_per_device or 0) // multiple * multiple
        cap = Budget(batching.max_tokens_per_device, sentences, multiple)
        heights = []
        for length in self.lengths:
            rows = budget.rows_of(length)
            steps = -(-rows // (replicas * cap.rows_of(length)))
            heights.append(-(-rows // (steps * replicas * multiple)) * multiple)
        return heights
