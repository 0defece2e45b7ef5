"""The order of examples, on stores that exist only on paper."""

import collections
import itertools
from fractions import Fraction

import numpy as np
import pytest
import tensorflow as tf

from tfseq.corpus.orders import InOrder, Strata
from tfseq.corpus.pools import Pools
from tfseq.corpus.shares import epoch_quotas
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.timeline import Timeline


class PaperStore:
    """A store's figures, from how many examples each band has and how long those are."""

    columns, shards, sections = (), (), np.zeros((0, 4), np.int64)

    def __init__(self, counts, example_bytes=100):
        counts, sizes = np.broadcast_arrays(np.atleast_1d(counts), example_bytes)
        self.bands = np.stack([counts.cumsum(), sizes], 1)
        self.examples, self.text_bytes = int(counts.sum()), int(counts @ sizes)


def pools_of(sizes, size, weights=None, seed=1, byte_limit=None, **options):
    shelf = Shelf([PaperStore(each, **options) for each in sizes])
    quotas = epoch_quotas(shelf.sizes.tolist(), weights or [None] * len(sizes), None)
    return Pools(shelf, Strata(shelf, seed), Timeline(quotas, size), byte_limit)


def drawn(pools, epochs, *start):
    """By (epoch, pool), each example's number and pass."""
    found = pools.dataset(epochs, *start).as_numpy_iterator()
    return {(epoch, pool): list(zip(*picks, strict=True)) for epoch, pool, picks in found}


def numbers(pools, count):
    *_, start, stop = pools.timeline.at(tf.constant(count, tf.int64))
    return pools.order.select(start, stop).number.numpy()


