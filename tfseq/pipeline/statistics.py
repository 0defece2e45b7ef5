"""Counts what becomes of examples, and words it."""

import collections
import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.config import Config
from tfseq.pipeline.holdout import HELD_OUT
from tfseq.pipeline.pool_reader import PoolReader
from tfseq.pipeline.stream import scan_selected
from tfseq.rows.raw import corpus_of
from tfseq.support.log import logger
from tfseq.tables.table import Outcomes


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
    readers: Sequence[tuple[PoolReader, Batcher]],
    sizes: Sequence[int],
    names: Sequence[str],
    config: Config,
) -> dict[str, Any]:
    """Takes the phases that the first epoch has, and the sizes and the names of the corpora.

    Without names, the corpora are not counted apart.
    """

    def measure(reader: PoolReader, batcher: Batcher, selected: Any, pool: tf.Tensor) -> Any:
        rows, outcomes, index = reader.rows(selected)
        _, updates = batcher.plan(rows, tf.zeros_like(pool), pool)
        counts = {**count(outcomes), "updates_per_epoch": updates.nrows()}
        is_kept = ~tf.reduce_any(list(outcomes.dropped.values()), 0)
        lengths = tf.cast(tf.add_n(list(rows.lengths.values())), tf.int64)
        tokens = tf.math.unsorted_segment_sum(
            lengths, corpus_of(rows.fields["index"], sizes), len(sizes)
        )
        return counts["examples"], (
            counts,
            tf.stack([*kept_by_corpus(index, is_kept, sizes), tokens]),
        )

    totals, dropped = collections.Counter[str](), collections.Counter[str]()
    by_corpus = np.zeros((3, len(sizes)), np.int64)
    for reader, batcher in readers:
        own = functools.partial(measure, reader, batcher)
        for counts, found in scan_selected(reader.pools, own, "Counting", config):
            dropped.update(counts.pop("dropped"))
            totals.update(counts)
            by_corpus += found
    _, all_kept, all_tokens = np.maximum(by_corpus.sum(1), 1).tolist()
    corpora = {
        name: {
            "examples": drawn,
            "kept": kept,
            "share": kept / all_kept,
            "tokens": tokens,
            "token_share": tokens / all_tokens,
        }
        for name, (drawn, kept, tokens) in zip(names, by_corpus.T.tolist(), strict=False)
    }
    return as_integers({**totals, "dropped": {**dropped}}) | (
        {"corpora": corpora} if corpora else {}
    )


def kept_by_corpus(
    index: tf.Tensor, is_kept: tf.Tensor, sizes: Sequence[int]
) -> tuple[tf.Tensor, tf.Tensor]:
    """How many of the examples each corpus gave, and how many of those are kept."""
    corpus = corpus_of(index, sizes)
    given, kept = (
        tf.math.unsorted_segment_sum(each, corpus, len(sizes))
        for each in (tf.ones_like(corpus), tf.cast(is_kept, tf.int64))
    )
    return given, kept


def log_shares(
    names: Sequence[str], examples: Sequence[float], tokens: Sequence[float], basis: str
) -> None:
    for what, shares in (("kept examples", examples), ("tokens", tokens)):
        pairs = zip(names, shares, strict=True)
        listed = ", ".join(f"{name} {100 * share:.3g}%" for name, share in pairs if share)
        logger.info(f"The corpora's shares of the {what}, {basis}: {listed}.")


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
    is_as_asked = lost == losses({"dropped": {HELD_OUT: counts["dropped"].get(HELD_OUT, 0)}})
    (logger.warning if lost and not is_as_asked else logger.info)(
        "data.%s: of %s examples, %s.", mode, scope, summary
    )


def log_pool(outcomes: Outcomes, mode: str, pool: tf.Tensor, wanted: tf.Tensor) -> None:
    """Prints from inside the graph what a pool dropped or cut, if anything."""
    named = {
        f"dropped as {reason}": mask
        for reason, mask in outcomes.dropped.items()
        if reason != HELD_OUT
    }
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
