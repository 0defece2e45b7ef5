import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support

LENGTHS = range(14)


def starts(count, length, overlap):
    found = [0]
    while found[-1] + length < count:
        found.append(found[-1] + length - overlap)
    return found


@pytest.fixture(scope="module")
def examples():
    def example(count):
        ids = tf.range(count)
        return {"ids": ids, "pairs": tf.stack([ids, -ids], 1), "lists": tf.ragged.range(ids % 3)}

    return tf.data.Dataset.range(len(LENGTHS)).map(lambda count: {**example(count), "n": count})


@pytest.mark.parametrize(("length", "overlap"), [(1, 0), (4, 0), (5, 2), (5, 4)])
def test_flat_windows_cover_every_token(examples, length, overlap):
    keys = ("n", "window", "window_count", "window_start", "ids", "pairs")
    found = [
        (*(each[key].numpy().tolist() for key in keys), each["lists"].to_list())
        for each in tfseq.sliding_windows(examples, length, overlap)
    ]
    expected = []
    for count in LENGTHS:
        for number, start in enumerate(all_starts := starts(count, length, overlap)):
            ids = list(range(count))[start : start + length]
            fields = ids, [[id_, -id_] for id_ in ids], [list(range(id_ % 3)) for id_ in ids]
            expected.append((count, number, len(all_starts), start, *fields))
    assert found == expected


def test_stacked_windows_go_into_padded_batch(examples):
    stacked = tfseq.sliding_windows(examples, 5, 2, layout="stacked")
    (batch,) = support.as_numpy(tfseq.padded_batch(stacked, len(LENGTHS), -1))
    assert (batch["pairs"].shape, batch["lists"].shape) == ((14, 4, 5, 2), (14, 4, 5, 2))
    assert batch["ids"][6].tolist() == [[0, 1, 2, 3, 4], [3, 4, 5, -1, -1], [-1] * 5, [-1] * 5]
    assert batch["window_start"][6].tolist() == [0, 3, -1, -1]


def test_bare_tensors_stay_bare():
    windows = tfseq.sliding_windows(tf.data.Dataset.from_tensors(np.arange(5)), 3, 1)
    assert [each.tolist() for each in windows.as_numpy_iterator()] == [[0, 1, 2], [2, 3, 4]]


def test_fields_of_another_length_must_be_left_out():
    dataset = tf.data.Dataset.from_tensors({"ids": [1, 2, 3], "classes": [0, 1]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="equally long"):
        list(tfseq.sliding_windows(dataset, 2, 0))
    windows = support.as_numpy(tfseq.sliding_windows(dataset, 2, 0, keys=["ids"]))
    assert [each["classes"].tolist() for each in windows] == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 4}, "below length 4"),
        ({"layout": "stack"}, "Did you mean 'stacked'"),
        ({"keys": ["id"]}, "Did you mean 'ids'"),
        ({"keys": ["n"]}, "cut from arrays"),
    ],
)
def test_bad_arguments_are_explained(examples, options, message):
    with pytest.raises(tfseq.Error, match=message):
        tfseq.sliding_windows(examples, **{"length": 4, "overlap": 1, **options})
