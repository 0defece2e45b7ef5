"""A table goes from each stage of the pipeline to the next."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import tensorflow as tf

from tfseq.errors import ConfigError, Error
from tfseq.support.ragged import Examples, Field, row_maxima, runs_of_equals, take
from tfseq.tables.schema import ColumnType, Schema, TokenAxis
from tfseq.tables.tokens import Tokens

# The reason for dropping an example that could not be read, and the column that flags one.
MALFORMED = "malformed"
# The stages work on raw texts, make their ids, work on those ids, and last make rows of them.
Phase = Literal["text", "tokenize", "ids", "rows"]


class Outcomes(NamedTuple):
    """What became of each example, as boolean vectors."""

    # By reason. No example has two.
    dropped: dict[str, tf.Tensor]
    # Kept, but worth counting. There is always a "cut" and a "split".
    noted: dict[str, tf.Tensor]


class Span(NamedTuple):
    """For each row, the int32 places in its example's closed text at which it begins and ends."""

    start: tf.Tensor
    stop: tf.Tensor


class ChosenRows(NamedTuple):
    """The rows that a table's examples give. All here has an entry for each row."""

    # The place of its example in the table.
    example: tf.Tensor
    # The columns in which the rows of one example differ.
    columns: Examples
    # By token axis: its span of the text and, once that is framed, its tokens by batch key.
    spans: dict[str, Span]
    tokens: dict[str, Tokens]

    def take(self, rows: tf.Tensor) -> "ChosenRows":
        return ChosenRows(
            tf.gather(self.example, rows),
            take(self.columns, rows),
            tf.nest.map_structure(lambda each: tf.gather(each, rows), self.spans),
            {name: each.take(rows) for name, each in self.tokens.items()},
        )


@dataclasses.dataclass(frozen=True)
class Table:
    """The columns of a pool's examples. An example that is dropped keeps its place."""

    schema: Schema
    columns: Examples
    # By reason, a flag for each example.
    dropped: dict[str, tf.Tensor]
    # Whether any reason holds. It is None while it is known that none does.
    is_gone: tf.Tensor | None = None
    noted: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    chosen_rows: ChosenRows | None = None
    # By column of ids that has only its lengths: what reads the rows of some examples.
    unread: Mapping[str, Callable[[tf.Tensor], tf.RaggedTensor]] = dataclasses.field(
        default_factory=dict
    )

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    @property
    def is_kept(self) -> tf.Tensor:
        return ~(self.columns[MALFORMED] if self.is_gone is None else self.is_gone)

    @property
    def outcomes(self) -> Outcomes:
        is_kept = self.is_kept
        noted = dict.fromkeys(("cut", "split"), tf.zeros_like(is_kept))
        return Outcomes(self.dropped, noted | {k: x & is_kept for k, x in self.noted.items()})

    @property
    def rows(self) -> ChosenRows:
        assert self.chosen_rows, "an earlier stage chooses the rows"
        return self.chosen_rows

    def on(self, axis: str) -> dict[str, tf.RaggedTensor]:
        """The columns that have a value for each token of this axis."""
        return {name: self[name] for name in self.schema.on(axis) if name in self.columns}

    def closed_lengths(self, axis: TokenAxis) -> tf.Tensor:
        """Each example's tokens, with the EOS that closes them; or those of its longest row."""
        if axis.columns.row in self.columns:
            rows = runs_of_equals(self[axis.columns.row])
            return row_maxima(rows, tf.cast(rows.values.row_lengths(), tf.int32))
        return tf.cast(self[axis.columns.ids].row_lengths(), tf.int32) + int(axis.closes)

    def filtered_text(self, name: str) -> Field:
        """A column of texts, blank where a filter has dropped the example."""
        column = self.schema.columns[name]
        if len(self.dropped) == 1 or column.depth or column.kind != "text":
            return self[name]
        # A filter may be there to spare the tokenizer these very texts.
        gone = tf.where(self.is_gone)
        return tf.tensor_scatter_nd_update(self[name], gone, tf.fill(tf.shape(gone)[:1], ""))

    def with_columns(self, changed: Mapping[str, Field]) -> Self:
        return dataclasses.replace(self, columns={**self.columns, **changed})

    def with_rows(self, rows: ChosenRows) -> Self:
        return dataclasses.replace(self, chosen_rows=rows)

    def dropping(self, reason: str, flags: tf.Tensor) -> Self:
        """Drops these examples. One that is gone already keeps its first reason."""
        new = flags if self.is_gone is None else flags & ~self.is_gone
        is_gone = flags if self.is_gone is None else flags | self.is_gone
        return dataclasses.replace(
            self, dropped=_merged(self.dropped, reason, new), is_gone=is_gone
        )

    def noting(self, note: str, flags: tf.Tensor) -> Self:
        return dataclasses.replace(self, noted=_merged(self.noted, note, flags))


class Stage(abc.ABC):
    """Takes a table and gives a table, in graph ops. Its attributes declare what it does."""

    phase: Phase = "rows"
    # The columns that it reads. A stage of the rows phase reads no text, and need not list any.
    reads: Collection[str] = ()
    # The columns and the token axes that it adds or changes.
    writes: Mapping[str, ColumnType] = {}
    axes: Sequence[TokenAxis] = ()
    is_random = False
    # Whether it is a transform that drops examples, or one that may change a text's length.
    is_filter = resizes = False
    # Whether it runs a user's code.
    is_users = False
    # What a cache of its results must know, beside the config.
    fingerprint: Any = None
    # The text features that it tokenizes.
    tokenizes: Sequence[str] = ()

    @abc.abstractmethod
    def __call__(self, table: Table) -> Table: ...

    def schema_after(self, schema: Schema) -> Schema:
        return schema.updated(self.writes, self.axes)

    @property
    def why_unsteady(self) -> str | None:
        """Why its results may differ between epochs or runs, and so cannot be cached."""
        return None

    def fault(self, message: str) -> Error:
        """The error for a message that goes on from the name of this stage's setting."""
        return ConfigError(f"{type(self).__name__} {message}")


def _merged(flags: dict[str, tf.Tensor], name: str, more: tf.Tensor) -> dict[str, tf.Tensor]:
    return flags | {name: more | flags[name] if name in flags else more}
