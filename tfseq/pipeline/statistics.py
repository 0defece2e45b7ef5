"""Counts what becomes of examples, and words it."""

from typing import Any

import tensorflow as tf

from tfseq.rows.base import Outcomes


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
