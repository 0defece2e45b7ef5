"""BPE for all of a pool's words at once, in half the general kernel's time."""

import unicodedata

import tensorflow as tf
from sentencepiece import SentencePieceProcessor

from tfseq.tokenizers.markers import SPACER
from tfseq.tokenizers.merging import COLUMNS, merge_words, pair_keys, untagged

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
        # No piece has a ▁ inside, so no pair that spans two words is in the table.
        merged = merge_words(
            *self._spelled(words),
            tf.size(words),
            lambda pieces, _: self._table.lookup(pair_keys(pieces)),
            self._none,
        )
        return merged.with_values(tf.gather(self._ids, merged.values))

    def _spelled(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each word's ▁ and characters, and their tags: the word's number, then the column."""
        # The space keeps a place for the ▁.
        codes = tf.raw_ops.UnicodeDecode(input=" " + words, input_encoding="UTF-8")
        splits = tf.cast(codes.row_splits, tf.int32)
        lengths = splits[1:] - splits[:-1]
        fits = (lengths > 1) & (lengths <= COLUMNS)
        first = tf.range(tf.size(words)) * COLUMNS
        tags = tf.ragged.range(first, first + tf.where(fits, lengths, 1)).values
        word, column = untagged(tags)
        codes = tf.gather(codes.char_values, tf.gather(splits, word) + column)
        characters = self._table.lookup(tf.cast(tf.bitwise.invert(codes), tf.int64))
        openers = tf.gather(tf.where(fits, self._spacer, self._none), word)
        return tf.where(column == 0, openers, characters), tags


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
