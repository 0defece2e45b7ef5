"""`make_input_fn`: files -> block store -> pools -> rows -> updates -> device batches."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.batcher import Batcher, Schedule
from tfseq.batching.devices import Worker
from tfseq.config import ConfigLike, Mode, parse_config
from tfseq.corpus import Location, open_store
from tfseq.corpus.pools import POOL_EXAMPLES, Examples, Pools, epoch_quotas, sample
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline import position, preflight, statistics, stream
from tfseq.pipeline.curriculum import ordered_store
from tfseq.rows.base import Outcomes, Rows
from tfseq.rows.encoders import load_encoders
from tfseq.support.log import logger

_POOL_TOKENS = 2**23
_POOL_BYTES = 2**25
# A pool grows toward the first number of updates, and never shrinks below the second.
_POOL_UPDATES, _FEWEST_POOL_UPDATES = 128, 4
_ENDLESS = 2**62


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
    # Sampling the corpus needs eager execution, even when the caller is building a graph.
    with tf.init_scope(), tf.device("CPU"):
        return InputFn(config, mode, epochs, start)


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
        self.config = config = parse_config(config)
        self.mode = mode
        self._epochs = 1 if epochs is None and mode != "train" else epochs
        self._batching = config.batching_for(mode)

        self.encoders = load_encoders(config, mode)
        self._stores = [open_store(config, corpus) for corpus in config.split(mode).corpora]
        self.fingerprints = {
            "corpus": position.digest([store.fingerprint for store in self._stores]),
            "plan": position.plan_fingerprint(config, mode),
            **{
                f"tokenizer:{name}": encoder.tokenizer.fingerprint
                for name, encoder in self.encoders.items()
                if encoder.tokenizer
            },
        }
        self._check = position.check_of(self.fingerprints)

        records = sample(self._stores)
        self._maker = stream.row_maker(config, mode, self.encoders, records)
        rows, outcomes = self._maker(records)
        self._sampled = statistics.as_integers(statistics.count(outcomes))
        pool_size = self._pool_size(rows)
        self._in_order = Pools(self._stores, pool_size)
        self._check_corpus(rows)
        self._pools = self._epoch_pools(pool_size)
        self._batcher = Batcher(config, mode, self._maker, rows)
        self._start = position.parse_start(start, self._check, self._pools.count)
        if statistics.losses(self._sampled):
            self._log(self._sampled, "" if self._sample_is_whole else "a sample of ")

    def __call__(self, input_context: tf.distribute.InputContext | None = None) -> tf.data.Dataset:
        if input_context is None and tf.executing_eagerly():
            return self._whole_dataset
        return self._dataset(Worker.from_context(input_context))

    def stats(self) -> dict[str, Any]:
        """Counts over the first epoch, which costs a pass the first time.

        The keys are "examples", "kept", "cut", "split", "dropped" (by reason) and
        "updates_per_epoch". Later epochs may have a few updates more or fewer.
        """
        return copy.deepcopy(self._stats)

    def locate(self, index: int | tf.Tensor) -> Location:
        """The file, line and text of the example with this `index`."""
        rest = int(index)
        for store in self._stores:
            if 0 <= rest < store.examples:
                return store.locate(rest)
            rest -= store.examples
        raise DataError(
            f"index is {int(index)}, but data.{self.mode} has {self._in_order.examples:,} "
            "examples, numbered from 0. A filler row has index -1 and no source."
        )

    def values(self, feature: str) -> Iterator[Any]:
        """A feature's values as the files hold them, in the order of `index`."""
        for store in self._stores:
            yield from store.values(feature)

    def scan(
        self, measure: Callable[[Examples, Outcomes], Any], purpose: str, sampled: bool = False
    ) -> Iterator[Any]:
        """What `measure` makes, in the graph, of each run of raw examples and of their fates."""

        def measured(records: Examples, _: object = None) -> Any:
            return measure(records, self._maker(records)[1])

        if sampled:
            return iter([tf.nest.map_structure(np.asarray, measured(sample(self._stores)))])
        return preflight.scan(self._in_order, measured, purpose)

    @functools.cached_property
    def _whole_dataset(self) -> tf.data.Dataset:
        """Tracing takes a second, which a loop that evaluates again and again need not repeat."""
        return self._dataset(Worker())

    def _dataset(self, worker: Worker) -> tf.data.Dataset:
        first = self._start.epoch * self._pools.count + self._start.pool
        last = _ENDLESS if self._epochs is None else self._epochs * self._pools.count

        def schedule(number: tf.Tensor) -> Schedule:
            epoch, pool = number // self._pools.count, number % self._pools.count
            rows, outcomes = self._maker(self._pools.read(epoch, pool))
            if not self._sample_is_whole and worker.first_replica == 0:
                stream.log_outcomes(outcomes, self.mode, pool, wanted=epoch == 0)
            rows, updates = self._batcher.plan(rows, epoch, pool)
            positions = position.positions(epoch, pool, updates.nrows(), self._check)
            done = tf.where(number == first, self._start.update, 0)
            return self._batcher.schedule(rows, updates[done:], positions[done:], worker)

        numbers = tf.data.Dataset.range(first, last)
        dataset = stream.device_batches(numbers, schedule, self._batcher, worker)
        # The stores keep their files from being cleaned away for as long as they live.
        dataset._tfseq_input_fn = self
        return dataset

    @functools.cached_property
    def _stats(self) -> dict[str, Any]:
        def measure(records: Examples, pool: tf.Tensor) -> dict[str, Any]:
            rows, outcomes = self._maker(records)
            _, updates = self._batcher.plan(rows, tf.zeros_like(pool), pool)
            return {**statistics.count(outcomes), "updates_per_epoch": updates.nrows()}

        counts = preflight.scan(self._pools, measure, "Counting")
        stats = statistics.as_integers(tf.nest.map_structure(lambda *each: np.sum(each), *counts))
        self._log(stats)
        return stats

    @property
    def _sample_is_whole(self) -> bool:
        return self._sampled["examples"] == self._in_order.examples

    def _pool_size(self, sampled: Rows) -> int:
        """About 65,000 examples: more for large updates, fewer for long documents."""
        if self._batching.pool_size:
            return self._batching.pool_size
        examples = sum(store.examples for store in self._stores)
        text_bytes = max(sum(store.text_bytes for store in self._stores) / max(examples, 1), 1)
        tokens = max(sampled.sizes.numpy().sum() / max(self._sampled["kept"], 1), 1)
        per_update = min(
            self._batching.max_sentences or np.inf, (self._batching.max_tokens or np.inf) / tokens
        )
        usual = min(POOL_EXAMPLES, _POOL_TOKENS / tokens, _POOL_BYTES / text_bytes)
        grown = min(_POOL_UPDATES * per_update, 4 * usual)
        return int(max(usual, grown, _FEWEST_POOL_UPDATES * per_update, 1))

    def _check_corpus(self, sampled: Rows) -> None:
        """Reads past the sample only where the sample and the config leave a doubt."""
        if self.mode == "train":
            self._require_kept(sampled.fields["index"].numpy())
        ceiling = preflight.tightest_ceiling(self._batching, self._maker)
        if not ceiling:
            return

        def measure_all() -> tuple[int, ...]:
            found = preflight.scan(
                self._in_order,
                lambda records, _: preflight.largest_row(self._maker(records)[0]),
                f"Checking that every example fits {ceiling[0]}",
            )
            return max(tuple(map(int, each)) for each in found)

        if self._sample_is_whole:
            size, index = map(int, preflight.largest_row(sampled))
        else:
            key = position.digest(["largest row", self.mode, self.fingerprints])
            size, index = self._stores[0].entry.remembered(key, measure_all)
        preflight.require_fit(size, index, ceiling, self.locate)

    def _require_kept(self, kept: np.ndarray) -> None:
        first = 0
        for store, corpus in zip(self._stores, self.config.split("train").corpora, strict=True):
            if not np.any((first <= kept) & (kept < first + store.examples)):
                paths = corpus.path or [each[0] for each in (corpus.files or {}).values()]
                pools = Pools([store], self._in_order.examples // self._in_order.count + 1)
                preflight.require_kept(pools, self._maker, " and ".join(paths))
            first += store.examples

    def _epoch_pools(self, pool_size: int) -> Pools:
        if self.mode != "train":
            return self._in_order
        if self._batching.order == "shuffled":
            sizes = [store.examples for store in self._stores]
            quotas = epoch_quotas(self.config.split("train"), sizes)
            return Pools(self._stores, pool_size, self.config.seed, quotas)
        key = position.digest(self.fingerprints)
        store = ordered_store(self._in_order, self._maker, self._batching, self.config.seed, key)
        return Pools([store], pool_size)

    def _log(self, counts: dict[str, Any], scope: str = "") -> None:
        losses = statistics.losses(counts)
        summary = ", ".join([f"{counts['kept']:,} kept", *losses])
        log = logger.warning if losses else logger.info
        log("data.%s: of %s%s examples, %s.", self.mode, scope, f"{counts['examples']:,}", summary)
