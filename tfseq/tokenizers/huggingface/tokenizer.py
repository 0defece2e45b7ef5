"""A pretrained model's tokenizer, as Hugging Face's `tokenizers` would run it."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from tfseq.support.graphs import may_call_python
from tfseq.support.ragged import joined, row_numbers, where
from tfseq.support.randomness import hashes
from tfseq.tokenizers.base import Offsets, Tokenizer, fingerprint
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.decoders import read_decoder
from tfseq.tokenizers.huggingface.engine import Engine
from tfseq.tokenizers.huggingface.library import Library
from tfseq.tokenizers.huggingface.parts import Spec
from tfseq.tokenizers.huggingface.post_processor import PostProcessor
from tfseq.tokenizers.huggingface.sampling import word_sampler
from tfseq.tokenizers.huggingface.text import Lead
from tfseq.tokenizers.huggingface.vocabulary import Vocabulary
from tfseq.tokenizers.sampling.settings import Sampler, Sampling
from tfseq.tokenizers.words import replace_rows

_DECIDING_PARTS = "added_tokens", "normalizer", "pre_tokenizer", "model", "post_processor"
# No post-processor names a padding token, and neither do the configs of BERT and RoBERTa.
_USUAL_PADDING = "<pad>", "[PAD]"
# The files of GPT-2 and its kin leave it to their class in transformers to name this BOS and EOS.
_END_OF_TEXT = "<|endoftext|>"


class HuggingFaceTokenizer(Tokenizer):
    """`roles` has the ids that are set for "bos", "eos" and "pad"."""

    def __init__(self, spec: Spec, vocabulary: Vocabulary, roles: Mapping[str, int]) -> None:
        super().__init__()
        self._post_processor = PostProcessor(spec.get("post_processor"), vocabulary.tokens)
        self._decoders = read_decoder(spec.get("decoder"))
        self._engine = Engine(spec, vocabulary)
        self._tokens = tf.constant(vocabulary.tokens)
        self._vocabulary, self._added = vocabulary, tuple(vocabulary.added)

        specials = {token.content: token.id for token in vocabulary.added if token.special}
        usual_padding = next((specials[each] for each in _USUAL_PADDING if each in specials), None)
        self.vocab_size, self.unk_id = len(vocabulary.tokens), vocabulary.unk_id
        self.bos_id = roles.get("bos", self._post_processor.bos_id)
        self.eos_id = roles.get("eos", self._post_processor.eos_id)
        self._own_pad_id = roles.get("pad", usual_padding)
        self.special_tokens = specials
        self._library = functools.cache(lambda: Library.load(spec, list(specials)))
        self.pair_layout = self._post_processor.pair_layout
        self.frames_inputs = None not in (self._post_processor.bos_id, self._post_processor.eos_id)
        self.fingerprint = fingerprint(
            [spec.get(part) for part in _DECIDING_PARTS], self.bos_id, self.eos_id, self._own_pad_id
        )
        # No text's ids depend on it, so it is no part of the fingerprint.
        if self.bos_id is None and self.eos_id is None:
            self.bos_id = self.eos_id = specials.get(_END_OF_TEXT)

    def to_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        if library := may_call_python.get() and self._library():
            return library.encode(texts, self._ids_in_graph)
        return self._ids_in_graph(texts)

    def _ids_in_graph(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._engine.ids(texts, tf.fill(tf.shape(texts), int(Lead.NOTHING)))

    def to_ids_with_offsets(self, texts: tf.Tensor) -> Offsets:
        leads = tf.fill(tf.shape(texts), int(Lead.NOTHING))
        return self._post_processor.trim(*self._engine.offsets(texts, leads))

    def to_ids_between(self, texts: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> Offsets:
        # A token that is found in normalized text does not make the normalizer start anew.
        leads = tf.where(self._has(before, "normalized"), int(Lead.TEXT), int(Lead.TOKEN))
        leads = tf.where(before < 0, int(Lead.NOTHING), leads)
        spaces = "".join(map(chr, charsets.named("whitespace").nonzero()[0]))
        run = f"[{charsets.escaped(spaces)}]+"
        if any(token.lstrip for token in self._added):
            texts = _without(rf"{run}\z", texts, self._has(after, "lstrip"))
        if not any(token.rstrip for token in self._added):
            return self._engine.offsets(texts, leads)
        rest = _without(rf"\A{run}", texts, self._has(before, "rstrip"))
        ids, starts, ends = self._engine.offsets(rest, leads)
        taken = tf.subtract(*(tf.strings.length(each, unit="UTF8_CHAR") for each in (texts, rest)))
        shift = tf.gather(taken, row_numbers(ids))
        return ids, ids.with_values(starts.values + shift), ids.with_values(ends.values + shift)

    def to_pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return tf.gather(self._tokens, self.to_ids(texts))

    def from_ids(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self.from_pieces(tf.gather(self._tokens, ids))

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        for decoder in self._decoders:
            pieces = decoder(pieces)
        return joined(pieces)

    def sampler(self, settings: Sampling) -> Sampler:
        sample = word_sampler(self._engine.model, self._vocabulary, settings)

        def sampler(
            texts: tf.Tensor | None, ids: tf.RaggedTensor, seeds: tf.Tensor
        ) -> tf.RaggedTensor:
            # The ids alone do not tell where the pre-tokenizer has cut.
            spelled = self.from_ids(ids) if texts is None else texts
            leads = tf.fill(tf.shape(spelled), int(Lead.NOTHING))
            again, opens = self._engine.tokens(spelled, leads, "ids", "opens")
            if texts is None:
                # Where a part has other ids when it stands alone, each token is sampled by itself.
                is_same = hashes(again) == hashes(ids)
                opens = replace_rows(
                    tf.ones_like(ids, tf.bool), is_same, tf.gather(opens, where(is_same))
                )
            return sample(ids, opens.values, seeds)

        return sampler

    def _has(self, ids: tf.Tensor, flag: str) -> tf.Tensor:
        """Whether each id is that of an added token with this flag."""
        flagged = [token.id for token in self._added if getattr(token, flag)]
        return tf.reduce_any(ids[:, None] == tf.constant(flagged, tf.int32), axis=1)


def _without(pattern: str, texts: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    stripped = tf.strings.regex_replace(tf.where(where, texts, ""), pattern, "", False)
    return tf.where(where, stripped, texts)
