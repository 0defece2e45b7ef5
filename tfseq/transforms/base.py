"""The protocol of a transform, and what it is given."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfseq.errors import PluginError, suggest
from tfseq.support.plugins import Plugin
from tfseq.support.ragged import Field
from tfseq.tokenizers import Tokenizer
from tfseq.transforms.random import Random

KEEP = "keep"


class MissingColumnError(PluginError):
    """A transform reads what the examples do not hold."""


class Columns(Mapping[str, Field]):
    """The examples that your transform is given, as a read-only dict of columns.

    A column is a tensor or a ragged tensor, with one entry or row for each example.

    Attributes:
      tokenizers: The tokenizer of each text feature among the columns.
      held: The names of the columns that a corpus gives for the features, except `weight`.
      constants: The names of the columns that hold a corpus's `constants`.
      anchored: The texts that must keep their number of characters.
      read: The columns that the transform has read so far.
    """

    def __init__(
        self,
        owner: Plugin,
        names: Collection[str],
        fetch: Callable[[str], Field],
        tokenizers: Mapping[str, Tokenizer],
        features: Mapping[str, str],
        anchored: Collection[str],
        constants: Collection[str] = (),
    ) -> None:
        self._owner, self._names, self._fetch = owner, names, fetch
        self.tokenizers = {name: each for name, each in tokenizers.items() if name in names}
        self._types = {name: type_ for name, type_ in features.items() if name in names}
        self.held = [name for name in self._types if name != "weight"]
        self.constants = [name for name in constants if name in names]
        self.read: dict[str, Field] = {}
        self.anchored, self.fault = anchored, owner.fault

    def texts(self, named: Sequence[str] | None = None, least: int = 1) -> list[str]:
        """Returns the names of the text columns or, if there are none, those of ready-made ids.

        Args:
          named: Names to check and return instead.
          least: It is an error if there are fewer names than this.
        """
        texts, ids = ([n for n in self._types if self._types[n] == t] for t in ("text", "ids"))
        for name in named or ():
            if name not in (*texts, *ids):
                raise self.fault(f"names {name!r}, which is no text. {suggest(name, texts + ids)}")
        found = list(dict.fromkeys(named or texts or ids))
        if len(found) < least:
            raise self.fault(
                f"needs {least} texts, but found only {', '.join(found)}. Name them as its "
                "`features`, or remove it."
            )
        return found

    def __getitem__(self, name: str) -> Field:
        if name not in self._names:
            fault = self._owner.fault(
                f"reads the column {name!r}, which these examples lack. "
                f"{suggest(str(name), self._names)}"
            )
            raise MissingColumnError(str(fault))
        if name not in self.read:
            self.read[name] = self._fetch(name)
        return self.read[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._names else default

    def __or__(self, changes: Mapping[str, Field]) -> dict[str, Field]:
        return {**self, **changes}

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Transform(Protocol):
    """A function or a class of your own that filters or changes examples.

    It works on a whole pool of examples at once, in TensorFlow ops, and returns the columns that
    it changes or adds.

    Further parameters are its options in the config. A boolean `keep` in the result drops the
    examples for which it is false. Each example's result must depend on that example alone.
    """

    def __call__(
        self, examples: Columns, random: Random, /
    ) -> Mapping[str, tf.Tensor | tf.RaggedTensor]: ...
