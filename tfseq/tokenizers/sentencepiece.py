"""SentencePiece models."""

import hashlib

import tensorflow as tf
import tensorflow_text
from sentencepiece import SentencePieceProcessor

from tfseq.config.tokenizers import SentencePieceConfig
from tfseq.errors import VocabularyError
from tfseq.tokenizers.base import Tokenizer


class SentencePieceTokenizer(Tokenizer):
    def __init__(self, config: SentencePieceConfig) -> None:
        super().__init__()
        try:
            with tf.io.gfile.GFile(config.model, "rb") as file:
                model = file.read()
            sp = SentencePieceProcessor(model_proto=model)
        except (tf.errors.OpError, RuntimeError) as error:
            raise VocabularyError(f"Cannot read {config.model}. Run `tfseq vocab`.") from error
        self.vocab_size = sp.vocab_size()
        self._own_pad_id, self.bos_id, self.eos_id, self.unk_id = (
            id_ if id_ >= 0 else None
            for id_ in (sp.pad_id(), sp.bos_id(), sp.eos_id(), sp.unk_id())
        )
        self.fingerprint = hashlib.sha256(model).hexdigest()
        self._ids = tensorflow_text.SentencepieceTokenizer(model)
        self._pieces = tensorflow_text.SentencepieceTokenizer(model, out_type=tf.string)

    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._pieces.tokenize(texts)

    def _encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._ids.tokenize(texts)

    def _detokenize(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        return self._pieces.detokenize(pieces)

    def _decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self._ids.detokenize(ids)
