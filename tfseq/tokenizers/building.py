"""Builds the vocabularies and models that a config names, from its training data."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfseq import corpus
from tfseq.config import Config, ConfigLike, TokenizerConfig, parse_config
from tfseq.config.tokenizers import SentencePieceConfig
from tfseq.errors import ConfigError, DataError, VocabularyError
from tfseq.support.log import logger
from tfseq.support.progress import progress
from tfseq.support.writing import write_atomically
from tfseq.tokenizers import whitespace, wordpiece
from tfseq.tokenizers.opennmt import tokenizer as opennmt
from tfseq.tokenizers.sentencepiece import learning as sentencepiece_training
from tfseq.tokenizers.sentencepiece import model as sentencepiece_model
from tfseq.tokenizers.sentencepiece.tokenizer import SentencePieceTokenizer
from tfseq.tokenizers.vocabulary import ASCII_SPACES

_SUBWORDS, _WORDS = 16_000, 50_000

# The features that share a file, with their settings.
_Users = dict[str, Any]
_Counts = collections.Counter[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """`tfseq vocab --help` explains each."""

    size: int | None = None
    min_frequency: int = 1
    model_type: Literal["unigram", "bpe"] | None = None
    merges: int | None = None
    pretokenized: bool = False
    byte_fallback: bool = False
    character_coverage: float = 1.0
    sample_characters: int = 50_000_000

    def __post_init__(self) -> None:
        if self.merges and (self.size or self.model_type == "unigram"):
            raise ConfigError("--merges sets the size of a BPE model. Remove --size and unigram.")


def build_vocabularies(config: ConfigLike, *, overwrite: bool = False, **options: Any) -> list[str]:
    """Builds the files that are missing, or with `overwrite` all, and returns their paths.

    Features that share a file share its counts. `options` are the fields of `Options`.
    """
    builder = _Builder(parse_config(config), Options(**options))
    files = _files(builder.config)
    wanted = files if overwrite else {path: files[path] for path in missing_files(builder.config)}
    _check_kept(files, wanted)
    for path, (kind, users) in wanted.items():
        logger.info("Building %s from %s", path, " and ".join(users))
        builder.built[path] = getattr(builder, kind)(users)
    # Nothing is written until all are built, so a failure leaves the old files in agreement.
    for path, content in builder.built.items():
        write_atomically(path, content)
    return list(wanted)


def missing_files(config: Config) -> list[str]:
    return [path for path in _files(config) if not tf.io.gfile.exists(path)]


def _files(config: Config) -> dict[str, tuple[str, _Users]]:
    """Each file's kind and users. A model comes before the lists that restrict it."""
    files: dict[str, tuple[str, _Users]] = {}
    for name, feature in config.features.items():
        for path, kind in _files_of(feature.tokenizer) if feature.tokenizer else ():
            known_kind, users = files.setdefault(path, (kind, {}))
            if kind != known_kind:
                raise ConfigError(
                    f"features.{name} needs {path} in another format than features."
                    f"{next(iter(users))} does. Give each its own file."
                )
            users[name] = feature.tokenizer
    if not files:
        raise ConfigError("No feature has a tokenizer, so there is nothing to build.")
    return dict(sorted(files.items(), key=lambda file: file[1][0] != "model"))


def _files_of(settings: TokenizerConfig) -> Iterator[tuple[str, str]]:
    if isinstance(settings, SentencePieceConfig):
        yield settings.model, "model"
    if settings.vocabulary:
        kinds = {"sentencepiece": "restriction", "wordpiece": "wordpieces"}
        yield settings.vocabulary, kinds.get(settings.type, "words")


def _check_kept(files: dict[str, tuple[str, _Users]], wanted: dict[str, Any]) -> None:
    if not wanted:
        raise VocabularyError(
            f"Already there: {', '.join(files)}. Delete those to build anew, or pass "
            "--overwrite to replace them all. A model trained with the old ids will not work."
        )
    for path, (kind, users) in files.items():
        if path in wanted:
            continue
        if kind == "restriction" and any(each.model in wanted for each in users.values()):
            raise VocabularyError(
                f"{path} exists, but the model that it restricts does not. Pass --overwrite to "
                "build both."
            )
        logger.info("Keeping %s, which exists", path)


