"""`sliding_windows`, for any dataset of tokenized examples."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfseq.errors import ConfigError, DataError, suggest
from tfseq.rows.windows import window_spans


def sliding_windows(
    dataset: tf.data.Dataset,
    length: int,
    overlap: int,
    *,
    keys: Sequence[str] | None = None,
    layout: Literal["flat", "stacked"] = "flat",
) -> tf.data.Dataset:
    """Cuts each example of a dataset into overlapping windows, along the first axis.

    Args:
      dataset: Single examples: dicts of dense or ragged tensors, or bare tensors.
      length: The most tokens in a window. Only an example's last window can be shorter.
      overlap: The tokens that a window shares with the one before it.
      keys: The fields that have an entry for each token. By default, all but scalars.
      layout: "flat" yields each window as an element, with the example's other fields.
        "stacked" yields each example, its fields ragged `[windows, None, ...]`, for `padded_batch`.

    Returns:
      A dataset whose dicts also have `window` (its number), `window_start` (its first token's
      place in the example) and, if flat, `window_count`.
    """
    if not 0 <= overlap < length:
        raise ConfigError(f"overlap is {overlap}. It must be 0 or more, and below length {length}.")
    if layout not in ("flat", "stacked"):
        raise ConfigError(f"layout is {layout!r}. {suggest(str(layout), ('flat', 'stacked'))}")
    spec = dataset.element_spec
    if not isinstance(spec, Mapping):
        named = dataset.map(lambda *parts: {"tokens": parts if parts[1:] else parts[0]})
        windows = sliding_windows(named, length, overlap, keys=["tokens"], layout=layout)
        return windows.map(lambda window: window["tokens"])
    keys = _token_keys(spec, keys)

    def windows_of(example: dict[str, Any]) -> tuple[tf.Tensor, ...]:
        numbers, span = window_spans(_token_count(example, keys)[None], length, overlap)
        return numbers.values, *span

    def stacked(example: dict[str, Any]) -> dict[str, Any]:
        numbers, starts, stops = windows_of(example)
        windows = {key: tf.gather(example[key], tf.ragged.range(starts, stops)) for key in keys}
        return {**example, **windows, "window": numbers, "window_start": starts}

    def flat(example: dict[str, Any]) -> tf.data.Dataset:
        def window(number: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> dict[str, Any]:
            tokens = {key: example[key][start:stop] for key in keys}
            place = {"window": number, "window_start": start, "window_count": tf.size(edges[0])}
            return {**example, **tokens, **place}

        edges = windows_of(example)
        return tf.data.Dataset.from_tensor_slices(edges).map(window)

    return dataset.map(stacked) if layout == "stacked" else dataset.flat_map(flat)


def _token_keys(spec: Mapping[str, Any], keys: Sequence[str] | None) -> list[str]:
    arrays = [
        key
        for key, field in spec.items()
        if isinstance(field, tf.TensorSpec | tf.RaggedTensorSpec) and field.shape.rank != 0
    ]
    chosen = [keys] if isinstance(keys, str) else list(keys or arrays)
    for key in chosen:
        if key not in spec:
            raise ConfigError(f"keys names {key!r}, which the dataset lacks. {suggest(key, spec)}")
    if not chosen or set(chosen) - set(arrays):
        raise DataError(
            f"Windows are cut from arrays, but the dataset holds {dict(spec)}. Map it to dicts "
            "of tokenized texts, and name those in `keys`."
        )
    return chosen


def _token_count(example: Mapping[str, Any], keys: Sequence[str]) -> tf.Tensor:
    counts = tf.stack([tf.cast(tf.shape(example[key])[0], tf.int32) for key in keys])
    message = [f"{', '.join(keys)} must be equally long, or left out of `keys`. Found:", counts]
    with tf.control_dependencies(
        [tf.debugging.Assert(tf.reduce_all(counts == counts[0]), message, summarize=len(keys))]
    ):
        return tf.identity(counts[0])