def assert_each_once_in_a_pass(examples, shelf):
    """Also that no pass begins before the last has ended."""
    assert len(set(examples)) == len(examples)
    for first, size in zip(shelf.starts, shelf.sizes, strict=False):
        passes = [own for number, own in examples if first <= number < first + size]
        assert passes == (np.arange(len(passes)) // size).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_even_pools_hold_an_epoch_exactly(seed):
    rng = np.random.default_rng(seed)
    sizes = (10 ** rng.uniform(0, 5.2, 1 + seed % 3)).astype(int)
    pools = pools_of(sizes, sum(sizes) // 7 + 1, seed=seed)
    found = [
        numbers(pools, 3 * pools.timeline.stretches + at) for at in range(pools.timeline.stretches)
    ]
    assert np.array_equal(np.sort(np.concatenate(found)), np.arange(sum(sizes)))
    assert np.ptp(list(map(len, found))) <= len(sizes) and pools.most_copies == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_mix_has_exact_shares_and_each_example_once_in_a_pass(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 1500, 2 + seed % 4)
    weights = rng.uniform(0.1, 1, len(sizes)) ** 3
    pools = pools_of(sizes, int(rng.integers(200, 900)), weights.tolist(), seed)
    found = drawn(pools, 3).values()
    copies = (collections.Counter(number for number, _ in each) for each in found)
    assert max(max(each.values()) for each in copies) <= pools.most_copies
    assert_each_once_in_a_pass(examples := sum(found, []), pools.shelf)
    counts = np.histogram([number for number, _ in examples], pools.shelf.starts - 0.5)[0]
    np.testing.assert_allclose(counts, 3 * sum(sizes) * weights / weights.sum(), atol=0.501)


def test_a_tiny_weight_keeps_its_share():
    found = sum(drawn(pools_of([90, 10], 100, [0.998, 0.002]), 30).values(), [])
    assert sum(number >= 90 for number, _ in found) == 6


@pytest.mark.parametrize(
    ("examples", "example_bytes", "size"),
    [(7_400_000, 250, 2**16), (60_000, 15_000, 3000), (4 * 10**10, 250, 2**16)],
    ids=["pairs", "documents", "10 TB"],
)
def test_a_pool_comes_from_512_places_with_sorted_domains_in_their_true_shares(
    examples, example_bytes, size
):
    pools = pools_of([examples], size, example_bytes=example_bytes)
    edges, stretches = np.array([0, 0.05, 0.3, 0.9, 1]), pools.timeline.stretches
    for count in (0, stretches // 2, 1000 * stretches - 1):
        found = np.sort(numbers(pools, count))
        assert len(set(found)) == len(found) > 0.95 * size
        assert 480 <= np.count_nonzero(np.diff(found) > 1) < 1100
        shares = np.histogram(found, edges * examples)[0] / len(found)
        np.testing.assert_allclose(shares, np.diff(edges), atol=0.01)
    again = np.intersect1d(numbers(pools, 0), numbers(pools, stretches))
    assert len(again) < 3 * size / stretches + 300


@pytest.mark.parametrize(
    ("size", "weights"), [(2500, None), (5_000_000, [1, 0.03])], ids=["small", "light"]
)
def test_a_pool_takes_a_small_share_from_all_parts_of_its_corpus(size, weights):
    pools = pools_of([880_000, size], 2**16, weights)
    for count in (0, 5):
        own = numbers(pools, count) - 880_000
        own = own[own >= 0]
        assert np.histogram(own, 5, (0, size))[0].min() >= len(own) / 10 > 10
        assert np.bincount(own % 2).min() >= len(own) / 3


@pytest.mark.parametrize("kind", ["in order", "drawn", "mixed"])
def test_no_pool_passes_its_bytes_by_more_than_an_example_and_any_can_be_the_first(kind):
    # Short lines, and then long documents.
    stores = [PaperStore([2000, 120], [1, 500]), *[PaperStore(5, 1000)] * (kind == "mixed")]
    shelf, quotas = Shelf(stores), [2000, 125] if kind == "mixed" else [2120]
    order = InOrder(shelf) if kind == "in order" else Strata(shelf, 1)
    pools = Pools(shelf, order, Timeline(quotas, 800), 9000)
    found, sizes = drawn(pools, 2), np.repeat([1, 500, 1000], [2000, 120, 5])
    assert max(sum(sizes[number] for number, _ in each) for each in found.values()) <= 10_000
    assert len(set(sum(found.values(), []))) == 2 * shelf.examples
    places = list(found)
    assert places == sorted(places) and all(pools.holds(*each) for each in places)
    assert list(drawn(pools, 2, *places[7])) == places[7:]


@pytest.mark.parametrize("seed", range(4))
def test_phases_hand_each_corpus_on_where_it_was(seed):
    rng = np.random.default_rng(seed)
    shelf = Shelf([PaperStore(each) for each in rng.integers(5, 300, 3)])
    begin, found, lengths = Timeline([], 1).begin, [], []
    for weights in ([None, 0, 0], [3, 1, 0], [None] * 3, [None] * 3, [0, 1, 5]):
        quotas = epoch_quotas(shelf.sizes.tolist(), weights, None)
        timeline = Timeline(quotas, int(rng.integers(20, 200)), begin)
        lengths.append(int(rng.integers(1, 900)))
        timeline = timeline.lasting(Fraction(lengths[-1], timeline.examples))
        found.append(drawn(Pools(shelf, Strata(shelf, seed), timeline, None), None))
        begin = timeline.handover(1)
    np.testing.assert_allclose([sum(map(len, each.values())) for each in found], lengths, atol=2)
    places = list(itertools.chain(*found))
    assert all(b in ((a[0], a[1] + 1), (a[0] + 1, 0)) for a, b in itertools.pairwise(places))
    assert_each_once_in_a_pass([x for each in found for x in sum(each.values(), [])], shelf)


@pytest.mark.parametrize(
    ("weights", "temperature", "expected"),
    [
        ((None, None), None, [900, 100]),
        ((None, None), 1, [900, 100]),
        ((None, None), 2, [750, 250]),
        ((1, 3), None, [250, 750]),
        ((0, None), 2, [0, 100]),
    ],
)
def test_quotas_follow_weights_or_temperature(weights, temperature, expected):
    assert epoch_quotas([900, 100], weights, temperature) == pytest.approx(expected)
