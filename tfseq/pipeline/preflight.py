"""Finds before the first batch what would stop training later, or keep it from starting."""

import numpy as np
import tensorflow as tf

from tfseq.config import Batching
from tfseq.corpus.pools import Pools
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline import statistics
from tfseq.pipeline.opening import OpenSplit
from tfseq.pipeline.stages import Stages
from tfseq.pipeline.stream import scan
from tfseq.support.ragged import Examples
from tfseq.tables.rows import Rows, rows_of
from tfseq.tables.table import Stage

SHORTER_ROWS = "make rows shorter: with max_length or, for stacked windows, `layout: flat`"


def check_split(split: OpenSplit, in_order: Pools) -> None:
    """Reads past the sample only where the sample and the config leave a doubt."""
    if split.mode == "train":
        for number, kept in enumerate(split.summary.kept):
            if not kept and split.settings.corpora[number].weight != 0:
                _require_kept(split, number, in_order)
    if ceiling := tightest_ceiling(split.batching, split.stages):
        _require_fit(split, in_order, *ceiling)


def tightest_ceiling(batching: Batching, stages: Stages) -> tuple[str, int] | None:
    """The token setting that a single row could exceed, and its value."""
    given = {key: getattr(batching, key) for key in ("max_tokens", "max_tokens_per_device")}
    key = min(filter(given.get, given), key=given.__getitem__, default=None)
    largest = stages.shapes.largest_size
    if key is None or (largest and largest <= given[key]):
        return None
    if stage := _with_random_lengths(stages):
        raise stage.fault(
            f"makes lengths random, so no pass over the corpus can show that every row fits "
            f"batching.{key}, {given[key]}. Give each feature a max_length within that or, for "
            "stacked windows, set `layout: flat`."
        )
    return key, given[key]


def largest_row(rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
    """Its size and its example's index; 0 and -1 when there are no rows."""
    sizes = tf.concat([[0], rows.sizes], 0)
    place = tf.argmax(sizes)
    return sizes[place], tf.concat([[-1], rows.fields["index"]], 0)[place]


def _with_random_lengths(stages: Stages) -> Stage | None:
    """A stage through which some pass may hold a row longer than all the steady ones."""
    cause = None
    for stage in stages:
        if stage.resizes and (cause or stage.is_random):
            return cause or stage
        if cause and stage.is_filter and not stage.is_random:
            return cause
        if stage.is_random and stage.writes:
            cause = cause or stage
    return None


def _require_kept(split: OpenSplit, number: int, in_order: Pools) -> None:
    """Raises unless training keeps an example of this corpus. It stops at the first."""
    corpus, first, total = split.settings.corpora[number], sum(split.sizes[:number]), None
    name = " and ".join(corpus.path or [each[0] for each in (corpus.files or {}).values()])
    name = name or "`records`"

    def measure(examples: Examples, _: tf.Tensor) -> dict:
        examples = examples | {"index": examples["index"] + first}
        return statistics.count(split.stages(examples).outcomes)

    pools = in_order.over(split.stores[number])
    for counts in scan(pools, measure, "Filtering", split.config):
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


def _require_fit(split: OpenSplit, in_order: Pools, key: str, allowed: int) -> None:
    def measure(examples: Examples, _: object = None) -> tuple[tf.Tensor, tf.Tensor]:
        return largest_row(rows_of(split.stages(examples, steady=True)))

    def measure_all() -> tuple[int, ...]:
        found = scan(in_order, measure, f"Checking that every example fits {key}", split.config)
        return max(tuple(map(int, each)) for each in found)

    if not split.sample_is_whole:
        size, index = split.stores[0].entry.remembered(
            f"largest row {split.cache_key}", measure_all
        )
    elif any(stage.is_random for stage in split.stages):
        size, index = map(int, measure(split.sample))
    else:
        size, index = map(int, largest_row(split.summary.rows))
    if size > allowed:
        raise ConfigError(
            f"{split.locate(index).place}: example {index} takes up {size} tokens, but batching."
            f"{key} is {allowed}. Raise it to {size}, or {SHORTER_ROWS}."
        )
