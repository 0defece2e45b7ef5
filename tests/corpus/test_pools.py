import collections

import numpy as np
import pytest
import tensorflow as tf

from tfseq.corpus.mixing import MixedPools, epoch_quotas
from tfseq.corpus.pools import DrawnPools, Pools
from tfseq.corpus.shelf import Shelf


class PaperStore:
    """A store's figures, without a file. Each block's examples are equally long."""

    columns = ()

    def __init__(self, block_sizes, example_bytes=100):
        self.block_sizes = self.offsets = np.array(block_sizes, np.int64)
        each = np.broadcast_to(example_bytes, self.block_sizes.shape)
        self.block_bytes = np.stack([self.block_sizes * each, each], 1)
        self.examples, self.text_bytes = (
            int(self.block_sizes.sum()),
            int(self.block_bytes[:, 0].sum()),
        )


def index_and_pass(shelf, slices):
    starts = np.cumsum(shelf.block_sizes) - shelf.block_sizes
    return [
        (int(starts[block] + (first + step * place) % shelf.block_sizes[block]), int(passes))
        for block, first, count, step, passes in zip(*slices, strict=True)
        for place in range(count)
    ]


def select(pools, epoch, stretch):
    slices = pools.select(tf.constant(epoch, tf.int64), tf.constant(stretch, tf.int64))
    return index_and_pass(pools.shelf, [each.numpy() for each in slices])


def indices(pools, epoch, stretch):
    return np.array([index for index, _ in select(pools, epoch, stretch)], int)


def random_shelf(rng, corpora):
    return Shelf([PaperStore(rng.integers(1, 20, rng.integers(1, 30))) for _ in range(corpora)])


@pytest.mark.parametrize("seed", range(6))
def test_even_pools_hold_an_epoch_exactly(seed):
    rng = np.random.default_rng(seed)
    shelf, size = random_shelf(rng, 1 + seed % 3), int(rng.integers(40, 200))
    drawn, runs = DrawnPools(shelf, size, seed, shelf.sizes.tolist()), Pools(shelf, size)
    pools = [indices(drawn, 3, stretch) for stretch in range(drawn.stretches)]
    assert sorted(np.concatenate(pools)) == list(range(shelf.examples))
    assert np.ptp(list(map(len, pools))) <= len(shelf.stores)
    in_order = np.concatenate([indices(runs, 0, each) for each in range(runs.stretches)])
    assert in_order.tolist() == list(range(shelf.examples))


@pytest.mark.parametrize("seed", range(8))
def test_a_mix_has_exact_shares_and_each_example_once_in_a_pass(seed):
    rng = np.random.default_rng(seed)
    shelf = random_shelf(rng, 2 + seed % 4)
    quotas = epoch_quotas(
        shelf.sizes.tolist(), list(rng.uniform(0.1, 1, len(shelf.sizes)) ** 3), None
    )
    pools, epochs = MixedPools(shelf, int(rng.integers(60, 300)), seed, quotas, None), 3
    drawn = [
        select(pools, epoch, each) for epoch in range(epochs) for each in range(pools.stretches)
    ]
    assert (
        max(max(collections.Counter(i for i, _ in each).values()) for each in drawn)
        <= pools.most_copies
    )
    drawn = sum(drawn, [])
    assert len(set(drawn)) == len(drawn)
    for first, size, quota in zip(shelf.starts, shelf.sizes, quotas, strict=False):
        passes = [number for index, number in drawn if first <= index < first + size]
        assert (
            np.bincount(passes).tolist() == np.bincount(np.arange(epochs * quota) // size).tolist()
        )
        assert len(passes) == epochs * quota


@pytest.mark.parametrize("kind", [DrawnPools, MixedPools])
def test_a_pool_holds_sorted_domains_in_their_true_shares(kind):
    pools = kind(Shelf([PaperStore([256] * 29_000)]), 2**16, 1, [256 * 29_000], None)
    edges = np.array([0, 0.05, 0.3, 0.9, 1])
    for stretch in (0, 57):
        index = indices(pools, 0, stretch)
        shares = np.histogram(index, edges * pools.examples)[0] / len(index)
        np.testing.assert_allclose(shares, np.diff(edges), atol=0.015)
    assert len(np.intersect1d(indices(pools, 0, 0), indices(pools, 1, 0))) < 3000


@pytest.mark.parametrize(
    ("blocks", "weights"),
    [([256] * 9 + [196], (None, None)), ([256] * 20_000, (1, 0.005))],
    ids=["small", "light"],
)
def test_a_pool_takes_a_small_share_from_all_parts_of_its_corpus(blocks, weights):
    shelf = Shelf([PaperStore([256] * 3438), PaperStore(blocks)])
    pools = MixedPools(shelf, 2**16, 1, epoch_quotas(shelf.sizes.tolist(), weights, None), None)
    for stretch in (0, 5):
        own = indices(pools, 0, stretch) - shelf.starts[1]
        own = own[own >= 0]
        assert 150 < len(own) < 400
        assert np.histogram(own, 10, (0, shelf.sizes[1]))[0].min() >= len(own) / 20
        assert np.bincount(own % 2).min() >= len(own) / 5


@pytest.mark.parametrize("kind", [Pools, DrawnPools, MixedPools])
def test_no_pool_passes_its_bytes_by_more_than_a_block_and_any_can_be_the_first(kind):
    # Short lines, and then long documents.
    store = PaperStore([50] * 40 + [2] * 60, [1] * 40 + [500] * 60)
    shelf = Shelf([store, PaperStore([1] * 5, 1000)] if kind is MixedPools else [store])
    quotas = [2000, 125][: len(shelf.stores)] if kind is MixedPools else [store.examples]
    pools = Pools(shelf, 800, 9000) if kind is Pools else kind(shelf, 800, 1, quotas, 9000)
    found = [(e, n, index_and_pass(shelf, s)) for e, n, s in pools.dataset(2).as_numpy_iterator()]
    size_of = np.repeat(shelf.largest_bytes, shelf.block_sizes)
    assert max(size_of[[index for index, _ in held]].sum() for *_, held in found) <= 9000 + 1000
    drawn = [each for *_, held in found for each in held]
    assert len(set(drawn)) == len(drawn) == 2 * shelf.examples
    places = [each[:2] for each in found]
    assert places == sorted(set(places)) and max(number for _, number in places) < pools.numbers
    middle = len(found) // 2 - 2
    assert [each[:2] for each in pools.dataset(2, *places[middle]).as_numpy_iterator()] == places[
        middle:
    ]


@pytest.mark.parametrize(
    ("weights", "temperature", "expected"),
    [
        ((None, None), None, [900, 100]),
        ((None, None), 1, [900, 100]),
        ((None, None), 2, [750, 250]),
        ((1, 3), None, [250, 750]),
        ((1, 1e-9), None, [999, 1]),
    ],
)
def test_quotas_follow_weights_or_temperature(weights, temperature, expected):
    assert epoch_quotas([900, 100], weights, temperature) == expected
