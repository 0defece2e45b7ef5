"""SentencePiece, by the fastest route that is right for the model."""

import functools
from typing import Any

import tensorflow as tf
from sentencepiece import SentencePieceProcessor

from tfseq.support.graphs import is_for_export
from tfseq.support.ragged import row_counts, row_numbers, where
from tfseq.tokenizers.base import Offsets, Tokenizer, blank_to_empty, fingerprint
from tfseq.tokenizers.characters import previous
from tfseq.tokenizers.huggingface.charsets import escaped
from tfseq.tokenizers.markers import SPACER
from tfseq.tokenizers.sampling.settings import Sampler, Sampling
from tfseq.tokenizers.sentencepiece import model as models
from tfseq.tokenizers.sentencepiece.bpe import Merger
from tfseq.tokenizers.sentencepiece.fast_kernel import fast_unigram
from tfseq.tokenizers.sentencepiece.kernel import Kernel
from tfseq.tokenizers.sentencepiece.sampling import sampler_of
from tfseq.tokenizers.words import by_word, replace_rows

_SPACES = [code for code in range(0x3001) if chr(code).isspace()]
# Also a line that begins with other whitespace, since it may be blank.
_OTHER_THAN_SINGLE_SPACES = rf"[\t-\r\p{{Z}}]\C*|\C* |\C*(?:  |{SPACER})\C*"


