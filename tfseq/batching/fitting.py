"""Chooses the lengths to which rows are rounded up: bucket boundaries and fixed shapes."""

from collections.abc import Iterator

import numpy as np

from tfseq.support import order


def bucket_lengths(sample: np.ndarray | None, largest: int | None) -> list[int]:
    """The longest length of each bucket: close together where the sample is dense."""
    lengths = [1]
    ratio = order.LADDER_RATIO
    if sample is not None and sample.size:
        for lengths, waste in _best_roundings(sample, np.unique(sample)):  # noqa: B007
            if waste <= order.ACCEPTED_WASTE * sample.sum() or len(lengths) == order.MOST_BUCKETS:
                break
        ratio = order.TAIL_RATIO
    top = largest or order.LONGEST_LADDER
    while lengths[-1] < top:
        lengths.append(min(top, int(lengths[-1] * ratio) + 1))
    return lengths


def shape_lengths(sample: np.ndarray | None, largest: int, count: int) -> list[int]:
    """At most `count` lengths that pad the sample least: multiples of 8, and `largest`."""
    multiple = order.LENGTH_MULTIPLE
    if sample is None or not sample.size:
        sample = np.geomspace(min(multiple, largest), largest, 1000).astype(np.int64)
    candidates = np.unique(
        np.minimum(np.append(-(-sample // multiple) * multiple, largest), largest)
    )
    roundings = _best_roundings(sample, candidates)
    return [lengths for (lengths, _), _ in zip(roundings, range(count), strict=False)][-1]


def _best_roundings(sample: np.ndarray, candidates: np.ndarray) -> Iterator[tuple[list[int], int]]:
    """For 1, 2, ... lengths: those that waste the fewest tokens, and that waste.

    Dynamic programming in integers, so that every machine finds the same lengths.
    """
    step = -(-len(candidates) // order.MOST_CANDIDATE_LENGTHS)
    candidates = candidates[::-step][::-1].astype(np.int64)
    covered = np.searchsorted(np.sort(sample), candidates, side="right")
    impossible = np.iinfo(np.int64).max // 4
    # padded[i, j]: the tokens of rows above candidate i and up to candidate j, rounded up to j.
    padded = (covered[None, :] - covered[:, None]) * candidates[None, :]
    padded[np.tril_indices(len(candidates))] = impossible
    best, previous = covered * candidates, list[np.ndarray]()
    for _ in candidates:
        chosen = [len(candidates) - 1]
        for links in reversed(previous):
            chosen.append(links[chosen[-1]])
        yield candidates[chosen[::-1]].tolist(), int(best[-1] - sample.sum())
        totals = best[:, None] + padded
        previous.append(totals.argmin(axis=0))
        best = np.minimum(totals.min(axis=0), impossible)
