import pytest
import tensorflow as tf

import tfseq


def arranged(batch, *arguments, **options):
    dataset = tfseq.for_keras(tf.data.Dataset.from_tensors(batch), *arguments, **options)
    return tf.nest.map_structure(lambda t: t.numpy().tolist(), dataset.get_single_element())


PAIRS = {
    "source_ids": [[4], [0]],
    "source_length": [1, 0],
    "source_update_tokens": 1,
    "target_ids": [[5, 6, 2], [7, 2, 0]],
    "target_length": [3, 2],
    "weight": [1.0, 0.5],
    "index": [0, 1],
}


def test_a_target_is_shifted_and_its_padding_has_no_weight():
    x, y, weight = arranged(PAIRS, start_id=1)
    assert x.keys() == {"source_ids", "source_length", "target_inputs", "target_length"}
    assert (x["target_inputs"], y) == ([[1, 5, 6], [1, 7, 2]], PAIRS["target_ids"])
    assert weight == [[1, 1, 1], [0.5, 0.5, 0]]


def test_a_packed_row_never_predicts_across_documents():
    batch = {
        "text_ids": [[5, 2, 6, 7, 2, 0]],
        "text_segment_ids": [[1, 1, 2, 2, 2, 0]],
        "text_positions": [[0, 1, 0, 1, 2, 0]],
        "text_length": [[2, 3]],
        "weight": [[1.0, 3.0]],
    }
    x, _, weight = arranged(batch, start_id=1)
    assert x["text_inputs"][0][:5] == [1, 5, 1, 6, 7]
    assert weight == [[1, 1, 3, 3, 3, 0]]


def test_a_lone_scalar_is_the_target():
    batch = {"text_ids": [[4]], "text_length": [1], "text_class": [3], "weight": [1.0]}
    assert arranged(batch, inputs=["text_ids"]) == ({"text_ids": [[4]]}, [3], [1])


def test_an_unknown_key_is_named():
    with pytest.raises(tfseq.ConfigError, match="Did you mean 'source_ids'"):
        arranged(PAIRS, inputs=["source_id"])
