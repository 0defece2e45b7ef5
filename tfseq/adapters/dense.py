"""`padded_batch` for any nest: dense, ragged, scalar and string fields of any rank."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.errors import ConfigError, DataError, suggest

Path = tuple[str | int, ...]


def padded_batch(
    dataset: tf.data.Dataset,
    batch_size: int,
    padding_values: Any = None,
    *,
    with_sizes: bool = False,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Batches a dataset, padding every axis of every field to the batch's longest.

    Args:
      dataset: Any nest of dense and ragged tensors.
      batch_size: The examples in a batch.
      padding_values: One number for all numeric fields, or a nest like the dataset's, from whose
        dicts keys may be left out. The default is 0, False or the empty string.
      with_sizes: Yield `(batch, sizes)`, in which each field has a tuple of its true sizes, one
        per axis. They are `[batch]` for a dense axis, and per slice for a ragged one.
      drop_remainder: Leave out a last, smaller batch.

    Raises:
      tfseq.Error: For a field that is None, or a padding value that does not suit its field.
      tf.errors.InvalidArgumentError: While iterating, for a field whose rank changes.
    """
    if not isinstance(batch_size, tf.Tensor) and not (batch_size and batch_size > 0):
        raise ConfigError(f"batch_size is {batch_size!r}. Pass a positive whole number.")
    structure = dataset.element_spec
    paths, specs, values = zip(*_fields(structure, padding_values, ()), strict=True)
    ranks = _ranks(dataset, specs)

    def densify(*element: Any) -> tuple[tuple[tf.Tensor, ...], tuple[Any, ...]]:
        fields = list(map(_with_rank, tf.nest.flatten(element), ranks, paths))
        dense = tuple(
            field.to_tensor(value) if isinstance(field, tf.RaggedTensor) else field
            for field, value in zip(fields, values, strict=True)
        )
        return dense, tuple(map(_sizes, fields)) if with_sizes else ()

    def rebuild(dense: tuple[tf.Tensor, ...], sizes: tuple[Any, ...]) -> Any:
        batch = tf.nest.pack_sequence_as(structure, dense)
        if not with_sizes:
            return batch
        numbers = tf.nest.pack_sequence_as(structure, range(len(sizes)))
        return batch, tf.nest.map_structure(sizes.__getitem__, numbers)

    flat = dataset.map(densify)
    zeros = tf.nest.map_structure(lambda _: 0, flat.element_spec[1])
    batched = flat.padded_batch(
        batch_size, padding_values=(values, zeros), drop_remainder=drop_remainder
    )
    return batched.map(rebuild)


def _name(path: Path) -> str:
    return repr(".".join(map(str, path))) if path else "the element"


def _fields(spec: Any, value: Any, path: Path) -> Iterator[tuple[Path, Any, tf.Tensor]]:
    """Each field's path, spec and padding value, in the order of `tf.nest.flatten`."""
    if not isinstance(spec, Mapping | tuple):
        yield path, spec, _padding_value(spec, value, path)
        return
    if isinstance(spec, Mapping):
        children = {key: spec[key] for key in sorted(spec)}
    else:
        children = dict(zip(getattr(spec, "_fields", range(len(spec))), spec, strict=True))
    if isinstance(value, list | tuple):
        if isinstance(spec, Mapping) or len(value) != len(spec):
            raise ConfigError(
                f"padding_values has {len(value)} values for {_name(path)}, whose fields are "
                f"{list(children)}. Give it the same structure."
            )
        value = dict(zip(children, value, strict=True))
    for key in value if isinstance(value, Mapping) else ():
        if key not in children:
            raise ConfigError(
                f"padding_values names {_name((*path, key))}, which the dataset lacks. "
                f"{suggest(str(key), map(str, children))}"
            )
    for key, child in children.items():
        own = value.get(key) if isinstance(value, Mapping) else _shared_value(child, value)
        yield from _fields(child, own, (*path, key))


def _shared_value(spec: Any, value: Any) -> Any:
    """A value for a whole nest applies to the fields of its own kind."""
    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec) or value is None:
        return value
    given = tf.convert_to_tensor(value).dtype
    same_kind = given == spec.dtype or (given.is_numeric and spec.dtype.is_numeric)
    return value if same_kind else None


def _padding_value(spec: Any, value: Any, path: Path) -> tf.Tensor:
    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec):
        kind = spec.value_type.__name__
        found = "None" if kind.startswith("None") else f"a {kind}"
        raise DataError(
            f"Field {_name(path)} is {found}, which cannot be padded. Make it a dense or ragged "
            "tensor, empty if there is no value, or leave it out."
        )
    if value is None:
        return tf.zeros([], spec.dtype)
    try:
        if spec.dtype == tf.string:
            return tf.ensure_shape(tf.convert_to_tensor(value, tf.string), [])
        number = np.asarray(value).item()
        if spec.dtype.is_floating or spec.dtype.as_numpy_dtype(number) == number:
            return tf.constant(spec.dtype.as_numpy_dtype(number))
    except (TypeError, ValueError, OverflowError, tf.errors.InvalidArgumentError):
        pass
    raise ConfigError(
        f"The padding value of {_name(path)} is {value!r}. Give one {spec.dtype.name} value."
    )


def _ranks(dataset: tf.data.Dataset, specs: tuple[Any, ...]) -> list[int]:
    """`py_function` and `from_generator` can hide a rank. The first element then shows it."""
    ranks = [spec.shape.rank for spec in specs]
    if None in ranks:
        for first in dataset.take(1):
            return [field.shape.rank for field in tf.nest.flatten(first)]
    return [rank or 0 for rank in ranks]


def _with_rank(field: Any, rank: int, path: Path) -> Any:
    if field.shape.rank is not None:
        return field
    ragged = isinstance(field, tf.RaggedTensor)
    dense = field.flat_values if ragged else field
    outer = field.ragged_rank if ragged else 0
    found = tf.rank(dense) + outer
    message = tf.strings.join(
        [
            # TensorFlow would put backslashes before the quotes.
            "Field " + _name(path).strip("'") + " has rank ",
            tf.strings.as_string(found),
            f" here, but rank {rank} in the first element. Give it the same number of axes "
            "throughout, with size 1 or 0 where needed.",
        ]
    )
    with tf.control_dependencies([tf.debugging.Assert(found == rank, [message])]):
        dense = tf.ensure_shape(tf.identity(dense), [None] * (rank - outer))
    return field.with_flat_values(dense) if ragged else dense


def _sizes(field: tf.Tensor | tf.RaggedTensor) -> tuple[tf.Tensor, ...]:
    if not isinstance(field, tf.RaggedTensor):
        return tuple(tf.unstack(tf.shape(field), field.shape.rank))
    lengths = [field.nrows(), *map(field.row_lengths, range(1, field.shape.rank))]
    return tuple(
        tf.cast(each.to_tensor() if isinstance(each, tf.RaggedTensor) else each, tf.int32)
        for each in lengths
    )
