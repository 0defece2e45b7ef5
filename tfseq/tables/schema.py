"""Says what each column of a table is, how deeply it is nested, and how it is padded."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

import tensorflow as tf

from tfseq.tokenizers import Tokenizer

Overflow = Literal["drop", "truncate", "split", "windows"]


@dataclasses.dataclass(frozen=True)
class ColumnType:
    """Describes one column. A column whose name holds a colon is hidden from transforms."""

    dtype: tf.DType
    # The ragged axes of an example's value, and the size of a dense axis after those.
    depth: int = 0
    width: int | None = None
    # The token axis along which its values lie, if any.
    axis: str | None = None

    # Its key in a batch. Without one, it stays inside the pipeline.
    key: str | None = None
    # What padding, BOS and EOS hold. None is the zero of its type.
    fill: int | None = None
    # EOS takes its value from this other column, at the last token of its row.
    eos_from: str | None = None
    # The size to which the lists that it has for each token are padded, if that is fixed.
    pad_lists_to: int | None = None
    # The batch key that counts its values other than 0 in the whole update.
    total_key: str | None = None

    # For transforms: the name that they see it under, its type of feature, and its limits.
    shown_as: str | None = None
    kind: str | None = None
    bounds: tuple[float, float] | None = None
    tokenizer: Tokenizer | None = None
    # Whether other columns point into this text, so that it must keep its length.
    is_anchored: bool = False

    @property
    def spec(self) -> Any:
        """The TensorFlow type of this column, for any number of examples."""
        shape = [None] * (1 + self.depth) + ([self.width] if self.width else [])
        if self.depth:
            return tf.RaggedTensorSpec(shape, self.dtype, self.depth)
        return tf.TensorSpec(shape, self.dtype)


class AxisColumns(NamedTuple):
    """The columns that any stage may look for on a token axis. Only `ids` is always there."""

    ids: str
    # Equal for neighbouring tokens of one word, or of one part of a template.
    unit: str
    # Flags the tokens that come from the example, and not from a template.
    is_content: str
    # Flags the tokens that count in the loss.
    is_trained: str
    # By example: whether its last token is a special one, which no row may hold alone.
    ends_with_mark: str
    # If a text is several rows, one after another: the number of each token's row.
    row: str


def columns_on(axis: str) -> AxisColumns:
    return AxisColumns(*(f"{axis}:{field}" for field in AxisColumns._fields))


@dataclasses.dataclass(frozen=True)
class TokenAxis:
    """Says how the tokens of one feature are cut, framed and padded. All its columns go alike.

    With `eos_after_cut`, BOS and EOS frame whatever a row holds. Without it, EOS closes the text:
    it is the text's last token, and is cut off like any other.
    """

    name: str
    bos_id: int | None = None
    eos_id: int | None = None
    eos_after_cut: bool = True
    # The most tokens in a row, with BOS and EOS, and what becomes of a longer text.
    limit: int | None = None
    overflow: Overflow = "truncate"

    pad_to: int | None = None
    pads_left: bool = False
    packed_width: int | None = None
    # Whether the texts have been cut so that, in their order, they fill rows of that width.
    fills_rows: bool = False
    # Whether a token is itself a list, and the most ids in such a row once it is padded.
    is_nested: bool = False
    nested_limit: int | None = None
    # Whether a row holds all windows of its example.
    is_stacked: bool = False
    # The batch keys of each row's length, and of a mask that is 1 on its tokens.
    length_key: str | None = None
    mask_key: str | None = None
    mask_dtype: tf.DType = tf.bool

    @property
    def columns(self) -> AxisColumns:
        return columns_on(self.name)

    @property
    def closes(self) -> bool:
        """Whether only the end of a whole text gets an EOS."""
        return self.eos_id is not None and not self.eos_after_cut

    @property
    def frame_size(self) -> int:
        """The marks that every row gets."""
        return (self.bos_id is not None) + (self.eos_id is not None and self.eos_after_cut)

    @property
    def room(self) -> int | None:
        """The most tokens of a closed text that one row holds."""
        return None if self.limit is None else self.limit - self.frame_size

    @property
    def has_parts(self) -> bool:
        """Whether a long text gives several rows."""
        return self.overflow in ("split", "windows")

    @property
    def largest_size(self) -> int | None:
        """No row takes up more tokens. It is None if only the data can tell."""
        if self.is_stacked:
            return None
        return self.nested_limit if self.is_nested else self.pad_to or self.limit


@dataclasses.dataclass(frozen=True)
class Schema:
    """The columns and the token axes of a table, each by its name."""

    columns: Mapping[str, ColumnType]
    axes: Mapping[str, TokenAxis] = dataclasses.field(default_factory=dict)

    def updated(self, columns: Mapping[str, ColumnType], axes: Iterable[TokenAxis] = ()) -> Self:
        named = {axis.name: axis for axis in axes}
        return type(self)({**self.columns, **columns}, {**self.axes, **named})

    @property
    def keys(self) -> list[str]:
        """The batch keys of its columns."""
        return [each.key for each in self.columns.values() if each.key]

    def on(self, axis: str) -> dict[str, ColumnType]:
        """The columns that have a value for each token of this axis."""
        return {name: each for name, each in self.columns.items() if each.axis == axis}

    def without(self, axes: Iterable[str]) -> Self:
        gone = set(axes)
        return type(self)(
            {name: each for name, each in self.columns.items() if each.axis not in gone},
            {name: each for name, each in self.axes.items() if name not in gone},
        )
