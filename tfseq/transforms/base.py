"""The protocol of a transform, and what it is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfseq.errors import PluginError, suggest
from tfseq.support.plugins import Plugin
from tfseq.support.ragged import Field, row_numbers
from tfseq.tables.schema import ColumnType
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
        self, owner: Plugin, types: Mapping[str, ColumnType], fetch: Callable[[str], Field]
    ) -> None:
        self._owner, self._all_types, self._fetch, self.fault = owner, types, fetch, owner.fault
        # By the name that a transform knows it under. A feature's ids hide its raw value.
        self._names = {name: name for name in types if ":" not in name}
        self._names |= {each.shown_as: name for name, each in types.items() if each.shown_as}
        shown = {name: types[column] for name, column in self._names.items()}
        self.constants = [name for name, each in shown.items() if each.kind == "constant"]
        self.anchored = [name for name, each in shown.items() if each.is_anchored]
        if any(each.axis for each in types.values()):
            shown = {name: each for name, each in shown.items() if each.dtype != tf.string}
        self.tokenizers = {name: each.tokenizer for name, each in shown.items() if each.tokenizer}
        self._types = {k: x.kind for k, x in shown.items() if x.kind not in (None, "constant")}
        self.held = [name for name in self._types if name != "weight"]
        self.read: dict[str, Field] = {}

    def take_tokens(self, feature: str, places: tf.RaggedTensor) -> dict[str, Field]:
        """Returns a feature's ids and all that goes with its tokens, at these places of each row.

        Use it with `stage: ids` to drop, move or repeat tokens, and return its result. Loss masks,
        tags and word numbers then stay with their tokens.
        """
        if not self.type_of(feature).axis:
            raise self.fault(f"takes tokens of {feature}, which has none here. Set `stage: ids`.")
        shown = {column: name for name, column in self._names.items()}
        own = [shown.get(k, k) for k, each in self._all_types.items() if each.axis == feature]
        places, ids = tf.cast(places, tf.int64).with_row_splits_dtype(tf.int64), self[feature]
        row = row_numbers(places)
        are_inside = (places.values >= 0) & (places.values < tf.gather(ids.row_lengths(), row))
        message = f"takes a token that {feature} lacks. Count the places in each row from 0."
        with tf.control_dependencies([self._owner.require(tf.reduce_all(are_inside), message)]):
            flat = places.values + tf.gather(ids.row_splits, row)
        return {name: places.with_values(tf.gather(self[name].values, flat)) for name in own}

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

    def column_of(self, name: str) -> str:
        """The name that the pipeline has for a column."""
        return self._names.get(name, name)

    def holds(self, name: str) -> bool:
        """Like `in`, but also for the hidden columns that `take_tokens` returns."""
        return self.column_of(name) in self._all_types

    def type_of(self, name: str) -> ColumnType:
        self[name]  # It raises for a column that is not there.
        return self._all_types[self.column_of(name)]

    def __getitem__(self, name: str) -> Field:
        if not self.holds(name):
            fault = self._owner.fault(
                f"reads the column {name!r}, which these examples lack. "
                f"{suggest(str(name), self._names)}"
            )
            raise MissingColumnError(str(fault))
        if name not in self.read:
            self.read[name] = self._fetch(self.column_of(name))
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
