"""The graph that every entry shares: pools of records in, one worker's device batches out."""

import os
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tfseq.batching.batcher import Batcher, Schedule
from tfseq.batching.devices import Worker
from tfseq.config import Config, Mode
from tfseq.errors import DataError
from tfseq.rows.base import Outcomes, RowMaker
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.qa.questions import QuestionRows
from tfseq.rows.qa.token_features import check_token_counts
from tfseq.rows.sequences import SequenceRows
from tfseq.rows.windows.documents import DocumentRows

# Each pool in flight holds tens of megabytes.
_PARALLEL_POOLS = min(os.cpu_count() or 1, 4)
_PREFETCHED_STEPS = 8
# The graph code needs no AutoGraph, whose rewriting would add seconds to the start.
_as_written = tf.autograph.experimental.do_not_convert


def row_maker(
    config: Config,
    mode: Mode,
    encoders: Mapping[str, SequenceEncoder],
    present: Collection[str],
    from_files: bool = True,
) -> RowMaker:
    """What turns the task's records into rows. `present` names the features that they hold."""
    if config.task == "qa":
        questions = QuestionRows(config, mode, encoders, present)
        if from_files and questions.token_features:
            check_token_counts(config, mode, questions.token_features, questions.tokenizer)
        return questions
    features = {name: each for name, each in config.features.items() if name in present}
    if not any(feature.is_sequence for feature in features.values()):
        raise DataError(
            f"The {mode} data holds none of the features {', '.join(encoders)}. Add one of them."
        )
    if config.windows:
        return DocumentRows(config.windows, features, encoders, training=mode == "train")
    return SequenceRows(features, encoders, training=mode == "train")


def map_pools(pools: tf.data.Dataset, work: Callable[..., Any]) -> tf.data.Dataset:
    """Works on several pools at once, and keeps their order."""
    return pools.map(_as_written(work), num_parallel_calls=_PARALLEL_POOLS, deterministic=True)


def device_batches(
    pools: tf.data.Dataset, schedule: Callable[..., Schedule], batcher: Batcher, worker: Worker
) -> tf.data.Dataset:
    """The batches of each scheduled pool in turn."""
    options = tf.data.Options()
    # Every worker already takes its own share. Sharding that again would lose examples.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return (
        map_pools(pools, schedule)
        .flat_map(_as_written(lambda planned: batcher.batches(planned, worker)))
        .prefetch(_PREFETCHED_STEPS * worker.own_replicas)
        .with_options(options)
    )


def log_outcomes(outcomes: Outcomes, mode: Mode, pool: tf.Tensor, wanted: tf.Tensor) -> None:
    """Prints from inside the graph what a pool dropped or cut, if anything."""
    named = {f"dropped as {reason}": mask for reason, mask in outcomes.dropped.items()}
    named |= outcomes.noted
    counts = tf.stack([tf.math.count_nonzero(mask) for mask in named.values()])

    def say() -> tf.Tensor:
        parts = tf.strings.as_string(counts) + [f" {name}" for name in named]
        listed = tf.strings.reduce_join(tf.boolean_mask(parts, counts > 0), separator=", ")
        place = tf.strings.format(
            f"data.{mode}: of {{}} examples in pool {{}}, ", (tf.size(outcomes.noted["cut"]), pool)
        )
        tf.print(place + listed + ".", output_stream=sys.stderr)
        return tf.constant(True)

    tf.cond(wanted & tf.reduce_any(counts > 0), say, lambda: tf.constant(False))
