import pytest
import tensorflow as tf

import tfseq
from tests import support


@pytest.mark.parametrize("method", ["buckets", "sorted", "packed"])
@pytest.mark.slow
def test_batches_come_in_few_shapes_on_any_devices(tmp_path, small_model, method):
    lines = support.sentences(500, 7, 12)
    config = support.pair_config(
        tmp_path,
        small_model,
        lines,
        lines[::-1],
        {"max_length": 64, "overflow": "truncate"},
        method=method,
        max_tokens=2000,
        fixed_shapes=3,
        pool_size=300,
    )
    updates = []
    for replicas, cap in ((1, 2000), (3, 520)):
        config["batching"]["max_tokens_per_device"] = cap
        context = tf.distribute.InputContext(num_replicas_in_sync=replicas)
        batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)(context))
        assert len({tuple(value.shape for value in batch.values()) for batch in batches}) <= 3
        assert all(b["target_ids"].size <= cap for b in batches)
        assert method == "packed" or all(len(b["index"]) % 8 == 0 for b in batches)
        assert sorted(support.indices(batches)) == list(range(500))
        updates.append({i: tuple(b["position"]) for b in batches for i in support.indices([b])})
    assert updates[0] == updates[1]


def test_an_axis_that_cannot_be_fixed_is_refused(tmp_path):
    config = {
        "features": {"tokens": {"type": "ids", "max_length": 8}},
        "data": {
            "train": {"path": support.write_lines(tmp_path / "a.jsonl", ['{"tokens": [[1]]}'])}
        },
        "batching": {"fixed_shapes": 2},
    }
    with pytest.raises(tfseq.ConfigError, match="tokens_ids .* further axis"):
        tfseq.make_input_fn(config)()


def test_a_count_of_sentences_is_met_and_topped_up(tmp_path, small_model):
    lines, batching = ["ba"] * 30, {"max_sentences": 15, "max_sentences_per_device": 12}
    config = support.pair_config(
        tmp_path, small_model, lines, lines, {"max_length": 8}, fixed_shapes=1, **batching
    )
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    assert [(len(b["index"]), b["weight"].sum()) for b in batches] == [(8, 8), (8, 7)] * 2


def test_packed_rows_fill_their_budget_though_it_is_no_multiple_of_8():
    config = {
        "features": {"tokens": {"type": "ids", "max_length": 4}},
        "data": {"train": {"records": [{"tokens": [1, 2, 3, 4]}] * 24}},
        "batching": {"method": "packed", "fixed_shapes": 1, "max_tokens": 48},
    }
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    assert [(b["tokens_ids"].shape, b["tokens_update_tokens"]) for b in batches] == [
        ((12, 4), 48)
    ] * 2
