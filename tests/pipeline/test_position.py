import itertools

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.support import as_numpy, indices, same_batches


@pytest.fixture
def config(tmp_path, small_model):
    lines = support.sentences(30, seed=3)
    lines[4] = ""
    return support.pair_config(
        tmp_path, small_model, lines, lines[::-1], method="sorted", max_sentences=5, pool_size=10
    )


@pytest.mark.parametrize(
    "batching",
    [{"max_sentences_per_device": 2}, {"method": "buckets", "pool_size": 15, "max_sentences": 8}],
    ids=["sorted", "buckets"],
)
@pytest.mark.slow
def test_each_kind_of_position_resumes_exactly(config, batching):
    config["batching"] |= batching
    batches = as_numpy(tfseq.make_input_fn(config, epochs=2)())
    ends = [number for number, batch in enumerate(batches) if batch["ends_update"]]
    assert len({tuple(batch["position"][:2]) for batch in batches}) >= 4
    # The edges of a pool and of the whole run, and a place inside a pool.
    pools = itertools.groupby(ends, lambda end: tuple(batches[end]["position"][:2]))
    first, second, *_, last = (list(each) for _, each in pools)
    for end in (first[0], first[-1], second[len(second) // 2], last[0], last[-1]):
        resumed = tfseq.make_input_fn(config, epochs=2, start=batches[end]["position"].tolist())
        assert same_batches(as_numpy(resumed()), batches[end + 1 :])


def test_a_position_holds_on_other_devices_and_far_into_training(config):
    position = next(iter(tfseq.make_input_fn(config)()))["position"].numpy()
    position[0] = 10**9
    (alone,) = as_numpy(tfseq.make_input_fn(config, start=position)().take(1))
    config["batching"]["max_sentences_per_device"] = 1
    context = tf.distribute.InputContext(num_replicas_in_sync=3)
    shared = as_numpy(tfseq.make_input_fn(config, start=position)(context).take(6))
    assert indices(b for b in shared if (b["position"] == alone["position"]).all()) == indices(
        [alone]
    )


def test_a_foreign_position_is_refused(config):
    position = next(iter(tfseq.make_input_fn(config)()))["position"].numpy().tolist()
    for changed, start, message in [
        ({"seed": 2}, position, "another corpus, vocabulary, seed or batching"),
        ({}, position[:3], "no position"),
        ({}, [*position[:3], 99, position[4]], "format 99"),
    ]:
        with pytest.raises(tfseq.CheckpointError, match=message):
            tfseq.make_input_fn({**config, **changed}, start=start)
