import numpy as np
import pytest
import tensorflow as tf

from tfseq.support import ragged


@pytest.mark.parametrize("seed", range(8))
def test_each_equals_tensorflows_own(seed):
    lengths = np.random.default_rng(seed).integers(0, 3, seed)
    rows = tf.RaggedTensor.from_row_lengths(tf.range(lengths.sum()), lengths)
    np.testing.assert_array_equal(ragged.row_numbers(rows), rows.value_rowids())
    np.testing.assert_array_equal(ragged.row_sums(rows), tf.reduce_sum(rows, 1))
    odd = tf.ragged.boolean_mask(rows, tf.equal(rows % 2, 1))
    assert ragged.masked(rows, rows.values % 2 == 1).to_list() == odd.to_list()
    texts = tf.as_string(rows)
    expected = tf.strings.reduce_join(texts, 1, separator=" ")
    np.testing.assert_array_equal(ragged.joined(texts, " "), expected)
