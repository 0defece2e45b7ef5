"""The WordPiece model."""

from collections.abc import Collection

import tensorflow as tf
import tensorflow_text

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.characters import as_strings, previous
from tfseq.tokenizers.huggingface.parts import Spec
from tfseq.tokenizers.huggingface.text import Found, Text
from tfseq.tokenizers.huggingface.words import Seam


class WordPieceModel(tf.Module):
    def __init__(self, spec: Spec, hidden: Collection[str]) -> None:
        super().__init__()
        self._unknown, self._longest = spec["unk_token"], spec["max_input_chars_per_word"]
        prefix = spec["continuing_subword_prefix"]
        vocab = {
            token: id_ for token, id_ in spec["vocab"].items() if token and token not in hidden
        }
        self._ids = tf.constant(list(vocab.values()))
        # A token that opens a word spells its prefix too.
        self._widths = tf.constant([[len(each.removeprefix(prefix)), len(each)] for each in vocab])
        self._kernel = tensorflow_text.FastWordpieceTokenizer(
            list(vocab),
            suffix_indicator=prefix,
            max_bytes_per_word=4 * max(self._longest, len(self._unknown)),
            token_out_type=tf.int64,
            unknown_token=self._unknown,
            no_pretokenization=True,
        )

    def __call__(self, text: Text) -> Found:
        words = text.by_piece(text.codes)
        lengths = tf.cast(words.row_lengths(), tf.int32)
        # The kernel's own limit counts bytes.
        tokens = self._kernel.tokenize(
            tf.where(lengths > self._longest, self._unknown, as_strings(words))
        )
        word = row_numbers(tokens)
        is_first = tf.cast(word != previous(word, -1), tf.int64)
        widths = tf.gather(tf.reshape(self._widths, [-1]), 2 * tokens.values + is_first)
        is_alone = tf.gather(tokens.row_lengths() == 1, word)
        widths = tf.where(is_alone, tf.gather(lengths, word), widths)
        return text.tokens(tf.gather(self._ids, tokens.values), widths)

    def narrow(self, seam: Seam) -> None:
        seam.require(False)
