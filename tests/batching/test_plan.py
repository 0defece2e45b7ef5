import random

import numpy as np
import pytest
import tensorflow as tf

from tfseq.batching.budget import fill_batches
from tfseq.batching.plan import Planner
from tfseq.config import Batching
from tfseq.tables.rows import Rows


def random_rows(count, seed):
    rng = np.random.default_rng(seed)
    source = np.clip(rng.lognormal(3, 0.6, count), 1, 100).astype(np.int32)
    target = np.clip(source * rng.normal(1, 0.15, count), 1, 100).astype(np.int32)
    lengths = {"source": tf.constant(source), "target": tf.constant(target)}
    return Rows({}, lengths, tf.maximum(source, target))


def plan(rows, epoch=0, fitted=True, **settings):
    planner = Planner(Batching(**settings), True, 100, rows if fitted else None, None)
    return planner(rows, (1, epoch, 0)).to_list()


@pytest.mark.parametrize("seed", range(20))
def test_cut_equals_a_plain_greedy_loop(seed):
    rng = random.Random(seed)
    allowed = [rng.randint(1, 12) for _ in range(rng.randint(0, 80))]
    expected = []
    for row, limit in enumerate(allowed):
        if expected and len(expected[-1]) < min(limit, *(allowed[i] for i in expected[-1])):
            expected[-1].append(row)
        else:
            expected.append([row])
    assert (
        fill_batches(tf.range(len(allowed)), tf.constant(allowed, tf.int32)).to_list() == expected
    )


@pytest.mark.parametrize("seed", range(36))
def test_every_row_is_planned_once_and_within_budget(seed):
    rng = random.Random(seed)
    budget = rng.choice([(100, None), (777, None), (None, 1), (None, 13), (640, 20)])
    settings = {
        "method": ["buckets", "sorted"][seed % 2],
        "max_tokens": budget[0],
        "max_sentences": budget[1],
        "order": rng.choice(["shuffled", "shuffled", "ascending", "descending"]),
        "sort_by": rng.choice([None, "source", "target"]),
        "boundaries": rng.choice([None, (10, 30, 500)]) if seed % 2 == 0 else None,
    }
    count = rng.choice([0, 1, 5, 400])
    rows = random_rows(count, seed)
    updates = plan(rows, fitted=rng.random() < 0.5, **settings)
    assert sorted(row for update in updates for row in update) == list(range(count))
    for update in updates:
        assert 0 < len(update) <= (budget[1] or np.inf)
        assert len(update) * rows.sizes.numpy()[update].max() <= (budget[0] or np.inf)


def test_given_boundaries_give_the_batches_of_plain_bucketing():
    rows, boundaries = random_rows(1000, 1), [10, 20, 40]
    sizes = rows.sizes.numpy()
    plain = tf.data.Dataset.from_tensor_slices(sizes).bucket_by_sequence_length(
        lambda size: size, boundaries, [24] * 4
    )

    def shape(lengths):
        return len(lengths), *np.unique(np.digitize(lengths, boundaries))

    found = plan(rows, max_sentences=24, boundaries=boundaries)
    assert sorted(shape(sizes[update]) for update in found) == sorted(map(shape, plain))


@pytest.mark.parametrize("method", ["buckets", "sorted"])
def test_batches_are_full_and_change_with_the_epoch(method):
    rows = random_rows(8000, 2)
    first, second = (plan(rows, epoch, method=method, max_tokens=1000) for epoch in (0, 1))
    assert rows.sizes.numpy().sum() / (1000 * len(first)) > 0.93
    assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < len(first) / 2
    longest = [rows.sizes.numpy()[update].max() for update in first]
    assert abs(np.corrcoef(longest, range(len(first)))[0, 1]) < 0.25


def test_bins_shuffle_inside_runs_of_sorted_batches():
    sizes = tf.constant(np.random.default_rng(3).permutation(100) + 1, tf.int32)
    rows = Rows({}, {"text": sizes}, sizes)
    updates = plan(rows, method="sorted", max_sentences=4, bin_batches=5)
    lengths = [sizes.numpy()[update] - 1 for update in updates]
    assert all(len(set(each // 20)) == 1 and len(each) == 4 for each in lengths)
    assert sum(np.ptp(each) > 3 for each in lengths) > 20
