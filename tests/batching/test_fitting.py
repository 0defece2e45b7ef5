import itertools

import numpy as np
import pytest

from tfseq.batching.fitting import bucket_lengths, shape_lengths


def padded(sample, lengths):
    return np.array(lengths)[np.searchsorted(lengths, sample)].sum()


@pytest.mark.parametrize("seed", range(10))
def test_shapes_are_the_best_of_all_choices(seed):
    sample = np.random.default_rng(seed).integers(1, 70, 50)
    best = min(padded(sample, [*some, 75]) for some in itertools.combinations(range(8, 75, 8), 3))
    lengths = shape_lengths(sample, 75, 4)
    assert (len(lengths), lengths[-1], padded(sample, lengths)) == (4, 75, best)


def test_buckets_follow_the_data_and_reach_the_limit():
    sample = np.array([10] * 500 + [50] * 500)
    lengths = bucket_lengths(sample, 256)
    assert lengths[:2] == [10, 50]
    assert lengths[-1] == 256
