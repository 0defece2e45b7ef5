import pytest
import sentencepiece
import tensorflow as tf

import tfseq
from tests import support

Dataset = tf.data.Dataset


@pytest.fixture
def text(small_model):
    return {"tokenizer": {"type": "sentencepiece", "model": small_model}}


def test_workers_share_a_dataset_of_strings(text, small_model):
    lines = ["", *support.sentences(400)]
    dataset = Dataset.from_tensor_slices({"text": lines, "unused": range(401)})
    config = {"features": {"text": text}, "batching": {"max_tokens": 600, "pool_size": 150}}
    first, second = (
        support.as_numpy(
            tfseq.batches(dataset, config, "train", tf.distribute.InputContext(2, n, 2))
        )
        for n in (0, 1)
    )
    assert len(first) == len(second)
    expected = dict(enumerate(sentencepiece.SentencePieceProcessor(small_model).encode(lines)))
    del expected[0]
    assert sorted(support.indices(first + second)) == list(expected)
    assert support.ids_by_index(first + second, "text") == expected


def test_ids_labels_and_weights():
    dataset = Dataset.from_tensor_slices(
        {"tokens": tf.ragged.constant([[5], [6, 7]]), "label": ["b", "a"], "weight": ["2", "0.5"]}
    )
    features = {
        "tokens": {"type": "ids"},
        "label": {"type": "label", "names": ["a", "b"]},
        "weight": {"type": "number"},
    }
    (batch,) = support.as_numpy(tfseq.batches(dataset, {"features": features}, "eval"))
    assert batch["tokens_ids"].tolist() == [[5, 0], [6, 7]]
    assert (batch["label"].tolist(), batch["weight"].tolist()) == ([1, 0], [2, 0.5])


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ("ba", "Map them to dicts"),
        ({"txt": "ba"}, "Did you mean 'txt'"),
        ({"text": ["ba"]}, "not batches"),
    ],
)
def test_the_wrong_elements_are_refused(text, element, message):
    with pytest.raises(tfseq.DataError, match=message):
        tfseq.batches(Dataset.from_tensors(element), {"features": {"text": text}})


@pytest.mark.parametrize(
    ("tokens", "label", "message"),
    [
        ([], "a", "keeps none of the first 9"),
        ([1] * 6, "a", "Example 0 takes up 6 tokens"),
        ([10], "a", "holds 10, but its ids go from 0 to 9"),
        ([1], "c", 'names lacks .*"c'),
    ],
)
def test_bad_values_stop_an_endless_dataset(tokens, label, message):
    dataset = Dataset.from_tensors({"tokens": tf.constant(tokens, tf.int32), "label": label})
    config = {
        "features": {
            "tokens": {"type": "ids", "embedding_rows": 10},
            "label": {"type": "label", "names": ["a"]},
        },
        "batching": {
            "method": "sorted",
            "max_tokens": 20,
            "max_tokens_per_device": 5,
            "pool_size": 9,
        },
    }
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        next(iter(tfseq.batches(dataset.repeat(), config)))
