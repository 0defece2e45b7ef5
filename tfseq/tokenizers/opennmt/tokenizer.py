"""The OpenNMT Tokenizer's aggressive and conservative modes, inside the graph."""

from collections.abc import Callable

import tensorflow as tf

from tfseq.support.ragged import joined, row_numbers
from tfseq.tokenizers.characters import look_up, previous, unicode_tables
from tfseq.tokenizers.codes.segmenting import Dialect, MarkedWords
from tfseq.tokenizers.codes.tokenizer import Bpe, CodesTokenizer, Cut, matches
from tfseq.tokenizers.markers import JOINER
from tfseq.tokenizers.opennmt.rules import CLOSE, ESCAPES, OPEN, Category, RuleOptions, split_each
from tfseq.tokenizers.word_lists import ListedTokens
from tfseq.tokenizers.words import by_word, replace_rows, singly

# A shortcut for the commonest words: Latin or Cyrillic letters alone are one token in every mode.
_ONE_TOKEN = "[A-Za-zÀ-ÖØ-öø-ž]+|[\u0400-\u0481]+"


class OpenNMTTokenizer(CodesTokenizer):
    def __init__(self, words: ListedTokens, config: RuleOptions, bpe: Bpe | None) -> None:
        rules = config.model_dump(
            include={"type", *RuleOptions.model_fields}, exclude_defaults=True
        )
        super().__init__(words, rules, bpe)
        self._config = config

    def _split(self, texts: tf.Tensor, cut: Cut) -> tf.RaggedTensor:
        return split(texts, self._config, cut)

    def _are_joined(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return matches(left, f".*{JOINER}") | matches(right, f"{JOINER}.*")

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        tokens = pieces.values
        joins_left = tf.strings.regex_full_match(tokens, f"(?s){JOINER}.*")
        joins_right = tf.strings.regex_full_match(tokens, f"(?s).*{JOINER}")
        tokens = tf.strings.regex_replace(tokens, f"^{JOINER}|{JOINER}$", "")
        plain = tokens
        for space, escape in ESCAPES.items():
            plain = tf.strings.regex_replace(plain, escape, space)
        tokens = tf.where(
            tf.strings.regex_full_match(tokens, f".*{OPEN}.+{CLOSE}.*"), tokens, plain
        )
        line = row_numbers(pieces)
        touches = joins_left | previous(joins_right, False) | (line != previous(line, -1))
        spaced = tf.strings.join([tf.where(touches, "", " "), tokens])
        return joined(pieces.with_values(spaced))


def split(
    texts: tf.Tensor,
    config: RuleOptions,
    then: Callable[[tf.RaggedTensor], tf.RaggedTensor] = lambda tokens: tokens,
) -> tf.RaggedTensor:
    """The tokens of each text, or what `then` makes of them; it sees each distinct word once."""

    def split_units(units: tf.Tensor) -> tf.RaggedTensor:
        needs_rules = ~tf.strings.regex_full_match(units, _ONE_TOKEN)
        # The reference stops reading at a NUL.
        others = tf.strings.regex_replace(tf.boolean_mask(units, needs_rules), r"\x00\C*", "")
        return then(replace_rows(singly(units), needs_rules, split_each(others, config)))

    # A space carries the mark after it, and ends neither a placeholder nor what a NUL hides.
    return by_word(split_units, texts, bound=rf"(?s)[{_marks()}].*|\C*[{OPEN}\x00]\C*")


def dialect(config: RuleOptions) -> Dialect:
    """How it applies BPE codes. It cuts no placeholder, and parts no letter from its marks."""

    def words_of(tokens: tf.Tensor) -> MarkedWords:
        leads, trails = matches(tokens, f"{JOINER}.+"), matches(tokens, f".+{JOINER}")
        return MarkedWords(
            tf.strings.regex_replace(tokens, f"^{JOINER}|{JOINER}$", ""), leads, trails
        )

    def continues_letter(codes: tf.RaggedTensor) -> tf.Tensor:
        is_mark = look_up(unicode_tables("opennmt")["kinds"], codes.values) == Category.MARK
        column = tf.ragged.range(codes.row_lengths()).values
        # An escaped space is its sign and four digits.
        escapes = [(tf.roll(codes.values, x, 0) == ord("％")) & (column >= x) for x in range(1, 5)]
        return is_mark & (column > 0) | tf.reduce_any(escapes, 0)

    marker = JOINER if config.joiner_annotate else ""
    return Dialect(
        marker,
        merges_by_text=True,
        continues_letter=continues_letter,
        continuing=f"[％{_marks()}]",
        words_of=words_of,
        whole=f".*{OPEN}.*{CLOSE}.*",
    )


def _marks() -> str:
    """The ranges of marks, for a regular expression. RE2's own are of another Unicode version."""
    kinds = unicode_tables("opennmt")["kinds"]
    ranges = zip(kinds["starts"], kinds["starts"][1:], kinds["values"], strict=False)
    return "".join(
        f"{chr(start)}-{chr(end - 1)}" for start, end, kind in ranges if kind == Category.MARK
    )
