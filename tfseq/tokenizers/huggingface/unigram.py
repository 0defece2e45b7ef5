"""The Unigram model: the best path through each word's pieces, for all words at once.

SentencePiece's kernels add scores in float32 and the reference in float64, so they break ties
otherwise. This adds the reference's numbers in the reference's order.
"""

from collections.abc import Collection

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.characters import code_points, following, previous
from tfseq.tokenizers.huggingface.parts import Spec, Unsupported
from tfseq.tokenizers.huggingface.text import Found, Text, places_of
from tfseq.tokenizers.huggingface.words import Seam
from tfseq.tokenizers.merging import appended, collector

_UNKNOWN_PENALTY = 10.0
_CODE_BITS = 21
# Time and memory grow with the longest piece. SentencePiece's default is 16.
_LONGEST_PIECE = 128


class UnigramModel(tf.Module):
    """Two ids past the vocabulary stand for no piece, and for an unknown character."""

    def __init__(self, spec: Spec, hidden: Collection[str]) -> None:
        super().__init__()
        if spec.get("byte_fallback") or spec.get("unk_id") is None:
            raise Unsupported("Unigram with byte_fallback, or without an unk_id")
        self._unk_id, self._size = spec["unk_id"], len(spec["vocab"])
        scores = [_as_read(score) for _, score in spec["vocab"]]
        self.scores = np.array(scores, np.float64)
        self._scores = tf.constant([*scores, -np.inf, min(scores) - _UNKNOWN_PENALTY], tf.float64)
        ids = {piece: id_ for id_, (piece, _) in enumerate(spec["vocab"])}
        ids = {piece: id_ for piece, id_ in ids.items() if piece and piece not in hidden}
        self._width = max(map(len, ids))
        if self._width > _LONGEST_PIECE:
            raise Unsupported(f"Unigram with a piece of over {_LONGEST_PIECE} characters")
        self._build_trie(list(ids), np.array(list(ids.values())))

    def _build_trie(self, pieces: list[str], ids: np.ndarray) -> None:
        """A trie of the reversed pieces. The longest piece that ends somewhere tells the others."""
        none = self._size
        lengths = np.fromiter(map(len, pieces), np.int64)
        codes, ends = code_points("".join(pieces)), np.cumsum(lengths)
        # For each piece, the pieces that it ends with: the last column has those of one character.
        endings = np.full((none + 1, self._width), none, np.int32)
        keys, longest = [], [np.array([none])]
        nodes, first = np.zeros(len(ids), np.int64), 0
        for depth in range(1, self._width + 1):
            level, child = np.unique(nodes << _CODE_BITS | codes[ends - depth], return_inverse=True)
            own = np.full(len(level), none)
            own[child[lengths == depth]] = ids[lengths == depth]
            endings[ids, -depth] = own[child]
            inherited = longest[-1][(level >> _CODE_BITS) - first]
            first += len(longest[-1])
            keys.append(level)
            longest.append(np.where(own == none, inherited, own))
            nodes, ids, lengths, ends = (
                each[lengths > depth] for each in (child + first, ids, lengths, ends)
            )
        endings[endings[:, -1] == none, -1] = none + 1
        self._endings = tf.constant(endings)
        self._longest = tf.constant(np.concatenate(longest), tf.int32)
        edges = np.concatenate(keys)
        self._children = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(edges, tf.range(len(edges)) + 1), 0
        )

    def __call__(self, text: Text) -> Found:
        longest, opens = self._longest_pieces(text), text.opens()
        columns = self._best_columns(text, longest)
        ends = _path_ends(self._width - columns, opens, text.closes())
        chosen = tf.gather(longest, ends) * self._width + tf.gather(columns, ends)
        ids = tf.gather(tf.reshape(self._endings, [-1]), chosen)
        ids = tf.where(ids > self._size, self._unk_id, ids)
        # A run of unknown characters is one token.
        is_unknown = ids == self._unk_id
        goes_on = is_unknown & following(is_unknown, False) & ~tf.gather(text.closes(), ends)
        ids, ends = (tf.boolean_mask(each, ~goes_on) for each in (ids, tf.cast(ends, tf.int32)))
        return text.tokens(ids, ends - previous(ends, -1))

    def narrow(self, seam: Seam) -> None:
        seam.require(False)

    def _longest_pieces(self, text: Text) -> tf.Tensor:
        """The longest piece that ends with each character."""
        codes, opens = tf.cast(text.codes, tf.int64), text.opens()

        def step_back(
            depth: tf.Tensor,
            ends: tf.Tensor,
            nodes: tf.Tensor,
            all_ends: tf.TensorArray,
            all_nodes: tf.TensorArray,
        ) -> tuple:
            keys = tf.bitwise.left_shift(tf.cast(nodes, tf.int64), _CODE_BITS)
            nodes = self._children.lookup(keys + tf.gather(codes, ends - depth))
            stay = places_of((nodes > 0) & ~tf.gather(opens, ends - depth))
            going = tf.gather(ends, stay), tf.gather(nodes, stay)
            return depth + 1, *going, appended(all_ends, ends), appended(all_nodes, nodes)

        count = tf.size(codes)
        *_, ends, nodes = tf.while_loop(
            lambda _, ends, *rest: tf.size(ends) > 0,
            step_back,
            (0, tf.range(count), tf.zeros([count], tf.int32), collector(), collector()),
            parallel_iterations=1,
        )
        # A deeper node has a higher number.
        deepest = tf.math.unsorted_segment_max(nodes.concat(), ends.concat(), count)
        return tf.gather(self._longest, deepest)

    def _best_columns(self, text: Text, longest: tf.Tensor) -> tf.Tensor:
        """For each character, the column of `endings` with the last piece of its best path."""
        words = text.by_piece(longest)
        lengths = tf.cast(words.row_lengths(), tf.int32)
        lengths, order = tf.math.top_k(lengths, tf.size(lengths))
        steps = tf.reduce_max(tf.pad(lengths[:1], [[0, 1]]))
        # TextStep n takes character n of each word that has one. The longest words come first.
        counts = tf.searchsorted(-lengths, -tf.range(steps))
        turns = tf.ragged.range(counts)
        places = tf.gather(tf.gather(words.row_starts(), order), turns.values) + row_numbers(turns)
        in_turn = tf.gather(longest, places)

        def advance(
            step: tf.Tensor, done: tf.Tensor, best: tf.Tensor, out: tf.TensorArray
        ) -> tuple:
            count = tf.gather(counts, step[None])
            best = tf.slice(best, [0, 0], tf.concat([count, [-1]], 0))
            pieces = tf.gather(self._endings, tf.slice(in_turn, done, count))
            scores = best + tf.gather(self._scores, pieces)
            best = tf.concat([best[:, 1:], tf.reduce_max(scores, 1, keepdims=True)], 1)
            return step + 1, done + count, best, out.write(step + 1, tf.argmax(scores, 1, tf.int32))

        best = tf.zeros([tf.size(order), self._width], tf.float64)
        *_, columns = tf.while_loop(
            lambda step, *_: step < steps,
            advance,
            (tf.constant(0), tf.constant([0]), best, collector()),
            (tf.TensorShape([]), tf.TensorShape([1]), tf.TensorShape([None, None]), None),
            parallel_iterations=1,
        )
        return tf.gather(columns.concat(), tf.math.invert_permutation(places))


