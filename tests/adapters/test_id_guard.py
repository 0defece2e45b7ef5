import pytest
import tensorflow as tf

import tfseq


def checked(batch, limit=10):
    dataset = tf.data.Dataset.from_tensors(batch)
    return tfseq.check_ids(dataset, {"target_ids": limit}).get_single_element()


def test_ids_inside_pass_unchanged():
    assert checked({"target_ids": [[0, 9]]})["target_ids"].numpy().tolist() == [[0, 9]]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"target_ids": [[1], [10]], "index": [7, 42]}, "id 10, .* 10 rows, .* index 42"),
        ({"target_ids": [[[1, -1]]], "index": [7]}, "id -1, .* index 7"),
        ({"target_ids": tf.ragged.constant([[], [1, 11]])}, r"id 11, .* at \[1 1\]"),
        (
            {"target_ids": [[1, 12]], "target_segment_ids": [[1, 2]], "index": [[3, 8]]},
            "id 12, .* index 8",
        ),
    ],
)
def test_an_id_outside_names_key_id_limit_and_example(batch, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"target_ids holds {message}"):
        checked(batch)


def test_a_misspelt_key_does_not_go_unchecked():
    with pytest.raises(tfseq.ConfigError, match="Did you mean 'target_id'"):
        checked({"target_id": [1]})
