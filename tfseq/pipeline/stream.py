"""The graph that every entry shares: pools of examples in, one worker's device batches out."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.batching.devices import Worker
from tfseq.config import Config
from tfseq.corpus.pools import Pools
from tfseq.support.cores import at_once
from tfseq.support.graphs import as_written
from tfseq.support.progress import progress
from tfseq.support.ragged import Examples

# A pool in work takes this many times the bytes of its text.
_GROWTH_FROM_TEXT, _GROWTH_FROM_IDS = 16, 4


def pools_at_once(pool_bytes: float, config: Config, reads_text: bool = True) -> int:
    growth = _GROWTH_FROM_TEXT if reads_text else _GROWTH_FROM_IDS
    return at_once(growth * pool_bytes, config.input_memory_mb)


def map_pools(pools: tf.data.Dataset, work: Callable[..., Any], count: int) -> tf.data.Dataset:
    """Works on `count` pools at once, and keeps their order."""
    return pools.map(as_written(work), num_parallel_calls=count, deterministic=True)


def padded_groups(
    pools: tf.data.Dataset, schedule: Callable[..., tf.data.Dataset], count: int
) -> tf.data.Dataset:
    """The batches of each pool in turn, many in an element. `count` pools are scheduled at once."""
    return map_pools(pools, schedule, count).flat_map(as_written(lambda own: own)).prefetch(2)


def device_batches(
    groups: tf.data.Dataset, batcher: Batcher, worker: Worker, endless: bool = False
) -> tf.data.Dataset:
    """The single batches of `padded_groups`."""
    options = tf.data.Options()
    # Every worker already takes its own share. Sharding that again would lose examples.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    batches = batcher.batches(groups)
    if endless:
        # Or a distributed iterator would ask all workers at each step whether the data has ended.
        batches = batches.apply(
            tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
        )
    return batches.prefetch(batcher.steps_ahead(worker) * worker.own_replicas).with_options(options)


def scan(
    pools: Pools, measure: Callable[[Examples, tf.Tensor], Any], purpose: str, config: Config
) -> Iterator[Any]:
    """`measure(examples, pool number)` for each pool of the first epoch, as NumPy values."""

    def measured(selected: Any, pool: tf.Tensor) -> tuple[tf.Tensor, Any]:
        examples = pools.read(selected)
        return tf.size(examples["index"]), measure(examples, pool)

    return scan_selected(pools, measured, purpose, config)


def scan_selected(
    pools: Pools,
    measure: Callable[[Any, tf.Tensor], tuple[tf.Tensor, Any]],
    purpose: str,
    config: Config,
) -> Iterator[Any]:
    """As `scan`, for a `measure` that reads the pool itself, and also says how large it is."""
    count = pools_at_once(pools.usual_bytes, config)
    results = map_pools(pools.dataset(epochs=1), lambda _, pool, own: measure(own, pool), count)
    with progress(purpose, pools.timeline.examples) as advance:
        for size, result in results.as_numpy_iterator():
            advance(int(size))
            yield result
