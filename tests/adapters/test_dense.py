import collections

import numpy as np
import pytest
import tensorflow as tf

import tfseq


def dataset_of(elements, signature):
    return tf.data.Dataset.from_generator(lambda: iter(elements), output_signature=signature)


@pytest.mark.parametrize("rank", range(5))
def test_every_axis_is_padded_as_numpy_would(rank):
    rng = np.random.default_rng(rank)
    arrays = [rng.integers(1, 9, rng.integers(0, 4, rank)) for _ in range(5)]
    dataset = dataset_of(arrays, tf.TensorSpec([None] * rank, tf.int64))
    batch, sizes = tfseq.padded_batch(dataset, 5, -1, with_sizes=True).get_single_element()
    expected = np.full([5, *np.max([a.shape for a in arrays], axis=0).astype(int)], -1)
    for row, array in enumerate(arrays):
        expected[(row, *map(slice, array.shape))] = array
    np.testing.assert_array_equal(batch, expected)
    assert [axis.numpy().tolist() for axis in sizes] == [
        [a.shape[i] for a in arrays] for i in range(rank)
    ]


def test_a_nest_of_all_kinds_with_a_value_per_field():
    Extra = collections.namedtuple("Extra", "words flag")
    concepts = tf.ragged.constant([[[1, 2], [3]], [[4], [], [5, 6, 7]]])
    words = tf.ragged.constant([["a"], ["b", "c"]])
    dataset = tf.data.Dataset.from_tensor_slices(
        {"concepts": concepts, "name": ["x", "y"], "extra": Extra(words, [True, False])}
    )
    values = {"concepts": -1, "extra": {"words": "<pad>"}}
    batch, sizes = tfseq.padded_batch(dataset, 2, values, with_sizes=True).get_single_element()
    np.testing.assert_array_equal(batch["concepts"], concepts.to_tensor(-1))
    assert batch["extra"].words.numpy().tolist() == [[b"a", b"<pad>"], [b"b", b"c"]]
    assert batch["name"].numpy().tolist() == [b"x", b"y"]
    assert [axis.numpy().tolist() for axis in sizes["concepts"]] == [[2, 3], [[2, 1, 0], [1, 0, 3]]]
    assert sizes["name"] == ()

    shared = tfseq.padded_batch(dataset, 2, 7).get_single_element()
    assert (shared["concepts"][0, 1, 1], shared["extra"].words[0, 1]) == (7, b"")


def test_tuples_and_the_remainder():
    dataset = tf.data.Dataset.range(1, 4).map(lambda n: (tf.ones([n]), tf.range(n)))
    ((ones, numbers),) = tfseq.padded_batch(dataset, 2, (0.5, 9), drop_remainder=True)
    assert (ones.numpy().tolist(), numbers.numpy().tolist()) == (
        [[1, 0.5], [1, 1]],
        [[0, 9], [0, 1]],
    )


@pytest.mark.parametrize(
    ("element", "values", "message"),
    [
        ({"a": {"b": None}, "c": 1}, None, "'a.b' is None"),
        ({"ids": [1]}, {"id": 0}, "Did you mean 'ids'"),
        ({"ids": [1]}, {"ids": "x"}, "'ids' is 'x'"),
        ({"ids": [1]}, {"ids": 0.5}, "'ids' is 0.5"),
        (([1], [2]), (0,), "1 values"),
    ],
)
def test_faults_name_the_field(element, values, message):
    with pytest.raises(tfseq.Error, match=message):
        tfseq.padded_batch(tf.data.Dataset.from_tensors(element), 2, values)


def test_a_hidden_rank_is_found_and_a_change_of_it_is_named():
    elements = [{"ids": [[1]]}, {"ids": [[2, 3]]}, {"ids": [4]}]
    batches = iter(
        tfseq.padded_batch(dataset_of(elements, {"ids": tf.TensorSpec(None, tf.int32)}), 2)
    )
    assert next(batches)["ids"].numpy().tolist() == [[[1, 0]], [[2, 3]]]
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="Field ids has rank 1 here, but rank 2"
    ):
        next(batches)