@dataclasses.dataclass
class _Builder:
    """Has a method for each kind of file, which returns the file's content."""

    config: Config
    options: Options
    built: dict[str, bytes] = dataclasses.field(default_factory=dict)

    def model(self, users: _Users) -> bytes:
        options = self.options
        lines = sentencepiece_training.sample(self._texts(list(users)), options.sample_characters)
        if not lines:
            raise _no_text(users)
        settings = {
            "model_type": options.model_type or ("bpe" if options.merges else "unigram"),
            "byte_fallback": options.byte_fallback,
            "character_coverage": options.character_coverage,
            **(sentencepiece_training.PRETOKENIZED if options.pretokenized else {}),
        }
        size = options.size or _SUBWORDS
        if options.merges:
            size = sentencepiece_training.smallest_size(lines, **settings) + options.merges
        logger.info("Learning %s pieces from %s lines", settings["model_type"], f"{len(lines):,}")
        model = sentencepiece_training.train(lines, size, **settings)
        self._report(sentencepiece_training.size_of(model), size)
        return model

    def restriction(self, users: _Users) -> bytes:
        def splitter(settings: SentencePieceConfig) -> Callable[[tf.Tensor], tf.RaggedTensor]:
            if settings.model not in self.built:
                return SentencePieceTokenizer(
                    sentencepiece_model.read_model(settings.model)
                ).tokenize
            model = sentencepiece_model.Model.FromString(self.built[settings.model])
            return SentencePieceTokenizer(model).tokenize

        counts = self._count(users, splitter)
        pieces = [each for each in self._frequent(counts) if set(each).isdisjoint(ASCII_SPACES)]
        logger.info("Listed %s pieces", f"{len(pieces):,}")
        return _as_lines([f"{piece} {counts[piece]}" for piece in pieces])

    def wordpieces(self, users: _Users) -> bytes:
        counts = self._count(users, lambda each: functools.partial(wordpiece.split, config=each))
        size = self.options.size or _SUBWORDS
        words = {word: counts[word] for word in self._frequent(counts)}
        tokens = sentencepiece_training.wordpieces(
            words, size, self.options.character_coverage, wordpiece.SPECIALS
        )
        self._report(len(tokens), size)
        return _as_lines(tokens)

    def words(self, users: _Users) -> bytes:
        specials = whitespace.SPECIALS
        size = self.options.size or _WORDS
        if size <= len(specials):
            raise ConfigError(f"size is {size}, which {', '.join(specials)} use up. Raise --size.")
        counts = self._count(users, _word_splitter)
        reserved = {*specials, whitespace.UNKNOWN}
        tokens = [*specials, *(each for each in self._frequent(counts) if each not in reserved)]
        del tokens[size:]
        self._report(len(tokens), size)
        share = sum(counts[token] for token in tokens) / counts.total()
        logger.info(
            "They cover %.2f%% of the text; other tokens get id %d", 100 * share, len(tokens)
        )
        return _as_lines(tokens)

    def _texts(self, features: Sequence[str]) -> Iterator[list[str]]:
        with progress(f"Reading {' and '.join(features)}", unit="texts") as advance:
            for chunk in corpus.read_texts(self.config, "train", features):
                yield chunk
                advance(len(chunk))

    def _count(self, users: _Users, splitter: Callable[[Any], Any]) -> _Counts:
        counts = _Counts()
        for settings in dict.fromkeys(users.values()):
            split = tf.function(
                splitter(settings), [tf.TensorSpec([None], tf.string)], autograph=False
            )
            for chunk in self._texts([name for name in users if users[name] == settings]):
                tokens, _, times = tf.unique_with_counts(
                    split(tf.constant(chunk, tf.string)).values
                )
                names = map(bytes.decode, tokens.numpy())
                counts.update(dict(zip(names, times.numpy().tolist(), strict=True)))
        if not counts:
            raise _no_text(users)
        return counts

    def _frequent(self, counts: _Counts) -> list[str]:
        """Most frequent first. Ties go by code point, so the order of lines does not matter."""
        least = self.options.min_frequency
        tokens = [token for token, count in counts.items() if count >= least]
        if not tokens:
            raise ConfigError(
                f"min_frequency is {least}, but the most frequent token occurs "
                f"{max(counts.values())} times. Lower --min_frequency."
            )
        return sorted(tokens, key=lambda token: (-counts[token], token))

    def _report(self, found: int, size: int) -> None:
        asked = self.options.size or self.options.merges
        if asked and found < size:
            logger.warning("The text holds only %s of the %s tokens", f"{found:,}", f"{size:,}")
        else:
            logger.info("Found %s tokens", f"{found:,}")


def _word_splitter(settings: Any) -> Callable[[tf.Tensor], tf.RaggedTensor]:
    if settings.type == "opennmt":
        return functools.partial(opennmt.split, config=settings)
    return whitespace.split


def _no_text(users: _Users) -> DataError:
    return DataError(f"data.train holds no text for {' and '.join(users)}. Check its files.")


def _as_lines(tokens: list[str]) -> bytes:
    return "".join(f"{token}\n" for token in tokens).encode()
