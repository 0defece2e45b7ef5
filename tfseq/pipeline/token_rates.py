"""Estimates how many tokens a corpus gives to training, for each example that is drawn.

A store knows its bytes exactly, so a sample need only tell how tokens go with bytes. The sample
grows until that is certain enough. All arithmetic is exact, since the order of updates rests on it.
"""

import functools
import itertools
from fractions import Fraction

import numpy as np
import tensorflow as tf

from tfseq.corpus.pages import Flat
from tfseq.corpus.sample import spread
from tfseq.corpus.shard_reader import reading_now
from tfseq.corpus.shelf import Shelf
from tfseq.pipeline.stages import Stages
from tfseq.support import order
from tfseq.support.packed_texts import edges_of
from tfseq.support.randomness import PASS
from tfseq.tables.rows import rows_of


def tokens_per_example(shelf: Shelf, number: int, stages: Stages) -> Fraction:
    """For one corpus of a shelf, after its filters and cuts, over all features."""
    store = shelf.stores[number]
    usual = store.text_bytes // max(store.examples, 1) + 1
    most = min(order.MOST_RATE_EXAMPLES, order.MOST_RATE_BYTES // usual + 1)
    wanted = min(order.FEWEST_RATE_EXAMPLES, most)
    while store.examples:
        numbers = spread(store, wanted, wanted)
        sizes, tokens = _measured(shelf, number, numbers, stages)
        if len(numbers) == store.examples:
            return Fraction(sum(tokens), store.examples)
        mean, variance = _by_regression(sizes, tokens, Fraction(store.text_bytes, store.examples))
        # A sample in which nothing is kept has no spread, and is far from certain.
        if (mean and variance <= (mean * order.RATE_ERROR) ** 2) or wanted == most:
            return mean.limit_denominator(order.SHARE_UNITS)
        wanted = min(4 * wanted, most)
    return Fraction(0)


def _measured(
    shelf: Shelf, number: int, numbers: np.ndarray, stages: Stages
) -> tuple[list[int], list[int]]:
    """The bytes and the tokens of each of these examples of one store."""
    sizes, tokens, store = [], [], shelf.stores[number]
    with reading_now():
        index = numbers + shelf.starts[number]
        turn = edges_of(shelf.bytes_of(tf.constant(index)).numpy())[:-1] // order.SAMPLE_BYTES
        for own in np.split(index, np.flatnonzero(np.diff(turn)) + 1):
            examples = shelf.read(tf.constant(own))
            rows = rows_of(stages(examples | {PASS: tf.zeros_like(examples["index"])}))
            lengths = functools.reduce(tf.add, rows.lengths.values())
            place = own.searchsorted(rows.fields["index"])
            tokens += np.bincount(place, lengths, len(own)).astype(np.int64).tolist()
            stored = store.read(own - shelf.starts[number], store.columns)
            flats = (Flat.of_tensor(each, stored[each.name]) for each in store.columns)
            sizes += functools.reduce(np.add, (each.value_sizes for each in flats)).tolist()
    return sizes, tokens


def _by_regression(xs: list[int], ys: list[int], true_mean: Fraction) -> tuple[Fraction, Fraction]:
    """The mean of all y, and its variance, from a sample and the known mean of all x."""
    count = len(xs)

    def spread_of(first: list[int], second: list[int]) -> Fraction:
        products = sum(itertools.starmap(int.__mul__, zip(first, second, strict=True)))
        return Fraction(products, count) - Fraction(sum(first) * sum(second), count**2)

    slope = spread_of(xs, ys) / (spread_of(xs, xs) or 1)
    mean = Fraction(sum(ys), count) + slope * (true_mean - Fraction(sum(xs), count))
    return max(mean, Fraction(0)), (spread_of(ys, ys) - slope * spread_of(xs, ys)) / count
