"""Counts what becomes of examples, and words it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.config import Config
from tfseq.corpus.pools import Pools
from tfseq.pipeline.stream import scan
from tfseq.rows.raw import corpus_of
from tfseq.support.log import logger
from tfseq.support.ragged import Examples
from tfseq.tables.rows import rows_of
from tfseq.tables.table import Outcomes, Table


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


def count_epoch(
    pools: Pools,
    last_table: Callable[[Examples], Table],
    sizes: Sequence[int],
    batcher: Batcher,
    names: Sequence[str],
    config: Config,
) -> dict[str, Any]:
    """`sizes` and `names` are those of the corpora; without names they are not counted apart."""

    def measure(examples: Examples, pool: tf.Tensor) -> tuple[Any, ...]:
        table = last_table(examples)
        _, updates = batcher.plan(rows_of(table), tf.zeros_like(pool), pool)
        counts = {**count(table.outcomes), "updates_per_epoch": updates.nrows()}
        return counts, *kept_by_corpus(table, sizes)

    found = scan(pools, measure, "Counting", config)
    counts, drawn, kept = tf.nest.map_structure(lambda *each: np.sum(each, axis=0), *found)
    corpora = {
        name: {
            "examples": int(examples),
            "kept": int(own),
            "share": float(own / max(kept.sum(), 1)),
        }
        for name, examples, own in zip(names, drawn, kept, strict=False)
    }
    return as_integers(counts) | ({"corpora": corpora} if corpora else {})


def kept_by_corpus(table: Table, sizes: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """How many of the examples each corpus gave, and how many of those are kept."""
    corpus = corpus_of(table["index"], sizes)
    given, kept = (
        tf.math.unsorted_segment_sum(each, corpus, len(sizes))
        for each in (tf.ones_like(corpus), tf.cast(table.is_kept, tf.int64))
    )
    return given, kept


def expected_shares(
    names: Sequence[str], quotas: Sequence[int], sampled: Sequence[int], kept: Sequence[int]
) -> dict[str, float]:
    """Each corpus's share of the kept examples, if it keeps as many as it does in the sample."""
    expected = np.array(quotas, float) * kept / np.maximum(sampled, 1)
    return dict(zip(names, expected / max(expected.sum(), 1), strict=True))


def log_shares(shares: Mapping[str, float], exact: bool = False) -> None:
    listed = ", ".join(f"{name} {100 * share:.3g}%" for name, share in shares.items())
    basis = "in the first epoch" if exact else "going by a sample"
    logger.info(f"The corpora's shares of the kept examples, {basis}: {listed}.")


def as_integers(counts: dict[str, Any]) -> dict[str, Any]:
    """Plain numbers, with only the reasons that dropped something."""
    plain = tf.nest.map_structure(int, counts)
    return {**plain, "dropped": {why: n for why, n in plain["dropped"].items() if n}}


def losses(counts: dict[str, Any]) -> list[str]:
    """Phrases such as "45 dropped as empty", for all that did not stay as it was."""
    routine = ("examples", "kept", "dropped", "updates_per_epoch", "corpora")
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
