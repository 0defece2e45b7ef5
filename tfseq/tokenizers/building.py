"""What all kinds share when they build their files from training text."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from tfseq.errors import ConfigError, DataError
from tfseq.support.log import logger
from tfseq.support.progress import progress

DEFAULT_SUBWORDS = 16_000

# The features that share a file, with their tokenizers' settings.
Users = dict[str, Any]
Counts = collections.Counter[str]


class Recipe(NamedTuple):
    """How to make a file's content. `needs` is the path of a file that it is made from."""

    build: Callable[["Workshop", Users], bytes]
    needs: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """`tfseq vocab --help` explains each."""

    size: int | None = None
    min_frequency: int = 1
    model_type: Literal["unigram", "bpe"] | None = None
    merges: int | None = None
    pretokenized: bool = False
    byte_fallback: bool | None = None
    normalization: str | None = None
    symbols: Sequence[str] = ()
    character_coverage: float = 1.0
    sample_characters: int = 50_000_000

    def __post_init__(self) -> None:
        if self.merges and (self.size or self.model_type == "unigram"):
            raise ConfigError("--merges sets the size of a BPE model. Remove --size and unigram.")
        if self.pretokenized and self.normalization not in (None, "identity"):
            raise ConfigError("--pretokenized normalizes nothing. Remove it, or --normalization.")
        for symbol in self.symbols:
            if symbol.split() != [symbol]:
                raise ConfigError(f"--symbols has {symbol!r}. Give each without whitespace.")


@dataclasses.dataclass
class Workshop:
    """`read` gives chunks of some features' training texts. `built` has the files made so far."""

    read: Callable[[Sequence[str]], Iterator[list[str]]]
    options: BuildOptions
    # Gives the tags that the corpora's constants put into some features.
    tags: Callable[[Sequence[str]], list[str]] = lambda _: []
    built: dict[str, bytes] = dataclasses.field(default_factory=dict)

    def texts(self, features: Sequence[str]) -> Iterator[list[str]]:
        with progress(f"Reading {' and '.join(features)}", unit="texts") as advance:
            for chunk in self.read(features):
                yield chunk
                advance(len(chunk))

    def symbols(self, users: Users) -> list[str]:
        """The texts that must each be one token."""
        return list(dict.fromkeys([*self.options.symbols, *self.tags(list(users))]))

    def count(self, users: Users, splitter: Callable[[Any], Any]) -> Counts:
        counts = Counts()
        for settings in dict.fromkeys(users.values()):
            split = tf.function(
                splitter(settings), [tf.TensorSpec([None], tf.string)], autograph=False
            )
            for chunk in self.texts([name for name in users if users[name] == settings]):
                tokens, _, times = tf.unique_with_counts(
                    split(tf.constant(chunk, tf.string)).values
                )
                names = map(bytes.decode, tokens.numpy())
                counts.update(dict(zip(names, times.numpy().tolist(), strict=True)))
        if not counts:
            raise no_text(users)
        return counts

    def frequent(self, counts: Counts) -> list[str]:
        """Most frequent first. Ties go by code point, so the order of lines does not matter."""
        least = self.options.min_frequency
        tokens = [token for token, count in counts.items() if count >= least]
        if not tokens:
            raise ConfigError(
                f"min_frequency is {least}, but the most frequent token occurs "
                f"{max(counts.values())} times. Lower --min_frequency."
            )
        return sorted(tokens, key=lambda token: (-counts[token], token))

    def report(self, found: int, size: int) -> None:
        asked = self.options.size or self.options.merges
        if asked and found < size:
            logger.warning("The text holds only %s of the %s tokens", f"{found:,}", f"{size:,}")
        else:
            logger.info("Found %s tokens", f"{found:,}")


def no_text(users: Users) -> DataError:
    return DataError(f"data.train holds no text for {' and '.join(users)}. Check its files.")


def as_file(tokens: list[str]) -> bytes:
    return "".join(f"{token}\n" for token in tokens).encode()
