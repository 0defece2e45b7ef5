"""Counts what becomes of examples, and words it."""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.corpus.pools import Pools
from tfseq.pipeline.stages import Stages
from tfseq.pipeline.stream import scan
from tfseq.rows.base import Outcomes
from tfseq.support.log import logger
from tfseq.support.ragged import Examples


def count(outcomes: Outcomes) -> dict[str, Any]:
    """The counts of `input_fn.stats()` for one pool, as tensors."""
    examples = tf.size(outcomes.noted["cut"], tf.int64)
    dropped = {reason: tf.math.count_nonzero(mask) for reason, mask in outcomes.dropped.items()}
    return {
        "examples": examples,
        "kept": examples - sum(dropped.values()),
        **{name: tf.math.count_nonzero(mask) for name, mask in outcomes.noted.items()},
        "dropped": dropped,
    }


def count_epoch(pools: Pools, stages: Stages, batcher: Batcher) -> dict[str, Any]:
    def measure(examples: Examples, pool: tf.Tensor) -> dict[str, Any]:
        made = stages(examples)
        _, updates = batcher.plan(made.rows, tf.zeros_like(pool), pool)
        return {**count(made.outcomes), "updates_per_epoch": updates.nrows()}

    counts = scan(pools, measure, "Counting")
    return as_integers(tf.nest.map_structure(lambda *each: np.sum(each), *counts))


def as_integers(counts: dict[str, Any]) -> dict[str, Any]:
    """Plain numbers, with only the reasons that dropped something."""
    plain = tf.nest.map_structure(int, counts)
    return {**plain, "dropped": {why: n for why, n in plain["dropped"].items() if n}}


def losses(counts: dict[str, Any]) -> list[str]:
    """Phrases such as "45 dropped as empty", for all that did not stay as it was."""
    routine = ("examples", "kept", "dropped", "updates_per_epoch")
    return [f"{n:,} dropped as {reason}" for reason, n in counts["dropped"].items()] + [
        f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n and name not in routine
    ]


def log(mode: str, counts: dict[str, Any], is_sample: bool = False) -> None:
    lost = losses(counts)
    summary = ", ".join([f"{counts['kept']:,} kept", *lost])
    scope = f"{'a sample of ' * is_sample}{counts['examples']:,}"
    (logger.warning if lost else logger.info)("data.%s: of %s examples, %s.", mode, scope, summary)


def log_pool(outcomes: Outcomes, mode: str, pool: tf.Tensor, wanted: tf.Tensor) -> None:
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
