"""What the settings of every kind of tokenizer can tell and do."""

import abc
from typing import ClassVar, Self

from tfseq.support.settings import Section
from tfseq.tokenizers.base import Tokenizer
from tfseq.tokenizers.building import Recipe


class TokenizerSettings(Section):
    """The checked `tokenizer` of a feature, as in `config.features["source"].tokenizer`."""

    type: str
    """The kind of tokenizer."""

    # `tfseq check` warns above this share. A subword model should miss next to nothing.
    most_unknown: ClassVar[float] = 0.02
    # Whether its text may be in pieces already.
    reads_pieces: ClassVar[bool] = False
    # Whether a piece may hold whitespace, which a file of pieces then has to escape.
    pieces_hold_spaces: ClassVar[bool] = False
    # The share of lines on which another version of its reference may break a tie otherwise.
    most_ties: ClassVar[float] = 0.0

    @abc.abstractmethod
    def load(self) -> Tokenizer: ...

    def recipes(self) -> dict[str, Recipe]:
        """How `tfseq vocab` builds each file, by the key that names it."""
        return {}

    def files(self) -> dict[str, str]:
        """The paths that it reads, by key. A model's folder keeps a copy of each."""
        return {key: getattr(self, key) for key in self.recipes()}

    def with_local_files(self) -> Self:
        """The same tokenizer, with each of its `files` as the value of its key."""
        return self

    def as_released(self) -> Self:
        """The settings that give the ids which these gave in the release of position format 2."""
        return self

    def check(self) -> None:
        """Raises, when a config loads, for files that no command of tfseq would put right."""

    def cache_key(self) -> str:
        """What a cache must know of the tokenizer beyond its fingerprint."""
        return ""

    def chat_templates(self) -> dict[str, str]:
        """The Jinja templates that come with it, by name. The usual one is "default"."""
        return {}

    def named_tokens(self) -> dict[str, str]:
        """The special tokens that its files name, under keys such as `pad_token`."""
        return {}
