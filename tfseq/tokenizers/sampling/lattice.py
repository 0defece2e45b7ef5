"""Unigram sampling over all segmentations, each as likely as its probability to the power alpha.

The lattice is built once for each distinct word: a node for each letter, and an edge for each
piece that starts there. Each occurrence of the word then takes its own walk through it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import row_numbers, where
from tfseq.support.randomness import hashes, mixed
from tfseq.tokenizers.merging import appended, collector
from tfseq.tokenizers.sampling.letters import Letters, WordSampler, paired, table_of

# Shares are whole numbers, whose sums are exact, so a word's draw never depends on its pool.
_SHARE_BITS = 30


class _Lattice(NamedTuple):
    # For each node, the ids of its edges.
    edges: tf.RaggedTensor
    # For each edge, the node that it leads to. One past the last stands for a word's end.
    targets: tf.Tensor


class LatticeSampler(WordSampler):
    """`scores` has the log probability of each id."""

    def __init__(self, letters: Letters, scores: Sequence[float], alpha: float) -> None:
        super().__init__(letters)
        self._size = len(scores)
        self._longest = max(map(len, letters.spellings.values()), default=1)
        self._weights = tf.constant(alpha * np.array(scores, np.float64))
        # A trie, in which a piece's node is its id, and other prefixes come after those.
        nodes = {spelling: id_ for id_, spelling in letters.spellings.items()}
        children, spare = {}, self._size
        for spelling in letters.spellings.values():
            node = spelling[0]
            for end in range(2, len(spelling) + 1):
                child = nodes.setdefault(spelling[:end], spare)
                spare += child == spare
                children[node << 32 | spelling[end - 1]] = child
                node = child
        self._children = table_of(children)

    def sample(self, words: tf.RaggedTensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        known, number = tf.unique(hashes(words))
        firsts = tf.math.unsorted_segment_min(tf.range(tf.size(number)), number, tf.size(known))
        spelled = self.letters.spelled(tf.gather(words, firsts)).with_row_splits_dtype(tf.int32)
        lattice = self._lattice(spelled)
        shares = self._shares(lattice, spelled)
        starts = tf.gather(spelled.row_splits, number)
        return _walks(lattice, shares, starts, seeds, self._longest)

    def _lattice(self, words: tf.RaggedTensor) -> _Lattice:
        letters, count = words.values, tf.size(words.values)
        ends = tf.gather(words.row_splits[1:], row_numbers(words))

        def descend(
            depth: tf.Tensor, starts: tf.Tensor, nodes: tf.Tensor, turns: tf.Tensor, found: tuple
        ) -> tuple:
            pieces = where(nodes < self._size)
            found = _collected(found, *(tf.gather(each, pieces) for each in (starts, turns, nodes)))
            turns += tf.cast(nodes < self._size, tf.int32)
            letter = tf.gather(letters, tf.minimum(starts + depth, count - 1))
            nodes = self._children.lookup(paired(nodes, letter))
            stay = where((nodes >= 0) & (starts + depth < tf.gather(ends, starts)))
            return depth + 1, *(tf.gather(each, stay) for each in (starts, nodes, turns)), found

        *_, found = tf.while_loop(
            lambda _, starts, *rest: tf.size(starts) > 0,
            descend,
            (1, tf.range(count), letters, tf.zeros_like(letters), _collectors()),
            parallel_iterations=1,
        )
        edges = _grouped(found, count)
        start = row_numbers(edges)
        targets = start + tf.gather(self.letters.widths, edges.values)
        return _Lattice(edges, tf.where(targets < tf.gather(ends, start), targets, count))

    def _shares(self, lattice: _Lattice, words: tf.RaggedTensor) -> tf.Tensor:
        """How likely each edge is from its node, given all the ways to finish after it."""
        edges, targets = lattice
        weights = tf.gather(self._weights, edges.values)

        def step_back(nodes: tf.Tensor, firsts: tf.Tensor, totals: tf.Tensor) -> tuple:
            own = tf.ragged.range(*(tf.gather(edges.row_splits, n) for n in (nodes, nodes + 1)))
            node = row_numbers(own)
            terms = tf.gather(weights, own.values) + tf.gather(
                totals, tf.gather(targets, own.values)
            )
            most = tf.math.unsorted_segment_max(terms, node, tf.size(nodes))
            sums = tf.math.unsorted_segment_sum(
                tf.exp(terms - tf.gather(most, node)), node, tf.size(nodes)
            )
            totals = tf.tensor_scatter_nd_update(totals, nodes[:, None], most + tf.math.log(sums))
            stay = where(nodes > firsts)
            return tf.gather(nodes, stay) - 1, tf.gather(firsts, stay), totals

        # For each node, the log of the summed weights of all paths from it.
        totals = tf.zeros([tf.size(words.values) + 1], tf.float64)
        *_, totals = tf.while_loop(
            lambda nodes, *_: tf.size(nodes) > 0,
            step_back,
            (words.row_splits[1:] - 1, words.row_splits[:-1], totals),
            parallel_iterations=1,
        )
        chances = weights + tf.gather(totals, targets) - tf.gather(totals, row_numbers(edges))
        return tf.cast(tf.exp(chances) * 2**_SHARE_BITS + 0.5, tf.int64)


def _walks(
    lattice: _Lattice, shares: tf.Tensor, starts: tf.Tensor, seeds: tf.Tensor, most_edges: int
) -> tf.RaggedTensor:
    edges, targets = lattice
    reach = tf.cumsum(tf.pad(shares, [[0, 2 * most_edges]]))
    bounds = tf.gather(tf.pad(reach, [[1, 0]]), edges.row_splits)

    def step(turn: tf.Tensor, walks: tf.Tensor, nodes: tf.Tensor, found: tuple) -> tuple:
        turns = tf.fill(tf.shape(walks), turn)
        low, high = tf.gather(bounds, nodes), tf.gather(bounds, nodes + 1)
        draws = tf.bitwise.bitwise_and(mixed(tf.gather(seeds, walks), turns), 2**_SHARE_BITS - 1)
        goal = low + tf.bitwise.right_shift(draws * (high - low), _SHARE_BITS)
        # Halving among a node's few edges is four times as fast as `tf.searchsorted` among all.
        edge = tf.gather(edges.row_splits, nodes)
        for leap in (2**bit for bit in reversed(range((most_edges - 1).bit_length()))):
            edge += leap * tf.cast(tf.gather(reach, edge + (leap - 1)) <= goal, tf.int32)
        found = _collected(found, walks, turns, tf.gather(edges.values, edge))
        nodes = tf.gather(targets, edge)
        stay = where(nodes < edges.nrows(tf.int32))
        return turn + 1, tf.gather(walks, stay), tf.gather(nodes, stay), found

    *_, found = tf.while_loop(
        lambda _, walks, *rest: tf.size(walks) > 0,
        step,
        (0, tf.range(tf.size(starts)), starts, _collectors()),
        parallel_iterations=1,
    )
    return _grouped(found, tf.size(starts)).with_row_splits_dtype(tf.int64)


def _collectors() -> tuple:
    """For values that a loop finds out of order: their rows, their places in those, themselves."""
    return collector(), collector(), collector()


def _collected(arrays: tuple, *vectors: tf.Tensor) -> tuple:
    return tuple(map(appended, arrays, vectors))


def _grouped(arrays: tuple, count: tf.Tensor) -> tf.RaggedTensor:
    rows, places, values = (each.concat() for each in arrays)
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, count)
    splits = tf.pad(tf.cumsum(lengths), [[1, 0]])
    order = tf.math.invert_permutation(tf.gather(splits, rows) + places)
    return tf.RaggedTensor.from_row_splits(tf.gather(values, order), splits, validate=False)
