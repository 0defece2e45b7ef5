import numpy as np
import pytest
import tensorflow as tf

from tfseq.corpus.pools import Pools, epoch_quotas


class NumberStore:
    """Holds only the indices of its examples."""

    def __init__(self, block_sizes):
        self.block_sizes = np.array(block_sizes, np.int64)
        self.examples = int(self.block_sizes.sum())

    def read(self, blocks):
        ends = np.cumsum(self.block_sizes)
        rows = tf.ragged.range(tf.gather(ends - self.block_sizes, blocks), tf.gather(ends, blocks))
        return {"index": rows.values}


def read(pools, epoch, pool):
    return pools.read(tf.constant(epoch, tf.int64), tf.constant(pool, tf.int64))["index"].numpy()


@pytest.mark.parametrize("seed", range(10))
def test_even_pools_hold_an_epoch_exactly(seed):
    rng = np.random.default_rng(seed)
    stores = [NumberStore(rng.integers(1, 20, rng.integers(1, 30))) for _ in range(1 + seed % 3)]
    size, total = int(rng.integers(40, 200)), sum(store.examples for store in stores)
    drawn, runs = Pools(stores, size, seed), Pools(stores, size)
    pools = [read(drawn, 3, pool) for pool in range(drawn.count)]
    assert sorted(np.concatenate(pools)) == list(range(total))
    assert np.ptp(list(map(len, pools))) <= len(stores)
    assert np.concatenate([read(runs, 0, p) for p in range(runs.count)]).tolist() == list(
        range(total)
    )


def test_a_pool_holds_sorted_domains_in_their_true_shares():
    pools = Pools([NumberStore([256] * 29_000)], 2**16, seed=1)
    edges = np.array([0, 0.05, 0.3, 0.9, 1])
    for pool in (0, 57):
        index = read(pools, 0, pool)
        shares = np.histogram(index, edges * pools.examples)[0] / len(index)
        np.testing.assert_allclose(shares, np.diff(edges), atol=0.015)
    assert len(np.intersect1d(read(pools, 0, 0), read(pools, 1, 0))) < 3000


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
