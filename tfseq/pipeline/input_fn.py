"""`make_input_fn`: files -> store -> pools -> rows -> updates -> device batches."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.batcher import Batcher, Schedule
from tfseq.batching.devices import Worker
from tfseq.batching.fixed import with_fixed_axes
from tfseq.batching.settings import DEVICE_CAPS
from tfseq.config import ConfigLike, Mode, parse_config
from tfseq.config.names import with_names_from_data
from tfseq.corpus import Location
from tfseq.errors import ConfigError
from tfseq.pipeline import pooling, position, preflight, statistics, stream
from tfseq.pipeline.cached_ids import CachedIds, PoolReader
from tfseq.pipeline.numpy_batches import NumpyBatches
from tfseq.pipeline.opening import OpenSplit
from tfseq.pipeline.resuming import Checks
from tfseq.support.graphs import as_written
from tfseq.support.ragged import Examples
from tfseq.tables.rows import rows_of
from tfseq.tables.table import Outcomes, Table


def make_input_fn(
    config: ConfigLike,
    mode: Mode = "train",
    epochs: int | None = None,
    start: Sequence[int] | tf.Tensor | None = None,
) -> "InputFn":
    """Reads and checks a split, and returns the function that builds its dataset.

    Args:
      config: The result of `load_config`, or what it takes.
      mode: "train" shuffles and filters. "eval" and "infer" drop nothing.
      epochs: How many passes, counted from the first even with `start`. By default training is
        endless, and the other modes make one pass.
      start: A batch's `position`, to resume just after its update.

    Raises:
      tfseq.Error: For any fault in the config or the files.
    """
    input_fn = InputFn(config, mode, epochs, start)
    split = input_fn.split
    if statistics.losses(split.sample_counts):
        statistics.log(mode, split.sample_counts, is_sample=not split.sample_is_whole)
    if mode == "train" and split.corpus_names:
        kept = split.summary.given, split.summary.kept
        statistics.log_shares(statistics.expected_shares(split.corpus_names, split.quotas, *kept))
    input_fn.prepared  # noqa: B018 (it logs whether there are ids)
    return input_fn


class InputFn:
    """Call it for a dataset of device batches, or give it to `distribute_datasets_from_function`.

    Attributes:
      encoders: By text or ids feature; each has its `tokenizer`.
      fingerprints: Hashes of what the updates depend on: "corpus", "plan", "tokenizer:<feature>".
    """

    def __init__(
        self,
        config: ConfigLike,
        mode: Mode,
        epochs: int | None,
        start: Sequence[int] | tf.Tensor | None,
    ) -> None:
        if epochs is not None and not (isinstance(epochs, int | np.integer) and epochs >= 0):
            raise ConfigError(f"epochs is {epochs!r}. Pass a whole number, or None.")
        self._epochs = 1 if epochs is None and mode != "train" else epochs
        self._given_start, self._start = start, position.parse_start(start)
        # Sampling the corpus needs eager execution, even when the caller is building a graph.
        with tf.init_scope(), tf.device("CPU"):
            self.config, self.mode = with_names_from_data(parse_config(config)), mode
            self.split = split = OpenSplit(
                self.config, mode, self._start.format or position.NEWEST_FORMAT
            )
            self.encoders, self.fingerprints = split.encoders, split.fingerprints
            self.in_order = pooling.pools_in_order(split)
            preflight.check_split(split, self.in_order)
            self.pools = pooling.epoch_pools(split, self.in_order)
            self.batcher = Batcher(
                split.batching,
                split.stages.shapes,
                mode == "train",
                self.config.seed,
                split.summary.rows,
                self.pools.most_copies,
            )
            self._checks = Checks(split, self.pools, self.batcher)
            self._start = self._checks.resolve(self._start)

    def __call__(self, input_context: tf.distribute.InputContext | None = None) -> tf.data.Dataset:
        if input_context is None and tf.executing_eagerly():
            return self._whole_dataset
        return self._dataset(Worker.from_context(input_context))

    def numpy(self, input_context: tf.distribute.InputContext | None = None) -> NumpyBatches:
        """Returns an iterator of the batches as dicts of NumPy arrays, for JAX or PyTorch.

        With `method: packed`, all batches have the same shapes. With `fixed_shapes`, they have few.
        """
        worker = Worker.from_context(input_context)

        def dataset_from(start: Sequence[int] | None) -> tf.data.Dataset:
            is_own = start is self._given_start
            source = self if is_own else InputFn(self.config, self.mode, self._epochs, start)
            with tf.device("CPU"):
                dataset = source(input_context).map(
                    as_written(lambda batch: with_fixed_axes(batch, self.batcher, worker.replicas))
                )
            return dataset.prefetch(worker.own_replicas)

        caps = [getattr(self.split.batching, key) for key in DEVICE_CAPS]
        return NumpyBatches(dataset_from, self._given_start, worker, caps)

    @property
    def prepared(self) -> tuple[str, ...]:
        """The text features whose ids come from `prepare`. The others are tokenized as read."""
        return self._reader.prepared

    def stats(self) -> dict[str, Any]:
        """Counts over the first epoch, which costs a pass the first time.

        The keys are "examples", "kept", "cut", "split", "dropped" (by reason) and
        "updates_per_epoch". Later epochs may have a few updates more or fewer. With several
        corpora, "corpora" has each one's "examples", "kept" and "share" of all that are kept.
        """
        return copy.deepcopy(self._stats)

    def locate(self, index: int | tf.Tensor) -> Location:
        """The file, line and text of the example with this `index`."""
        return self.split.locate(index)

    def values(self, feature: str) -> Iterator[Any]:
        """A feature's values as the files hold them, in the order of `index`."""
        return self.split.values(feature)

    def scan(
        self, measure: Callable[[Examples, Outcomes], Any], purpose: str, sampled: bool = False
    ) -> Iterator[Any]:
        """What `measure` makes, in the graph, of each run of raw examples and of their fates."""
        split = self.split
        if sampled:
            return iter(
                [
                    tf.nest.map_structure(
                        np.asarray, measure(split.sample, split.sample_table.outcomes)
                    )
                ]
            )
        return stream.scan(
            self.in_order,
            lambda raw, _: measure(raw, split.stages(raw).outcomes),
            purpose,
            self.config,
        )

    def schedule(
        self,
        table: Table,
        epoch: tf.Tensor,
        pool: tf.Tensor,
        worker: Worker,
        done: int | tf.Tensor = 0,
    ) -> Schedule:
        """Plans a pool's rows, and divides the updates after the first `done` over the devices."""
        rows, updates = self.batcher.plan(rows_of(table), epoch, pool)
        check = self._checks.of_pool(table.outcomes, rows, updates)
        positions = position.positions(epoch, pool, updates.nrows(), self.split.format, check)
        return self.batcher.schedule(rows, updates[done:], positions[done:], worker)

    @functools.cached_property
    def _reader(self) -> PoolReader:
        return CachedIds(self.split, self.pools.shelf).reader(self.pools)

    @functools.cached_property
    def _whole_dataset(self) -> tf.data.Dataset:
        """Tracing takes a second, which a loop that evaluates again and again need not repeat."""
        return self._dataset(Worker())

    def _dataset(self, worker: Worker) -> tf.data.Dataset:
        start, reader = self._start, self._reader

        def schedule(epoch: tf.Tensor, pool: tf.Tensor, selected: Any) -> Schedule:
            table = reader.last_table(reader.pools.read(selected))
            if not self.split.sample_is_whole and worker.first_replica == 0:
                statistics.log_pool(table.outcomes, self.mode, pool, wanted=epoch == 0)
            done = tf.where((epoch == start.epoch) & (pool == start.pool), start.update, 0)
            return self.schedule(table, epoch, pool, worker, done)

        pools = self.pools.dataset(self._epochs, start.epoch, start.pool)
        count = stream.pools_at_once(self.pools.usual_bytes, self.config, reader.reads_text)
        dataset = stream.device_batches(
            pools, schedule, self.batcher, worker, count, endless=self._epochs is None
        )
        # The stores keep their files from being cleaned away for as long as they live.
        dataset._tfseq_input_fn = self
        return dataset

    @functools.cached_property
    def _stats(self) -> dict[str, Any]:
        stats = statistics.count_epoch(
            *self._reader[:2], self.split.sizes, self.batcher, self.split.corpus_names, self.config
        )
        statistics.log(self.mode, stats)
        if "corpora" in stats:
            statistics.log_shares(
                {name: each["share"] for name, each in stats["corpora"].items()}, exact=True
            )
        return stats
