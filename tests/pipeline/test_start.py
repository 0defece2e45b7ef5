"""What a start remembers, and how many pools it works on. Neither changes a batch."""

import os

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tfseq.pipeline import stream
from tfseq.rows.tokenizing import TokenizeText
from tfseq.support import order

LINES = support.sentences(900)


def unchanged(examples, random):
    return {}


@pytest.fixture
def config(tmp_path, small_model, monkeypatch):
    """A corpus that counts as large."""
    monkeypatch.setattr(order, "SAMPLE_EXAMPLES", 100)
    config = support.pair_config(tmp_path, small_model, LINES, LINES[::-1], max_tokens=500)
    return config | {"cache_dir": str(tmp_path / "cache")}


@pytest.fixture
def samples(monkeypatch):
    """Grows whenever texts are tokenized outside a graph."""
    calls, tokenize = [], TokenizeText.tokenize

    def counted(self, values):
        calls.extend([1] * tf.executing_eagerly())
        return tokenize(self, values)

    monkeypatch.setattr(TokenizeText, "tokenize", counted)
    return calls


def test_the_sample_is_measured_once_and_again_after_any_change(config, samples, tmp_path):
    def fitted():
        samples.clear()
        input_fn = tfseq.make_input_fn(config)
        return input_fn.batcher._planner.buckets.boundaries, input_fn.split.summary, bool(samples)

    *first, was_measured = fitted()
    assert was_measured and fitted() == (*first, False)
    (memo,) = tmp_path.glob("cache/*/memo-*")
    memo.write_bytes(memo.read_bytes()[:50])
    assert fitted() == (*first, True)

    config["features"]["source"]["max_length"] = 12
    boundaries, _, was_measured = fitted()
    assert was_measured and boundaries != first[0]
    config["data"]["train"] = {**config["data"]["train"], "transforms": [unchanged]}
    assert fitted()[2] and fitted()[2]


def test_pools_in_work_follow_the_cores_and_the_memory(config, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(48)))
    counts, map_pools = [], stream.map_pools
    monkeypatch.setattr(
        stream, "map_pools", lambda *given: counts.append(given[2]) or map_pools(*given)
    )
    config["batching"]["pool_size"] = 100

    def batches(**settings):
        return support.as_numpy(tfseq.make_input_fn(config | settings, epochs=1)())

    np.testing.assert_equal(batches(), batches(input_memory_mb=1))
    assert counts[0] == 48 and 1 < counts[1] < 12
    assert stream.pools_at_once(1e9, tfseq.load_config(config)) == 1