class SentencePieceTokenizer(Tokenizer):
    """The route depends on the model alone, so a line's ids never depend on its batch."""

    def __init__(self, model: models.Model) -> None:
        super().__init__()
        self._content = content = model.SerializeToString()
        reference = SentencePieceProcessor(model_proto=content)
        self.vocab_size = reference.vocab_size()
        self._own_pad_id, self.bos_id, self.eos_id, self.unk_id = (
            id_ if id_ >= 0 else None
            for id_ in (
                reference.pad_id(),
                reference.bos_id(),
                reference.eos_id(),
                reference.unk_id(),
            )
        )
        self.special_tokens = {
            each.piece: id_
            for id_, each in enumerate(model.pieces)
            if each.type in (each.CONTROL, each.UNKNOWN)
        }
        self.fingerprint = fingerprint("sentencepiece", content)
        self._kernel = Kernel(model, self.unk_id, self.fingerprint)
        self._goes_by_word = models.keeps_words_apart(model)
        self._keeps_spaces = not model.normalizer_spec.remove_extra_whitespaces
        self._symbols = "|".join(map(escaped, models.user_symbols(model)))
        self._tidies_spaces = models.tidies_spaces(model)
        self._fast_kernel = _fast_kernel(model, reference) if self._goes_by_word else None
        # Traced once, however many pipelines and features use the tokenizer.
        self._traced_ids = tf.function(
            self._ids, [tf.TensorSpec([None], tf.string)], autograph=False
        )

    def to_pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._split(texts, as_pieces=True)

    def to_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._ids(texts) if is_for_export.get() else self._traced_ids(texts)

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        return self._kernel.decode(pieces)

    def from_ids(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self._kernel.decode(ids)

    def sampler(self, settings: Sampling) -> Sampler:
        return sampler_of(models.Model.FromString(self._content), settings)

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._split(texts, as_pieces=False)

    def _split(self, texts: tf.Tensor, as_pieces: bool) -> tf.RaggedTensor:
        split = functools.partial(self._split_each, as_pieces=as_pieces)
        if not self._goes_by_word:
            return split(self._prepared(texts))
        if self._keeps_spaces:
            is_odd = tf.strings.regex_full_match(texts, _OTHER_THAN_SINGLE_SPACES)
            usual = by_word(split, _emptied(texts, is_odd))
            general = self._kernel.tokenize if as_pieces else self._kernel.encode
            return replace_rows(
                usual, is_odd, general(self._prepared(tf.boolean_mask(texts, is_odd)))
            )
        # A literal ▁ is dropped at the end of a line, but not at the end of a word within it.
        bound = None if self._tidies_spaces else rf"\C*{SPACER}"
        return by_word(split, self._prepared(texts), bound)

    def _prepared(self, texts: tf.Tensor) -> tf.Tensor:
        return texts if self._tidies_spaces else blank_to_empty(texts)

    def _split_each(self, texts: tf.Tensor, as_pieces: bool) -> tf.RaggedTensor:
        general = self._kernel.tokenize if as_pieces else self._kernel.encode
        if self._fast_kernel is None:
            return general(texts)
        ids = self._fast_kernel.tokenize(texts).with_row_splits_dtype(tf.int64)
        # A fast kernel has no byte fallback, and does not say what it found unknown.
        again = row_counts(ids, ids.values == self.unk_id) > 0
        if self._symbols:
            again |= tf.strings.regex_full_match(texts, rf"\C*(?:{self._symbols})\C*")
        rows = ids.with_values(tf.gather(self._kernel.pieces, ids.values)) if as_pieces else ids
        return replace_rows(rows, again, general(tf.gather(texts, where(again))))

    def to_ids_with_offsets(self, texts: tf.Tensor) -> Offsets:
        ids = self.to_ids(texts)
        # Only the general kernel has offsets, and where scores tie it may choose other pieces than
        # `encode`. Both spell the same normalized text. So find each id's start and end in that
        # text, then the kernel's piece at each place, whose offsets lead to the original text.
        located, piece_starts, piece_ends = self._located_pieces(self._prepared(texts))
        widths = tf.strings.length(self._kernel.pieces, unit="UTF8_CHAR")
        marks = tf.cumsum(tf.gather(widths, located.values))
        reach = tf.cumsum(tf.gather(widths, ids.values))

        def in_original(places: tf.Tensor, side: str) -> tf.Tensor:
            piece = tf.searchsorted(marks, places, side)
            start, end = tf.gather(piece_starts, piece), tf.gather(piece_ends, piece)
            inside = tf.maximum(end - (tf.gather(marks, piece) - places), start)
            return tf.where(places == tf.gather(previous(marks, 0), piece), start, inside)

        starts, ends = in_original(previous(reach, 0), "right"), in_original(reach, "left")
        # Where one character became several pieces, as ½ does, each of them gets that character.
        is_spacer = tf.gather(self._kernel.pieces == SPACER, ids.values)
        length = tf.gather(tf.strings.length(texts, unit="UTF8_CHAR"), row_numbers(ids))
        ends = tf.where(is_spacer, starts, tf.maximum(ends, tf.minimum(starts + 1, length)))
        return ids, ids.with_values(starts), ids.with_values(ends)

    def _located_pieces(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor, tf.Tensor]:
        """The kernel's ids, with flat offsets in characters, less the spaces before a piece."""
        ids, byte_starts, byte_ends = self._kernel.encode_with_byte_offsets(texts)
        characters, bytes_in = tf.strings.unicode_decode_with_offsets(texts, "UTF-8")
        line_start = tf.cumsum(tf.strings.length(texts), exclusive=True)
        bytes_in = tf.cast(bytes_in.values, tf.int32) + tf.gather(line_start, row_numbers(bytes_in))
        line = row_numbers(ids)
        starts, ends = (
            tf.searchsorted(
                bytes_in, tf.cast(offsets.values, tf.int32) + tf.gather(line_start, line)
            )
            for offsets in (byte_starts, byte_ends)
        )
        is_space = tf.reduce_any(characters.values[:, None] == _SPACES, axis=1)
        visible = tf.cast(tf.where(tf.concat([~is_space, [True]], 0))[:, 0], tf.int32)
        trimmed = tf.minimum(tf.gather(visible, tf.searchsorted(visible, starts)), ends)
        has_spacer = tf.strings.regex_full_match(
            tf.gather(self._kernel.pieces, ids.values), f"{SPACER}.*"
        )
        starts = tf.where(has_spacer, trimmed, starts)
        before = tf.cast(tf.gather(characters.row_splits, line), tf.int32)
        return ids, starts - before, ends - before


def _fast_kernel(model: models.Model, reference: SentencePieceProcessor) -> Any:
    """What tokenizes single words faster than the general kernel, if anything does."""
    if unigram := models.for_fast_kernel(model):
        return fast_unigram(unigram)
    ranked = models.ranked_merges(model)
    return Merger(ranked, reference) if ranked else None


def _emptied(texts: tf.Tensor, flags: tf.Tensor) -> tf.Tensor:
    places = tf.where(flags)
    return tf.tensor_scatter_nd_update(texts, places, tf.fill(tf.shape(places)[:1], ""))
