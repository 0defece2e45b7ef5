"""BERT's tokenizer. TensorFlow Text's own differs from it on about one paragraph in six."""

import enum
import functools
import unicodedata
from typing import Literal, NamedTuple

import tensorflow as tf
import tensorflow_text

from tfseq.errors import VocabularyError
from tfseq.support.ragged import row_numbers
from tfseq.support.settings import Path
from tfseq.tokenizers import markers
from tfseq.tokenizers.base import Offsets, Tokenizer, fingerprint
from tfseq.tokenizers.building import DEFAULT_SUBWORDS, Recipe, Users, Workshop, as_file
from tfseq.tokenizers.characters import (
    as_strings,
    look_up,
    previous,
    running_count,
    substitute,
    unicode_tables,
)
from tfseq.tokenizers.sentencepiece import learning
from tfseq.tokenizers.settings import TokenizerSettings
from tfseq.tokenizers.vocabulary import id_of, ids_of, read_tokens
from tfseq.tokenizers.words import by_word, regroup

SPECIALS = PAD, UNKNOWN, CLS, SEP, _ = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
LONGEST_WORD = 100
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)


class Kind(enum.IntEnum):
    LETTER = 0
    SPACE = 1
    # Punctuation and Chinese characters: each is a word.
    ALONE = 2
    CONTROL = 3
    # A letter, but dropped with `lowercase`.
    ACCENT = 4


class _Words(NamedTuple):
    texts: tf.RaggedTensor
    # Flat: each word's length, and the place in its line that each character came from.
    lengths: tf.Tensor
    origins: tf.Tensor


class WordPieceTokenizer(Tokenizer):
    def __init__(self, tokens: list[str], lowercase: bool) -> None:
        super().__init__()
        self.vocab_size = len(tokens)
        self._own_pad_id, self.unk_id, self.bos_id, self.eos_id = (
            id_of(token, tokens) for token in (PAD, UNKNOWN, CLS, SEP)
        )
        self.special_tokens = ids_of(SPECIALS, tokens)
        self.frames_inputs = None not in (self.bos_id, self.eos_id)
        self.fingerprint = fingerprint("wordpiece", lowercase, tokens)
        self._lowercase = lowercase
        self._tokens = tf.constant(tokens)
        self._widths = tf.constant([len(token.removeprefix("##")) for token in tokens])
        self._kernel = tensorflow_text.FastWordpieceTokenizer(
            tokens, max_bytes_per_word=4 * LONGEST_WORD, no_pretokenization=True
        )

    def to_pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return tf.gather(self._tokens, self.to_ids(texts))

    def to_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        def encode_each(units: tf.Tensor) -> tf.RaggedTensor:
            words = _find_words(units, self._lowercase)
            return regroup(self._ids_of_words(words), words.texts.row_splits)

        return by_word(encode_each, texts)

    def to_ids_with_offsets(self, texts: tf.Tensor) -> Offsets:
        words = _find_words(texts, self._lowercase)
        pieces = self._ids_of_words(words)
        # The pieces tile the words' characters, so their widths add up to their places.
        widths = tf.where(
            pieces.values == self.unk_id,
            tf.gather(words.lengths, row_numbers(pieces)),
            tf.gather(self._widths, pieces.values),
        )
        reach = tf.cumsum(widths)
        starts = tf.gather(words.origins, reach - widths)
        ends = tf.gather(words.origins, reach - 1) + 1
        ids = regroup(pieces, words.texts.row_splits)
        return ids, ids.with_values(starts), ids.with_values(ends)

    def _ids_of_words(self, words: _Words) -> tf.RaggedTensor:
        # The kernel's own limit counts bytes. No token is a space, so that gives [UNK].
        texts = tf.where(words.lengths > LONGEST_WORD, " ", words.texts.values)
        return tf.cast(self._kernel.tokenize(texts), tf.int32)

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        return markers.join(pieces, "##")

    def from_ids(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self.from_pieces(tf.gather(self._tokens, ids))


class WordPieceSettings(TokenizerSettings):
    """BERT's tokenizer: splits at spaces and punctuation, and then into subwords."""

    type: Literal["wordpiece"]
    vocabulary: Path
    """A file with a token on each line, such as BERT's `vocab.txt`. `tfseq vocab` builds it if it
    does not exist.
    """
    lowercase: bool = False
    """Lowercase the text and remove its accents, as BERT's uncased models need."""

    def load(self) -> WordPieceTokenizer:
        tokens = read_tokens(self.vocabulary)
        if UNKNOWN not in tokens:
            raise VocabularyError(
                f"{self.vocabulary} has no {UNKNOWN}, which WordPiece needs for unknown words. "
                "Add it as the last line."
            )
        return WordPieceTokenizer(tokens, self.lowercase)

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The normalized words that WordPiece cuts into pieces."""
        return by_word(lambda units: _find_words(units, self.lowercase).texts, texts)

    def recipes(self) -> dict[str, Recipe]:
        return {"vocabulary": Recipe(_build_pieces)}


def _build_pieces(workshop: Workshop, users: Users) -> bytes:
    counts = workshop.count(users, lambda settings: settings.split)
    size = workshop.options.size or DEFAULT_SUBWORDS
    words = {word: counts[word] for word in workshop.frequent(counts)}
    first = [*SPECIALS, *workshop.options.symbols]
    tokens = learning.wordpieces(words, size, workshop.options.character_coverage, first)
    workshop.report(len(tokens), size)
    return as_file(tokens)


def _find_words(texts: tf.Tensor, lowercase: bool) -> _Words:
    lines = tf.strings.unicode_decode(texts, "UTF-8")
    characters, source = lines.values, tf.range(tf.size(lines.values, tf.int64))
    if lowercase:
        folded = substitute(characters, _foldings())
        characters, source = folded.values, row_numbers(folded)
    kind = look_up(unicode_tables("wordpiece")["kinds"], characters)
    kind = tf.where(kind == Kind.ACCENT, int(Kind.CONTROL if lowercase else Kind.LETTER), kind)
    kept = tf.where(kind != Kind.CONTROL)[:, 0]
    characters, source, kind = (tf.gather(each, kept) for each in (characters, source, kind))
    line = tf.gather(row_numbers(lines), source)
    is_letter = kind == Kind.LETTER
    continues = is_letter & previous(is_letter, False) & (line == previous(line, -1))

    kept = tf.where(kind != Kind.SPACE)[:, 0]
    characters, source, line, opens = (
        tf.gather(each, kept) for each in (characters, source, line, ~continues)
    )
    words = tf.RaggedTensor.from_row_starts(characters, tf.where(opens)[:, 0], validate=False)
    splits = tf.gather(running_count(opens), tf.searchsorted(source, lines.row_splits))
    strings = as_strings(words)
    return _Words(
        tf.RaggedTensor.from_row_splits(strings, splits, validate=False),
        tf.cast(words.row_lengths(), tf.int32),
        tf.cast(source - tf.gather(lines.row_splits, line), tf.int32),
    )


@functools.cache
def _foldings() -> dict[str, str]:
    """Characters and their decomposed lower case. Hangul's follow a rule that never changes."""
    hangul = {chr(code): unicodedata.normalize("NFD", chr(code)) for code in _HANGUL_SYLLABLES}
    return unicode_tables("wordpiece")["foldings"] | hangul
