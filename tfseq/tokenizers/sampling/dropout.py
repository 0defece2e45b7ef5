"""BPE dropout, for all of a pool's words at once.

In each round, every word makes the best of the merges that it does not skip. The two libraries
differ in what becomes of a skipped one. SentencePiece never tries it again. `tokenizers` does,
after the next entry that it takes from its queue, even one that an earlier merge has outdated.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import masked, row_numbers, where
from tfseq.support.randomness import mixed
from tfseq.tokenizers.characters import following, previous
from tfseq.tokenizers.merging import appended, collector, pair_keys
from tfseq.tokenizers.sampling.letters import Letters, WordSampler, in_turns, paired, table_of

_NEVER = 2**62
_TOKENS_AT_ONCE = 2**15


class Merge(NamedTuple):
    """The lowest rank goes first and, of equal ones, the leftmost."""

    left: int
    right: int
    result: int
    rank: int


class DropoutSampler(WordSampler):
    """An `unused` piece may form on the way to another, but falls apart if it is left over."""

    def __init__(
        self,
        letters: Letters,
        merges: Sequence[Merge],
        dropout: float,
        retries: bool,
        unused: Collection[int] = (),
    ) -> None:
        super().__init__(letters)
        self._least_draw, self._retries = int(dropout * _NEVER), retries
        self._numbers = table_of({m.left << 32 | m.right: n for n, m in enumerate(merges)})
        results, ranks = np.array(merges, np.int32).reshape(-1, 4).T[2:]
        self._results, self._ranks = tf.constant(results), tf.constant(ranks)
        self._is_used = tf.constant(~np.isin(results, list(unused)))

    def sample(self, words: tf.RaggedTensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        return in_turns(words, _TOKENS_AT_ONCE, lambda some: self._merged(words[some], seeds[some]))

    def _merged(self, words: tf.RaggedTensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        spelled = self.letters.spelled(words)
        word_at, everywhere = row_numbers(spelled), tf.range(tf.size(spelled.values))
        columns = tf.cast(everywhere, tf.int64) - tf.gather(spelled.row_splits, word_at)
        seed_at = tf.gather(seeds, word_at) + columns

        def merge_once(
            turn: tf.Tensor, pieces: tf.Tensor, places: tf.Tensor, outdated: tuple, made: tuple
        ) -> tuple:
            """An entry is a merge's number, and the place of its first letter."""
            word = tf.gather(word_at, places)
            offered = self._numbers.lookup(pair_keys(pieces))
            offered = tf.where(word == following(word, -1), offered, -1)
            live = where(offered >= 0)
            merges, at = (
                tf.concat([tf.gather(new, live), old], 0)
                for new, old in zip((offered, places), outdated, strict=True)
            )
            turns = tf.fill(tf.shape(at), turn if self._retries else 0)
            is_taken = mixed(tf.gather(seed_at, at), paired(turns, merges)) >= self._least_draw
            keys = tf.where(is_taken, paired(tf.gather(self._ranks, merges), at), _NEVER)
            owner = tf.gather(word_at, at)
            best = tf.math.unsorted_segment_min(keys, owner, tf.size(seeds))
            wins = is_taken & (keys == tf.gather(best, owner))

            joined = tf.boolean_mask(live, wins[: tf.size(live)])
            done = tf.gather(offered, joined)
            joins = tf.scatter_nd(joined[:, None], tf.ones_like(joined), tf.shape(pieces)) > 0
            is_absorbed, goes_on = previous(joins, False), best < _NEVER
            if self._retries:
                is_spoilt = tf.gather(is_absorbed | following(joins, False), live)
                waits = tf.concat([is_spoilt, ~wins[tf.size(live) :]], 0)
                kept = where(waits & tf.gather(goes_on, owner))
                outdated = tf.gather(merges, kept), tf.gather(at, kept)
            made = appended(made[0], done), appended(made[1], tf.gather(places, joined))
            pieces = tf.tensor_scatter_nd_update(
                pieces, joined[:, None], tf.gather(self._results, done)
            )
            stay = where(tf.gather(goes_on, word) & ~is_absorbed)
            return turn + 1, tf.gather(pieces, stay), tf.gather(places, stay), outdated, made

        none = tf.zeros([0], tf.int32)
        vector = tf.TensorShape([None])
        *_, made = tf.while_loop(
            lambda _, pieces, *rest: tf.size(pieces) > 0,
            merge_once,
            (0, spelled.values, everywhere, (none, none), (collector(), collector())),
            (tf.TensorShape([]), vector, vector, (vector, vector), (None, None)),
            parallel_iterations=1,
        )
        return self._outermost(spelled, *(each.concat() for each in made))

    def _outermost(
        self, spelled: tf.RaggedTensor, merges: tf.Tensor, places: tf.Tensor
    ) -> tf.RaggedTensor:
        """The letters, with each used piece in place of all that it covers."""
        used, count = where(tf.gather(self._is_used, merges)), tf.size(spelled.values)
        ids, places = tf.gather(self._results, tf.gather(merges, used)), tf.gather(places, used)
        ones, ends = tf.ones_like(ids), places + tf.gather(self.letters.widths, ids)
        opened, closed = (
            tf.math.unsorted_segment_sum(ones, each, count + 1) for each in (places + 1, ends)
        )
        # Of the pieces that start at a letter, the last to form is the longest.
        last = tf.math.unsorted_segment_max(count + tf.range(tf.size(ids)), places, count)
        pieces = tf.gather(tf.concat([spelled.values, ids], 0), tf.maximum(last, tf.range(count)))
        return masked(spelled.with_values(pieces), tf.cumsum(opened - closed)[:-1] == 0)
