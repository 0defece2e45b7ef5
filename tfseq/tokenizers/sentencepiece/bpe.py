"""BPE for all of a pool's words at once, in half the general kernel's time.

The words' pieces lie end to end. In each round every word makes its best merge, and those that
have none left step out. Nothing is scattered, which in TensorFlow costs as much as ten gathers.
"""

import functools
import unicodedata

import tensorflow as tf
from sentencepiece import SentencePieceProcessor

from tfseq.tokenizers.characters import previous
from tfseq.tokenizers.markers import SPACER

# A word takes a round for each merge, so a longer one would take quadratic time.
_COLUMN_BITS = 5
_COLUMNS = 2**_COLUMN_BITS
_HANGUL_VOWELS_AND_TAILS = range(0x1160, 0x1200)


class Merger(tf.Module):
    """A word that it cannot do gets the unknown id somewhere: a long one, or one to normalize.

    The model must keep words apart, and `ranked` has its pieces, the first to merge first.
    Inside, a piece goes by its rank. One more number stands for an unknown character, and for
    a pair that does not merge.
    """

    def __init__(self, ranked: list[str], reference: SentencePieceProcessor) -> None:
        super().__init__()
        rank = {piece: number for number, piece in enumerate(ranked)}
        self._spacer, self._none = rank[SPACER], len(ranked)
        self._ids = tf.constant([*reference.piece_to_id(ranked), reference.unk_id()])
        # Pairs have keys from 0 up, and characters from -1 down.
        table = {~ord(each): rank[each] for each in ranked if _is_plain(each, reference)}
        for piece in ranked:
            for cut in range(1, len(piece)):
                if piece[:cut] in rank and piece[cut:] in rank:
                    table[rank[piece[:cut]] << 32 | rank[piece[cut:]]] = rank[piece]
        self._table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(
                list(table), list(table.values()), tf.int64, tf.int32
            ),
            self._none,
        )

    def tokenize(self, words: tf.Tensor) -> tf.RaggedTensor:
        count = tf.size(words)
        outputs = [
            tf.TensorArray(
                tf.int32, 0, dynamic_size=True, infer_shape=False, element_shape=[None]
            ).write(0, tf.zeros([0], tf.int32))
            for _ in range(2)
        ]
        _, _, *outputs = tf.while_loop(
            lambda pieces, *_: tf.size(pieces) > 0,
            functools.partial(self._merge_once, count),
            (*self._spelled(words), *outputs),
            parallel_iterations=1,
        )
        pieces, word = (each.concat() for each in outputs)
        # The words came out in the order in which they finished.
        places = tf.range(tf.size(word))
        rows = tf.ragged.range(
            tf.math.unsorted_segment_min(places, word, count),
            tf.math.unsorted_segment_max(places, word, count) + 1,
        )
        return rows.with_values(tf.gather(self._ids, tf.gather(pieces, rows.values)))

    def _spelled(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each word's ▁ and characters, and their tags: the word's number, then the column."""
        # The space keeps a place for the ▁.
        codes = tf.raw_ops.UnicodeDecode(input=" " + words, input_encoding="UTF-8")
        splits = tf.cast(codes.row_splits, tf.int32)
        lengths = splits[1:] - splits[:-1]
        fits = (lengths > 1) & (lengths <= _COLUMNS)
        first = tf.range(tf.size(words)) * _COLUMNS
        tags = tf.ragged.range(first, first + tf.where(fits, lengths, 1)).values
        word, column = _untagged(tags)
        codes = tf.gather(codes.char_values, tf.gather(splits, word) + column)
        characters = self._table.lookup(tf.cast(tf.bitwise.invert(codes), tf.int64))
        openers = tf.gather(tf.where(fits, self._spacer, self._none), word)
        return tf.where(column == 0, openers, characters), tags

    def _merge_once(
        self,
        count: tf.Tensor,
        pieces: tf.Tensor,
        tags: tf.Tensor,
        finished_pieces: tf.TensorArray,
        finished_words: tf.TensorArray,
    ) -> tuple:
        word, column = _untagged(tags)
        # No piece has a ▁ inside, so no pair that spans two words is in the table.
        left = tf.cast(pieces, tf.int64)
        merged = self._table.lookup(tf.bitwise.left_shift(left, 32) + tf.roll(left, -1, 0))
        keys = merged * _COLUMNS + column
        best = tf.gather(tf.math.unsorted_segment_min(keys, word, count), word)
        goes_on = best < self._none * _COLUMNS
        merges = goes_on & (keys == best)
        stay = tf.where(goes_on & ~previous(merges, False))[:, 0]
        leave = tf.where(~goes_on)[:, 0]
        return (
            tf.gather(tf.where(merges, merged, pieces), stay),
            tf.gather(tags, stay),
            finished_pieces.write(finished_pieces.size(), tf.gather(pieces, leave)),
            finished_words.write(finished_words.size(), tf.gather(word, leave)),
        )


def _untagged(tags: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.bitwise.right_shift(tags, _COLUMN_BITS), tf.bitwise.bitwise_and(tags, _COLUMNS - 1)


def _is_plain(piece: str, reference: SentencePieceProcessor) -> bool:
    """Whether this is a character that normalization leaves alone, whatever stands before it."""
    return (
        len(piece) == 1
        and piece < "\ufffd"
        and piece != SPACER
        and unicodedata.category(piece)[0] not in "CM"
        and ord(piece) not in _HANGUL_VOWELS_AND_TAILS
        and reference.normalize(piece) == SPACER + piece
    )
