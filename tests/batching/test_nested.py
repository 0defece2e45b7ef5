"""A budget counts every axis of nested ids."""

import random

import pytest

import tfseq
from tests import support


def config_of(rows, feature=None, **batching):
    features = {"tokens": {"type": "ids", "rank": 2, **(feature or {})}}
    return support.config_of(features, [{"tokens": row} for row in rows], batching=batching)


@pytest.mark.parametrize("method", ["buckets", "sorted", "packed"])
def test_no_update_and_no_device_batch_outgrows_its_budget(method):
    rng = random.Random(0)
    widths = [rng.randint(1, 10) for _ in range(200)]
    rows = [[[7] * rng.randint(1, width) for _ in range(rng.randint(1, 6))] for width in widths]
    config = config_of(rows, {"max_length": 6}, method=method, max_tokens=200)
    updates = []
    for cap in (200, 60):
        config["batching"]["max_tokens_per_device"] = cap
        batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
        assert cap / 2 < max(batch["tokens_ids"].size for batch in batches) <= cap
        assert sorted(support.indices(batches)) == list(range(200))
        updates.append({i: tuple(b["position"]) for b in batches for i in support.indices([b])})
    assert updates[0] == updates[1]


def test_an_example_that_outgrows_the_budget_is_too_long():
    config = config_of([[[1] * 50] * 2, [[2] * 5] * 4, [[3]]], max_tokens=16)
    assert tfseq.make_input_fn(config).split.sample_counts["dropped"] == {"too_long": 2}
    rows = support.rows_of(tfseq.make_input_fn(config, "eval"))["tokens_ids"]
    assert rows.to_list() == [[[1] * 16], [[2] * 5] * 3, [[3]]]
