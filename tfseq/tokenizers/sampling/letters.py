"""What all samplers share: pieces spelled as letters, and the words that are sampled apart."""

import abc
import itertools
import types
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.support.randomness import mixed
from tfseq.tokenizers.characters import carry_forward, previous, running_count
from tfseq.tokenizers.merging import appended, collector
from tfseq.tokenizers.words import regroup

# A word takes a round for each piece, so longer ones are sampled in parts of about this size.
_LONGEST_WORD = 256
_IDS = tf.RaggedTensorSpec([None, None], tf.int32)


class Letters(tf.Module):
    """`pieces` has the ids of those that may be split and joined. Any other id is one letter.

    Attributes:
      spellings: By id, the ids of its letters, for the pieces whose letters all have one.
      widths: The number of letters of every id.
    """

    def __init__(self, pieces: Mapping[str, int], vocab_size: int) -> None:
        super().__init__()
        alphabet = {piece for piece in pieces if len(piece) == 1}
        spellings = {
            id_: tuple(map(pieces.__getitem__, piece))
            for piece, id_ in pieces.items()
            if piece and alphabet.issuperset(piece)
        }
        # As a plain dict, tf.Module would wrap each entry.
        self.spellings = types.MappingProxyType(spellings)
        rows = [spellings.get(id_, (id_,)) for id_ in range(vocab_size)]
        self.widths = tf.constant(np.fromiter(map(len, rows), np.int32))
        self._rows = tf.RaggedTensor.from_row_lengths(
            np.fromiter(itertools.chain.from_iterable(rows), np.int32),
            tf.cast(self.widths, tf.int64),
            validate=False,
        )
        pairs = {a << 32 | b for each in spellings.values() for a, b in itertools.pairwise(each)}
        self._neighbours = table_of(dict.fromkeys(pairs, 0))
        self._firsts, self._lasts = (
            tf.constant(np.array([row[end] for row in rows], np.int32)) for end in (0, -1)
        )

    def spelled(self, rows: tf.RaggedTensor) -> tf.RaggedTensor:
        return regroup(tf.gather(self._rows, rows.values), rows.row_splits)

    def seams(self, ids: tf.Tensor) -> tf.Tensor:
        """Whether no piece could reach into each of these tokens from the one before."""
        before = previous(tf.gather(self._lasts, ids), 0)
        return self._neighbours.lookup(paired(before, tf.gather(self._firsts, ids))) < 0


class WordSampler(tf.Module, abc.ABC):
    """Samples each word on its own. `opens` tells for each token whether it begins one."""

    def __init__(self, letters: Letters) -> None:
        super().__init__()
        self.letters = letters
        vectors = tf.TensorSpec([None], tf.bool), tf.TensorSpec([None], tf.int64)
        # Traced once, however many features and pipelines use it.
        self._traced = tf.function(self._by_word, [_IDS, *vectors], autograph=False)

    def __call__(self, ids: tf.RaggedTensor, opens: tf.Tensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        return self._traced(ids, opens, seeds)

    @abc.abstractmethod
    def sample(self, words: tf.RaggedTensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        """Other ids for each row of ids, none of which is empty."""

    def _by_word(self, ids: tf.RaggedTensor, opens: tf.Tensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        row = row_numbers(ids)
        opens |= row != previous(row, -1)
        reach = tf.cumsum(tf.gather(self.letters.widths, ids.values), exclusive=True)
        part = (reach - carry_forward(reach, opens)) // _LONGEST_WORD
        opens |= part != previous(part, 0)
        splits = tf.where(tf.concat([opens, [True]], 0))[:, 0]
        words = tf.RaggedTensor.from_row_splits(ids.values, splits, validate=False)
        row = tf.gather(row, splits[:-1])
        place = splits[:-1] - tf.gather(ids.row_splits, row)
        sampled = self.sample(words, mixed(tf.gather(seeds, row), place))
        return regroup(sampled, tf.gather(running_count(opens), ids.row_splits))


def in_turns(
    rows: tf.RaggedTensor, most: int, work: Callable[[slice], tf.RaggedTensor]
) -> tf.RaggedTensor:
    """`work` on all rows, but to bound its memory, on about `most` values at a time."""
    limits = tf.range(0, rows.row_splits[-1], most, tf.int64)
    edges = tf.unique(
        tf.concat([tf.searchsorted(rows.row_splits, limits), [rows.nrows(tf.int32)]], 0)
    ).y

    def take_turn(turn: tf.Tensor, values: tf.TensorArray, lengths: tf.TensorArray) -> tuple:
        done = work(slice(edges[turn], edges[turn + 1]))
        return turn + 1, appended(values, done.values), appended(lengths, done.row_lengths())

    _, values, lengths = tf.while_loop(
        lambda turn, *_: turn < tf.size(edges) - 1,
        take_turn,
        (0, collector(), collector(tf.int64)),
        parallel_iterations=1,
    )
    return tf.RaggedTensor.from_row_lengths(values.concat(), lengths.concat(), validate=False)


def paired(high: tf.Tensor, low: tf.Tensor) -> tf.Tensor:
    """Two natural numbers as the halves of an int64."""
    return tf.cast(high, tf.int64) * 2**32 + tf.cast(low, tf.int64)


def table_of(entries: Mapping[int, int]) -> tf.lookup.StaticHashTable:
    """From int64 to int32, with -1 for any other key."""
    # A table cannot be empty.
    keys, values = np.array([*entries, -1], np.int64), np.array([*entries.values(), -1], np.int32)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), -1)