def _as_read(score: float) -> float:
    """As the reference's JSON parser reads it, which rounds twice. The last bit decides ties."""
    number, _, exponent = repr(float(score)).partition("e")
    whole, _, fraction = number.partition(".")
    digits, shift = float(whole + fraction), int(exponent or 0) - len(fraction)
    return digits * 10**shift if shift >= 0 else digits / 10**-shift


def _path_ends(widths: tf.Tensor, opens: tf.Tensor, closes: tf.Tensor) -> tf.Tensor:
    """The last character of each piece on the way back from the words' ends, in doubling leaps."""
    count = tf.size(widths)
    starts = tf.range(count) + 1 - widths
    leaps = tf.concat([tf.where(tf.gather(opens, starts), count, starts - 1), [count]], 0)

    def leap(_: tf.Tensor, reached: tf.Tensor, leaps: tf.Tensor) -> tuple:
        new = tf.gather(leaps, reached)
        new = tf.boolean_mask(new, new < count)
        return tf.size(new) > 0, tf.concat([reached, new], 0), tf.gather(leaps, leaps)

    vector = tf.TensorShape([None])
    _, reached, _ = tf.while_loop(
        lambda goes_on, *_: goes_on,
        leap,
        (True, tf.cast(places_of(closes), tf.int32), leaps),
        (tf.TensorShape([]), vector, vector),
    )
    return places_of(tf.math.unsorted_segment_sum(tf.ones_like(reached), reached, count) > 0)
