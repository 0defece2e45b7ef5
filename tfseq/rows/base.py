"""What batching works on: a pool's tokenized rows, whatever the task that made them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

import tensorflow as tf

Field: TypeAlias = tf.Tensor | tf.RaggedTensor


class Rows(NamedTuple):
    """Everything here has one entry per row."""

    # By batch key, `index` and `weight` included.
    fields: dict[str, Field]
    # The int32 count of real tokens, by feature. Each gives a `<feature>_update_tokens`.
    lengths: dict[str, tf.Tensor]
    # What a row costs: a batch takes up its rows times the largest of their sizes. At least 1.
    sizes: tf.Tensor
    # Further int32 counts, each summed over the whole update and given under its own key.
    totals: Mapping[str, tf.Tensor] = {}


class Outcomes(NamedTuple):
    """What became of each record, as boolean vectors."""

    # By reason. No record has two.
    dropped: dict[str, tf.Tensor]
    # Kept, but worth counting. There is always a "cut".
    noted: dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Padding:
    """How a field is made dense. A filler row holds `value` throughout."""

    value: int | float | bool | str = 0
    # Fixed sizes of the axes after the first; None, or no entry, means the batch's longest.
    shape: tuple[int | None, ...] = ()


class RowMaker(Protocol):
    """Tokenizes and filters a pool's records, in the graph."""

    @property
    def paddings(self) -> Mapping[str, Padding]:
        """By batch key. Other fields are padded with zeros, and `index` with -1."""

    @property
    def largest_size(self) -> int | None:
        """No row is larger. None when only the data can tell."""

    def __call__(self, records: Mapping[str, Field]) -> tuple[Rows, Outcomes]: ...


def example_fields(records: Mapping[str, Field], names: Iterable[str]) -> dict[str, Field]:
    """What all rows of an example share: the named scalars, `index` and `weight`."""
    weight = records.get("weight", tf.ones_like(records["index"], tf.float32))
    return {**{name: records[name] for name in names}, "index": records["index"], "weight": weight}


def take(fields: Mapping[str, Field], rows: tf.Tensor) -> dict[str, Field]:
    return {key: tf.gather(field, rows) for key, field in fields.items()}


def where(mask: tf.Tensor) -> tf.Tensor:
    """The int32 places at which a vector is true."""
    return tf.cast(tf.where(mask)[:, 0], tf.int32)


def sorted_by(rows: tf.Tensor, major: tf.Tensor, minor: tf.Tensor | None = None) -> tf.Tensor:
    """Stably sorts `rows` by int32 keys, which are given in the same order."""
    keys = tf.cast(major, tf.int64)
    if minor is not None:
        keys = keys * 2**32 + tf.cast(minor, tf.int64)
    return tf.gather(rows, tf.argsort(keys, stable=True))
