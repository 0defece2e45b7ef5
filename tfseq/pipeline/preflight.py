"""Finds before the first batch what would stop training later, or keep it from starting."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.config import Batching
from tfseq.corpus import Location
from tfseq.corpus.pools import Examples, Pools
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline import statistics
from tfseq.pipeline.stream import map_pools
from tfseq.rows.base import RowMaker, Rows
from tfseq.support.progress import progress

SHORTER_ROWS = "make rows shorter: with max_length or, for stacked windows, `layout: flat`"


def scan(
    pools: Pools, measure: Callable[[Examples, tf.Tensor], Any], purpose: str
) -> Iterator[Any]:
    """`measure(records, pool number)` for each pool of the first epoch, as NumPy values."""

    def measured(pool: tf.Tensor) -> tuple[tf.Tensor, Any]:
        records = pools.read(tf.constant(0, tf.int64), pool)
        return tf.size(records["index"]), measure(records, pool)

    results = map_pools(tf.data.Dataset.range(pools.count), measured)
    with progress(purpose, pools.examples) as advance:
        for size, result in results.as_numpy_iterator():
            advance(int(size))
            yield result


def require_kept(pools: Pools, maker: RowMaker, name: str) -> None:
    """Raises unless training keeps an example of this corpus. It stops at the first."""
    total = None
    for counts in scan(pools, lambda records, _: statistics.count(maker(records)[1]), "Filtering"):
        if counts["kept"]:
            return
        total = tf.nest.map_structure(np.add, total, counts) if total else counts
    assert total
    if not total["examples"]:
        raise DataError(f"{name} holds no examples, so there is nothing to train on. Check it.")
    raise DataError(
        f"Training keeps none of the {total['examples']:,} examples of {name}: "
        f"{', '.join(statistics.losses(statistics.as_integers(total)))}. Check the files; "
        "for too_long, raise max_length and max_tokens, or set `overflow: truncate`."
    )


def tightest_ceiling(batching: Batching, maker: RowMaker) -> tuple[str, int] | None:
    """The token setting that a single row could exceed, and its value."""
    given = {key: getattr(batching, key) for key in ("max_tokens", "max_tokens_per_device")}
    key = min(filter(given.get, given), key=given.__getitem__, default=None)
    if key is None or (maker.largest_size and maker.largest_size <= given[key]):
        return None
    return key, given[key]


def largest_row(rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
    """Its size and its example's index; 0 and -1 when there are no rows."""
    sizes = tf.concat([[0], rows.sizes], 0)
    place = tf.argmax(sizes)
    return sizes[place], tf.concat([[-1], rows.fields["index"]], 0)[place]


def require_fit(
    size: int, index: int, ceiling: tuple[str, int], locate: Callable[[int], Location]
) -> None:
    key, allowed = ceiling
    if size > allowed:
        raise ConfigError(
            f"{locate(index).place}: example {index} takes up {size} tokens, but batching."
            f"{key} is {allowed}. Raise it to {size}, or {SHORTER_ROWS}."
        )
