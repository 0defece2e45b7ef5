"""TensorFlow Text's general SentencePiece kernel, made linear in time.

It takes quadratic time to merge a run of unknown characters into one piece. So it gets a model
that spells them in bytes instead, with ids past the vocabulary, and the merging is done here.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_text

from tfseq.support.ragged import joined, row_numbers
from tfseq.tokenizers.base import Offsets, fingerprint
from tfseq.tokenizers.characters import previous, running_count
from tfseq.tokenizers.sentencepiece import model as models


class Kernel(tf.Module):
    def __init__(self, model: models.Model, unk_id: int | None, fingerprint: str) -> None:
        super().__init__()
        self._unk_id = unk_id
        self._vocab_size = len(model.pieces)
        pieces = [each.piece.encode() for each in model.pieces]
        self.pieces = tf.constant([*pieces, *(bytes([byte]) for byte in range(256))])
        rules, trainer = model.normalizer_spec, model.trainer_spec
        self._keeps_indents = rules.add_dummy_prefix and not (
            rules.remove_extra_whitespaces or trainer.treat_whitespace_as_suffix
        )
        self._opening = rf"\A\C{{{len(trainer.unk_surface.encode())}}} ?"
        # `tf.saved_model.load` would give all kernels of the same name one and the same model.
        self._ops = tensorflow_text.SentencepieceTokenizer(
            models.with_byte_fallback(model), name=f"sentencepiece_{fingerprint[:16]}"
        )

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._merge(self._ops.tokenize(texts))[0]

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """An unknown piece keeps its text."""
        spelled = self._ops.tokenize(texts)
        ids, splits = self._merge(spelled)
        parts = tf.gather(self.pieces, spelled.values)
        parts = tf.RaggedTensor.from_row_splits(parts, splits, validate=False)
        return ids.with_values(joined(parts))

    def encode_with_byte_offsets(self, texts: tf.Tensor) -> Offsets:
        spelled, starts, ends = self._ops.tokenize_with_offsets(texts)
        ids, splits = self._merge(spelled)
        starts, ends = tf.gather(starts.values, splits[:-1]), tf.gather(ends.values, splits[1:] - 1)
        return ids, ids.with_values(starts), ids.with_values(ends)

    def decode(self, ids_or_pieces: tf.RaggedTensor) -> tf.Tensor:
        if not self._keeps_indents:
            return self._ops.detokenize(ids_or_pieces)
        # The kernel drops every lone ▁ before the first text, so the unknown piece goes first.
        unknown = self.pieces[self._unk_id] if ids_or_pieces.dtype == tf.string else self._unk_id
        rows = ids_or_pieces.with_row_splits_dtype(tf.int64)
        first = tf.cast(tf.fill([rows.nrows(), 1], unknown), rows.dtype)
        texts = self._ops.detokenize(tf.concat([first, rows], 1))
        return tf.strings.regex_replace(texts, self._opening, "", replace_global=False)

    def _merge(self, spelled: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """The true ids, and the splits that cut the flat spelled ids into one run for each."""
        is_unknown, row = spelled.values >= self._vocab_size, row_numbers(spelled)
        opens = ~(is_unknown & previous(is_unknown, False) & (row == previous(row, -1)))
        splits = tf.where(tf.concat([opens, [True]], 0))[:, 0]
        values = tf.gather(tf.where(is_unknown, self._unk_id, spelled.values), splits[:-1])
        row_splits = tf.gather(running_count(opens), spelled.row_splits)
        return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False), splits


def bare_kernel(
    kind: str, pieces: Sequence[str], scores: Sequence[float], **options: Any
) -> tensorflow_text.SentencepieceTokenizer:
    """A kernel for just these pieces, which normalizes nothing. `kind` is BPE or UNIGRAM."""
    model = models.Model()
    model.trainer_spec.model_type = getattr(model.trainer_spec, kind)
    rules = model.normalizer_spec
    rules.add_dummy_prefix = rules.remove_extra_whitespaces = rules.escape_whitespaces = False
    rules.precompiled_charsmap = models.NO_RULES
    for piece, score in zip(pieces, scores, strict=True):
        model.pieces.add(piece=piece, score=score)
    model.pieces.add(piece="\x01", type=models.Model.SentencePiece.UNKNOWN)
    content = model.SerializeToString()
    # `tf.saved_model.load` would give all kernels of the same name one and the same model.
    name = f"{kind.lower()}_{fingerprint(content)[:16]}"
    return tensorflow_text.SentencepieceTokenizer(content, name=name, **options)
