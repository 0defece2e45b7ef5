"""Opens the phases of a split. Each is a pipeline of its own, which begins where the last ends."""

import functools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.batching.devices import Worker
from tfseq.config import Config, Mode
from tfseq.config.phases import Until
from tfseq.corpus.pools import Pools
from tfseq.corpus.shard_reader import reading_now
from tfseq.errors import ConfigError
from tfseq.pipeline import pooling, position, preflight, statistics, stream
from tfseq.pipeline.cached_ids import CachedIds
from tfseq.pipeline.opening import OpenSplit
from tfseq.pipeline.pool_reader import PoolReader
from tfseq.pipeline.position import Start
from tfseq.pipeline.resuming import Checks
from tfseq.tables import keys
from tfseq.tables.rows import Rows
from tfseq.tables.table import Outcomes


def open_phases(config: Config, mode: Mode, position_format: int | None) -> list["OpenPhase"]:
    """A split without `phases` has one. The format is that of a position to go on from."""
    given = config.split(mode).phases
    # A phase that ends at a position is in that position's format, even in a new run.
    named = (each.until.position[3] for each in given if each.until and each.until.position)
    position_format = position_format or next(named, position.NEWEST_FORMAT)
    phases: list[OpenPhase] = []
    for number in range(len(given) or 1):
        phases.append(OpenPhase(config, mode, position_format, phases[-1] if phases else None))
        first, own = (set(each.split.stages.schema.keys) for each in (phases[0], phases[-1]))
        if first != own:
            raise ConfigError(
                f"The batches of data.train.phases.{number} and of the first phase differ in "
                f"{', '.join(sorted(first ^ own))}. A transform that adds a field must be in all "
                "phases: give it to the split."
            )
    return phases


class OpenPhase:
    """One phase, from its pools to its batches.

    Attributes:
      in_order: Pools of all its split's examples, for a pass that only measures.
      epochs: How long it lasts, or None for the last.
    """

    def __init__(
        self, config: Config, mode: Mode, position_format: int, before: "OpenPhase | None"
    ) -> None:
        self.number: int = before.number + 1 if before else 0
        self.format, phases = position_format, config.split(mode).phases
        # Only the first phase can have been begun by an earlier release.
        own_format = position.NEWEST_FORMAT if before else position_format
        self.split = split = OpenSplit(config, mode, own_format, self.number)
        self.in_order = pooling.pools_in_order(split)
        preflight.check_split(split, self.in_order)
        earlier_pools = before.pools if before else None
        self.pools: Pools = pooling.epoch_pools(split, self.in_order, earlier_pools)
        until = phases[self.number].until if phases else None
        self.epochs = self._epochs_until(until) if until else None
        if self.epochs:
            self.pools = self.pools.lasting(self.epochs)
        self.batcher = Batcher(
            split.batching,
            split.stages.shapes,
            mode == "train",
            config.seed,
            split.summary.rows,
            self.pools.most_copies,
        )
        earlier = [before.checks.fingerprints, str(before.epochs)] if before else None
        self.checks: Checks = Checks(split, self.pools, self.batcher, earlier)

    @property
    def first_pool(self) -> tuple[int, int]:
        """Its epoch, and its number there."""
        begin = self.pools.timeline.begin
        return begin.epoch, begin.pool

    @functools.cached_property
    def reader(self) -> PoolReader:
        return CachedIds(self.split, self.pools.shelf).reader(self.pools)

    def dataset(self, worker: Worker, start: Start, epochs: int | None) -> tf.data.Dataset:
        """Its batches after a position, which may lie in an earlier phase."""
        groups, is_endless = self.groups(worker, start, epochs), epochs is None and not self.epochs
        return stream.device_batches(groups, self.batcher, worker, is_endless)

    def groups(self, worker: Worker, start: Start, epochs: int | None) -> tf.data.Dataset:
        """The same batches, many in an element."""
        reader, split = self.reader, self.split
        if reader.sparing and worker.is_one_of_many:
            reader = reader.sparing

        def schedule(epoch: tf.Tensor, pool: tf.Tensor, selected: Any) -> tf.data.Dataset:
            rows, outcomes, _ = reader.rows(selected)
            if not split.sample_is_whole and worker.first_replica == 0:
                statistics.log_pool(outcomes, split.mode, pool, wanted=epoch == 0)
            done = tf.where((epoch == start.epoch) & (pool == start.pool), start.update, 0)
            return self.schedule(rows, outcomes, epoch, pool, worker, done)

        pools = self.pools.dataset(epochs, start.epoch, start.pool)
        count = stream.pools_at_once(self.pools.usual_bytes, split.config, reader.reads_text)
        return stream.padded_groups(pools, schedule, count)

    def schedule(
        self,
        rows: Rows,
        outcomes: Outcomes,
        epoch: tf.Tensor,
        pool: tf.Tensor,
        worker: Worker,
        done: int | tf.Tensor = 0,
    ) -> tf.data.Dataset:
        """Plans a pool's rows, and divides the updates after the first `done` over the devices."""
        rows, updates = self.batcher.plan(rows, epoch, pool)
        check = self.checks.of_pool(outcomes, rows, updates, epoch, pool)
        positions = position.positions(epoch, pool, updates.nrows(), self.format, check)
        return self.batcher.schedule(rows, updates[done:], positions[done:], worker)

    def plans(self, epoch: int, pool: int) -> Iterator[tuple[int, int, int, list[np.ndarray]]]:
        """For each pool from this one on: its epoch, its number, its examples, and its updates.

        An update is the indices of its rows' examples.
        """
        with reading_now():
            pools = iter(self.pools.dataset(None, epoch, pool))
        while True:
            with reading_now():
                if (found := next(pools, None)) is None:
                    return
                rows, _, drawn = self.reader.rows(found[2])
                rows, updates = self.batcher.plan(rows, *found[:2])
                updates = updates.with_row_splits_dtype(tf.int64)
                index = tf.gather(rows.fields[keys.INDEX], updates).merge_dims(1, -1)
            own = np.split(index.values.numpy(), index.row_splits[1:].numpy())[:-1]
            yield int(found[0]), int(found[1]), len(drawn), own

    @functools.cached_property
    def updates_per_epoch(self) -> float:
        """An estimate, from the plans of its first pools."""
        examples = updates = 0
        timeline = self.pools.timeline
        for _, _, size, own in self.plans(*self.first_pool):
            examples, updates = examples + size, updates + len(own)
            if examples >= timeline.examples // timeline.stretches // 2:
                break
        return updates * timeline.examples / max(examples, 1)

    def _epochs_until(self, until: Until) -> Fraction:
        split, timeline = self.split, self.pools.timeline
        if until.examples:
            return Fraction(until.examples, timeline.examples)
        if until.tokens:
            return until.tokens / max(split.tokens_per_epoch, Fraction(1))
        if until.passes:
            ((name, passes),) = until.passes.items()
            number = split.settings.corpus_names.index(name)
            return Fraction(str(passes)) * split.sizes[number] / split.quotas[number]
        assert until.position, "a phase has one kind of end"
        epoch, pool, _, own_format, _ = until.position
        if own_format != self.format or not self.pools.holds(epoch, pool):
            raise ConfigError(
                f"data.train.phases.{self.number}.until.position is {list(until.position)}, which "
                "does not lie in that phase. Give a position that this run had in it."
            )
        return timeline.epochs_through(epoch, self.pools.stretch_of(epoch, pool))
