"""The settings of `type: sentencepiece`, and how its files are built."""

from collections.abc import Callable
from typing import Any, Literal, Self

import pydantic
import tensorflow as tf

from tfseq.support.log import logger
from tfseq.support.settings import Natural, Path
from tfseq.tokenizers.building import DEFAULT_SUBWORDS, Recipe, Users, Workshop, as_file, no_text
from tfseq.tokenizers.sentencepiece import learning
from tfseq.tokenizers.sentencepiece import model as models
from tfseq.tokenizers.sentencepiece.tokenizer import SentencePieceTokenizer
from tfseq.tokenizers.settings import TokenizerSettings
from tfseq.tokenizers.vocabulary import ASCII_SPACES

# By default, bytes get their 256 pieces only if as many are left for parts of words.
_FEWEST_MERGES = 256


class SentencePieceSettings(TokenizerSettings):
    """Splits raw text into subwords with a SentencePiece model, unigram or BPE."""

    type: Literal["sentencepiece"]
    model: Path
    """The `.model` file. `tfseq vocab` builds it if it does not exist."""
    vocabulary: Path | None = None
    """A file with a piece and its count on each line, for when two languages share one model.
    Pieces that it does not list are split further.
    """
    vocabulary_threshold: Natural = 0
    """Also split the pieces whose count in `vocabulary` is below this."""

    pieces_hold_spaces = True
    most_ties = 0.001

    @pydantic.model_validator(mode="after")
    def _threshold_has_a_list(self) -> Self:
        if self.vocabulary_threshold and not self.vocabulary:
            raise ValueError("vocabulary_threshold needs a vocabulary. Add one, or remove it.")
        return self

    def load(self) -> SentencePieceTokenizer:
        model = models.read_model(self.model)
        if self.vocabulary:
            models.restrict(model, self.vocabulary, self.vocabulary_threshold)
        return SentencePieceTokenizer(model)

    def recipes(self) -> dict[str, Recipe]:
        restriction = {"vocabulary": Recipe(_build_restriction, needs=self.model)}
        return {"model": Recipe(_build_model), **(restriction if self.vocabulary else {})}


def _build_model(workshop: Workshop, users: Users) -> bytes:
    options = workshop.options
    lines = learning.sample(workshop.texts(list(users)), options.sample_characters)
    if not lines:
        raise no_text(users)
    settings: dict[str, Any] = {
        "model_type": options.model_type or ("bpe" if options.merges else "unigram"),
        "character_coverage": options.character_coverage,
        "user_defined_symbols": [
            each for each in workshop.symbols(users) if each not in learning.SPECIALS
        ],
        **(
            learning.PRETOKENIZED if options.pretokenized else learning.rules(options.normalization)
        ),
    }
    size = options.size or DEFAULT_SUBWORDS
    settings["byte_fallback"] = options.byte_fallback
    if options.byte_fallback is None:
        needed = learning.smallest_size(lines, **settings | {"byte_fallback": True})
        settings["byte_fallback"] = not options.pretokenized and size >= needed + _FEWEST_MERGES
    # The trainer gives these no piece.
    if not (settings["byte_fallback"] or options.pretokenized or options.normalization):
        settings["user_defined_symbols"] += [
            each for each in "\t\r" if any(each in line for line in lines)
        ]
    if options.merges:
        size = learning.smallest_size(lines, **settings) + options.merges
    logger.info("Learning %s pieces from %s lines", settings["model_type"], f"{len(lines):,}")
    model = learning.train(lines, size, **settings)
    workshop.report(learning.size_of(model), size)
    marked = models.Model.FromString(model)
    if not marked.normalizer_spec.remove_extra_whitespaces:
        marked.trainer_spec.model_prefix = models.BY_WORD
    return marked.SerializeToString()


def _build_restriction(workshop: Workshop, users: Users) -> bytes:
    def splitter(settings: SentencePieceSettings) -> Callable[[tf.Tensor], tf.RaggedTensor]:
        if settings.model not in workshop.built:
            return SentencePieceTokenizer(models.read_model(settings.model)).tokenize
        model = models.Model.FromString(workshop.built[settings.model])
        return SentencePieceTokenizer(model).tokenize

    counts = workshop.count(users, splitter)
    pieces = [each for each in workshop.frequent(counts) if set(each).isdisjoint(ASCII_SPACES)]
    logger.info("Listed %s pieces", f"{len(pieces):,}")
    return as_file([f"{piece} {counts[piece]}" for piece in pieces])
