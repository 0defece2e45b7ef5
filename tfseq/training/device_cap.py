"""`max_tokens_per_device: auto`: the caps to try until a step fits into a device's memory."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.errors import Error
from tfseq.pipeline.input_fn import InputFn
from tfseq.tables import keys
from tfseq.training.feed import Feed

_SHRINKING = 0.75
_MOST_SEARCHED_STEPS = 2000


class Shape(NamedTuple):
    """That of a step's largest sequence, on any device of this worker."""

    rows: int
    length: int

    @property
    def tokens(self) -> int:
        return self.rows * self.length


def least_cap(input_fn: InputFn) -> int:
    """That which holds the longest row, as far as the config tells its length."""
    splits = (each.split for each in input_fn.phases)
    return max((x.stages.shapes.largest_size or 1) * x.batching.row_multiple for x in splits)


def cap_below(shape: Shape, input_fn: InputFn) -> int:
    """The cap to try after a step of this shape has not fitted, or 0 if none would help."""
    cap = max(int(_SHRINKING * shape.tokens), least_cap(input_fn), shape.length)
    return cap if cap < shape.tokens else 0


def too_small(shape: Shape) -> Error:
    return Error(
        f"A device ran out of memory with {shape.rows} x {shape.length} tokens, and no cap can be "
        "lower than the longest row. Lower max_length, or use a smaller model."
    )


def hardest_steps(feed: Feed, shape_of: Callable[[Any], Shape]) -> list[Any]:
    """Of the next pool: the step with the most tokens, and that with the most attention."""
    hardest: dict[int, tuple[int, Any]] = {}
    first_pool = feed.next_position[:2]
    for batch in itertools.islice(feed.of_all_workers(), _MOST_SEARCHED_STEPS):
        if feed.on_each_replica(batch[keys.POSITION])[0].numpy()[:2].tolist() != first_pool:
            break
        rows, length = shape_of(batch)
        for power in (1, 2):
            if rows * length**power > hardest.get(power, (0, None))[0]:
                hardest[power] = rows * length**power, batch
    return [batch for _, batch in hardest.values()]


def shape_of(tokens: tf.Tensor) -> Shape:
    """The numbers of a frame count as one token."""
    shape = tokens.shape[:2] if tokens.dtype.is_floating else tokens.shape
    return Shape(shape[0], shape[1:].num_elements())
