"""Runs a tokenizer.json's parts in the reference's order, once for each distinct word."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.base import Offsets
from tfseq.tokenizers.characters import as_strings
from tfseq.tokenizers.huggingface.added import TokenFinder
from tfseq.tokenizers.huggingface.bpe import BytePairModel
from tfseq.tokenizers.huggingface.normalizers import read_normalizer
from tfseq.tokenizers.huggingface.parts import Spec, Unsupported
from tfseq.tokenizers.huggingface.pre_tokenizers import ByteSpelling, TextStep, read_pre_tokenizer
from tfseq.tokenizers.huggingface.text import Found, Lead, Text
from tfseq.tokenizers.huggingface.unigram import UnigramModel
from tfseq.tokenizers.huggingface.vocabulary import AddedToken, Vocabulary
from tfseq.tokenizers.huggingface.wordpiece import WordPieceModel
from tfseq.tokenizers.huggingface.words import Seam, WordCutter, as_text
from tfseq.tokenizers.parts import in_parts
from tfseq.tokenizers.words import regroup

_PART_BYTES = 2**21
# Sentences share more of their words than documents of code do, so more are taken together.
_LONG_TEXT, _GAIN_OF_SHORT_TEXTS = 2**10, 8


class Engine(tf.Module):
    def __init__(self, spec: Spec, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._normalizer = read_normalizer(spec.get("normalizer"))
        self._pre_tokenizer = read_pre_tokenizer(spec.get("pre_tokenizer"))
        added = vocabulary.added
        self._raw_finder = _finder([each for each in added if not each.normalized], [])
        self._finder = _finder([each for each in added if each.normalized], self._normalizer)
        # No text may yield a special token, so the model does not get them.
        hidden = {each.content for each in added if each.special} - {vocabulary.unknown}
        self.model = _read_model(spec["model"], hidden, self._pre_tokenizer)

        seam = Seam()
        in_order = self._raw_finder, *self._normalizer, self._finder, *self._pre_tokenizer
        for part in filter(None, (*in_order, self.model)):
            if not seam.is_cut:
                part.narrow(seam)
        self._cutter = WordCutter(seam)
        # Traced once, however many pipelines and features use the tokenizer.
        self._tokenize_words = tf.function(
            self._tokens_of_words, [tf.TensorSpec([None], tf.string)], autograph=False
        )

    def ids(self, lines: tf.Tensor, leads: tf.Tensor) -> tf.RaggedTensor:
        """A part of the lines at a time, since the work takes some 50 times their memory."""

        def of_part(part: slice, state: tuple) -> tuple:
            (ids,) = self.tokens(lines[part], leads[part], "ids")
            return (ids.values, ids.row_lengths()), state

        loads = tf.cast(tf.strings.length(lines), tf.int64)
        loads = tf.where(loads > _LONG_TEXT, loads, loads // _GAIN_OF_SHORT_TEXTS)
        counts = tf.unique_with_counts(tf.cumsum(loads, exclusive=True) // _PART_BYTES).count
        # Even no lines are one part.
        edges = tf.concat([[0], tf.cumsum(counts)[:-1], [tf.size(lines)]], 0)
        ids, lengths = in_parts(of_part, edges, (tf.int32, tf.int64))
        return tf.RaggedTensor.from_row_lengths(ids, lengths, validate=False)

    def tokens(self, lines: tf.Tensor, leads: tf.Tensor, *fields: str) -> list[tf.RaggedTensor]:
        """These fields of `Found`, with a row for each line."""
        words, of_lines = self._cutter(lines, leads)
        found, splits, _ = self._tokenize_words(words)
        by_word = tf.RaggedTensor.from_row_splits(found.ids, splits, validate=False).with_values
        rows = (tf.gather(by_word(getattr(found, each)), of_lines.values) for each in fields)
        return [regroup(each, of_lines.row_splits) for each in rows]

    def offsets(self, lines: tf.Tensor, leads: tf.Tensor) -> Offsets:
        words, of_lines = self._cutter(lines, leads)
        found, splits, lengths = self._tokenize_words(words)
        # For each word of the lines, where its tokens are among those of the distinct words.
        places = tf.ragged.range(
            *(tf.gather(each, of_lines.values) for each in (splits, splits[1:]))
        )
        reach = tf.cumsum(tf.gather(lengths, of_lines.values), exclusive=True)
        line_start = tf.gather(tf.gather(reach, of_lines.row_starts()), row_numbers(of_lines))
        shift = tf.gather(reach - line_start, row_numbers(places))
        ids, starts, ends = (tf.gather(each, places.values) for each in found[:3])
        by_line = regroup(places, of_lines.row_splits).with_values
        return by_line(ids), by_line(starts + shift), by_line(ends + shift)

    def _tokens_of_words(self, words: tf.Tensor) -> tuple[Found, tf.Tensor, tf.Tensor]:
        """The tokens, the splits that group them by word, and each word's length."""

        def of_normalized(text: Text) -> Found:
            return self.model(_through(self._pre_tokenizer, text))

        def of_raw(text: Text) -> Found:
            return _around(self._finder, _through(self._normalizer, text), of_normalized)

        text, lengths = as_text(words)
        found = _around(self._raw_finder, text, of_raw)
        counts = tf.math.unsorted_segment_sum(tf.ones_like(found.rows), found.rows, tf.size(words))
        return found, tf.pad(tf.cumsum(tf.cast(counts, tf.int64)), [[1, 0]]), lengths


def _through(steps: Sequence[TextStep], text: Text) -> Text:
    return functools.reduce(lambda text, step: step(text), steps, text)


def _around(finder: TokenFinder | None, text: Text, tokenize: Callable[[Text], Found]) -> Found:
    return finder(text, tokenize) if finder else tokenize(text)


def _finder(tokens: list[AddedToken], normalizer: Sequence[TextStep]) -> TokenFinder | None:
    if all(token.special for token in tokens):
        return None
    leads = tf.fill([len(tokens)], int(Lead.NOTHING))
    text = _through(normalizer, Text.of(tf.constant([each.content for each in tokens]), leads))
    texts = as_strings(tf.RaggedTensor.from_value_rowids(text.codes, text.rows, len(tokens)))
    # Of tokens that normalize alike, the first counts.
    pairs = list(zip(map(bytes.decode, texts.numpy()), tokens, strict=True))
    return TokenFinder(dict(reversed(pairs)))


def _read_model(spec: Spec, hidden: set[str], pre_tokenizer: Sequence[TextStep]) -> Any:
    # Older files do not name the type.
    signs = {"merges": "BPE", "max_input_chars_per_word": "WordPiece", "unk_id": "Unigram"}
    kind = spec.get("type") or next((signs[key] for key in signs if key in spec), "WordLevel")
    if kind == "BPE":
        on_bytes = any(isinstance(step, ByteSpelling) for step in list(pre_tokenizer)[-1:])
        return BytePairModel(spec, hidden, on_bytes)
    if kind not in ("Unigram", "WordPiece"):
        raise Unsupported(f"the model {kind!r} (known: BPE, Unigram, WordPiece)")
    return (UnigramModel if kind == "Unigram" else WordPieceModel)(spec, hidden)
