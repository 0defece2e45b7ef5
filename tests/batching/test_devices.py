import collections
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tfseq.batching.devices import Worker, split_updates


def fewest_steps(sizes, fits, replicas):
    """By search: the first count at which even parts, the larger ones shortest, all fit."""
    for steps in itertools.count(1):
        parts = np.array_split(np.sort(sizes), steps * replicas)
        if all(fits(len(part), part.max()) for part in parts if len(part)):
            return steps
    return None


@pytest.mark.parametrize("seed", range(40))
def test_updates_take_the_fewest_even_steps_that_meet_the_cap(seed):
    rng = random.Random(seed)
    workers = rng.randint(1, 4)
    own = rng.randint(1, 8 // workers)
    cap = rng.randint(20, 120)
    updates = [sorted(rng.choices(range(1, 21), k=rng.randint(1, 60))) for _ in range(12)]
    sizes = np.concatenate(updates).astype(np.int32)
    rows = tf.RaggedTensor.from_row_lengths(tf.range(len(sizes)), np.int32(list(map(len, updates))))

    shares = [
        split_updates(rows, tf.constant(cap // sizes), Worker(workers * own, number * own, own))
        for number in range(workers)
    ]
    parts = collections.defaultdict(list)
    for share in shares:
        assert share.update.numpy().tolist() == shares[0].update.numpy().tolist()
        for update, part in zip(share.update.numpy(), share.rows.to_list(), strict=True):
            parts[update].append(part)
    ends = []
    for number, update in enumerate(updates):
        steps = fewest_steps(update, lambda count, size: count * size <= cap, workers * own)
        counts = list(map(len, parts[number]))
        assert len(counts) == steps * workers * own
        assert max(counts) - min(counts) <= 1
        assert sorted(sum(parts[number], [])) == rows[number].numpy().tolist()
        assert all(len(part) * sizes[part].max() <= cap for part in parts[number] if part)
        ends += [False] * (steps - 1) * own + [True] * own
    assert shares[0].ends_update.numpy().tolist() == ends


def updates_of(config, replicas, workers):
    """The batches of all workers, by update. Each worker takes the same steps."""
    input_fn = tfseq.make_input_fn(config, epochs=1)
    streams = [
        support.as_numpy(input_fn(tf.distribute.InputContext(workers, number, replicas)))
        for number in range(workers)
    ]
    updates = collections.defaultdict(list)
    for batches in zip(*streams, strict=True):
        assert len({(tuple(b["position"]), b["ends_update"]) for b in batches}) == 1
        updates[tuple(batches[0]["position"])] += batches
    return updates


@pytest.mark.parametrize(
    ("count", "budget", "caps", "replicas", "workers"),
    [
        (300, {"max_sentences": 80}, {"max_sentences_per_device": 20}, 1, 1),
        (300, {"max_sentences": 30, "method": "sorted"}, {"max_tokens_per_device": 200}, 6, 3),
        (300, {"max_tokens": 900}, {"max_sentences_per_device": 3}, 2, 2),
        (300, {"max_tokens": 900, "method": "packed"}, {"max_tokens_per_device": 250}, 3, 1),
        (
            300,
            {"max_tokens": 700, "max_sentences": 25, "method": "sorted"},
            {"max_tokens_per_device": 150, "max_sentences_per_device": 4},
            5,
            1,
        ),
        (3, {"max_tokens": 500, "method": "sorted"}, {}, 8, 4),
    ],
)
@pytest.mark.slow
def test_updates_do_not_depend_on_devices(
    tmp_path, small_model, count, budget, caps, replicas, workers
):
    lines = support.sentences(count, seed=4)
    config = support.pair_config(
        tmp_path, small_model, lines, lines[::-1], {"max_length": 100}, pool_size=160, **budget
    )
    alone = updates_of(config, 1, 1)
    config["batching"] |= caps
    shared = updates_of(config, replicas, workers)

    assert list(shared) == list(alone)
    for position, batches in shared.items():
        assert sorted(support.indices(batches)) == sorted(support.indices(alone[position]))
        assert len(batches) % replicas == 0
        tokens = sum(batch["target_length"].sum() for batch in batches)
        for batch in batches:
            assert batch["target_update_tokens"] == tokens
            assert 0 < len(batch["index"]) <= caps.get("max_sentences_per_device", np.inf)
            size = max(batch["source_ids"].size, batch["target_ids"].size)
            assert size <= caps.get("max_tokens_per_device", np.inf)
            np.testing.assert_array_equal(batch["weight"], batch["index"] >= 0)
            if budget.get("method") != "packed":
                assert batch["target_ids"].shape[1] == max(batch["target_length"].max(), 1)
                assert batch["index"].min() >= 0 or len(batch["index"]) == 1


def test_replicas_must_divide_over_workers():
    with pytest.raises(tfseq.ConfigError, match="3 replicas .* 2 workers"):
        Worker.from_context(tf.distribute.InputContext(2, 0, 3))


def test_a_strategy_sees_each_example_once(tmp_path, small_model):
    lines = support.sentences(50)
    config = support.pair_config(
        tmp_path, small_model, lines, lines, max_sentences=7, method="sorted"
    )
    strategy = tf.distribute.MirroredStrategy([f"CPU:{number}" for number in range(4)])
    distributed = strategy.distribute_datasets_from_function(tfseq.make_input_fn(config, "eval"))
    seen = np.concatenate(
        [
            part
            for step in distributed
            for part in strategy.experimental_local_results(step["index"])
        ]
    )
    assert sorted(seen[seen >= 0]) == list(range(50))
