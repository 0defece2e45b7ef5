"""`make_input_fn`: files -> store -> pools -> rows -> updates -> device batches."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.batching.devices import Worker
from tfseq.batching.settings import DEVICE_CAPS
from tfseq.config import ConfigLike, Mode, parse_config
from tfseq.config.names import with_names_from_data
from tfseq.corpus import Location
from tfseq.errors import CheckpointError, ConfigError
from tfseq.pipeline import statistics, stream
from tfseq.pipeline.numpy_batches import NumpyBatches
from tfseq.pipeline.phases import OpenPhase, open_phases
from tfseq.pipeline.position import Start, parse_start
from tfseq.support.log import logger
from tfseq.support.progress import progress
from tfseq.support.ragged import Examples
from tfseq.tables.table import Outcomes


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
    for phase in input_fn.phases[input_fn.phase.number :]:
        _log_phase(phase, is_alone=len(input_fn.phases) == 1)
    return input_fn


def _log_phase(phase: OpenPhase, is_alone: bool) -> None:
    split = phase.split
    if not is_alone:
        epoch, pool = phase.first_pool
        logger.info(f"Phase {phase.number} begins with pool {pool} of epoch {epoch}.")
    if statistics.losses(split.sample_counts):
        statistics.log(split.mode, split.sample_counts, is_sample=not split.sample_is_whole)
    if split.mode == "train" and split.corpus_names:
        statistics.log_shares(split.corpus_names, *split.expected_shares, "going by a sample")
    phase.reader  # noqa: B018 (it logs whether there are ids)


class InputFn:
    """Call it for a dataset of device batches, or give it to `distribute_datasets_from_function`.

    Attributes:
      encoders: By text or ids feature; each has its `tokenizer`.
      fingerprints: Hashes of what the updates depend on: "corpus", "plan", "tokenizer:<feature>".
        With phases, they are those of the phase in which the dataset begins.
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
        self._given_start, self._start = start, parse_start(start)
        # Sampling the corpus needs eager execution, even when the caller is building a graph.
        with tf.init_scope(), tf.device("CPU"):
            self.config, self.mode = with_names_from_data(parse_config(config)), mode
            self.phases = open_phases(self.config, mode, self._start.format)
            self.phase = self.phase_at(self._start)
            self._start = self.phase.checks.resolve(self._start)
        self.split, self.batcher = self.phase.split, self.phase.batcher
        self.encoders, self.fingerprints = self.split.encoders, self.phase.checks.fingerprints

    def __call__(self, input_context: tf.distribute.InputContext | None = None) -> tf.data.Dataset:
        if input_context is None and tf.executing_eagerly():
            return self._whole_dataset
        return self._dataset(Worker.from_context(input_context))

    def numpy(self, input_context: tf.distribute.InputContext | None = None) -> NumpyBatches:
        """Returns an iterator of the batches as dicts of NumPy arrays, for JAX or PyTorch.

        With `method: packed`, all batches have the same shapes. With `fixed_shapes`, they have few.
        """
        worker = dataclasses.replace(Worker.from_context(input_context), wants_one_shape=True)

        def groups_from(start: Sequence[int] | None) -> tf.data.Dataset:
            is_own = start is self._given_start
            source = self if is_own else InputFn(self.config, self.mode, self._epochs, start)
            with tf.device("CPU"):
                return source._dataset(worker, OpenPhase.groups)

        caps = [getattr(self.split.batching, key) for key in DEVICE_CAPS]
        return NumpyBatches(groups_from, self._given_start, worker, caps)

    @property
    def prepared(self) -> tuple[str, ...]:
        """The text features whose ids come from `prepare`. The others are tokenized as read."""
        return self.phase.reader.prepared

    def stats(self) -> dict[str, Any]:
        """Counts over the first epoch, which costs a pass the first time.

        The keys are "examples", "kept", "cut", "split", "dropped" (by reason) and
        "updates_per_epoch". Later epochs may have a few updates more or fewer. With several
        corpora, "corpora" has each one's "examples", "kept" and "share" of all that are kept,
        and its "tokens" and "token_share".
        """
        return copy.deepcopy(self._stats)

    def locate(self, index: int | tf.Tensor) -> Location:
        """The file, line and text of the example with this `index`."""
        return self._widest.split.locate(index)

    def examples_at(self, position: Sequence[int] | tf.Tensor) -> list[Location]:
        """The file, line and text of each example in the update that has this `position`.

        It rebuilds that update's pool. The examples are in the order of their indices.
        """
        return self.examples_after(position, 0)

    def examples_after(
        self, position: Sequence[int] | tf.Tensor | None, updates: int
    ) -> list[Location]:
        start = parse_start(position)
        if start.format not in (None, self.phase.format):
            return InputFn(self.config, self.mode, None, position).examples_after(position, updates)
        first = self.phase_at(start)
        with tf.init_scope(), tf.device("CPU"):
            is_exact = first.checks.resolve(start)[:3] == start[:3]
        left = start.update - 1 + updates
        plans = (x for phase in self.phases[first.number :] for x in phase.plans(*start[:2]))
        with progress("Finding the update", updates, "updates") as advance:
            for *_, own in plans if is_exact and left >= 0 else ():
                if left < len(own):
                    return self._widest.split.locate_all(own[left])
                if not updates:
                    break
                left -= len(own)
                advance(len(own))
        raise CheckpointError(
            f"{list(start)} is the position of no update that this release makes. Pass a batch's."
        )

    def planned_updates(self, epochs: int) -> int:
        """About how many updates the first so many epochs have. It may cost a pass."""
        if len(self.phases) == 1:
            return epochs * self.stats()["updates_per_epoch"]
        total = 0.0
        for phase in self.phases:
            begin = phase.pools.timeline.begin
            left = max(epochs - begin.epoch - begin.done, Fraction(0))
            total += float(min(phase.epochs or left, left)) * phase.updates_per_epoch
        return round(total)

    def values(self, feature: str) -> Iterator[Any]:
        """A feature's values as the files hold them, in the order of `index`."""
        return self._widest.split.values(feature)

    def scan(
        self, measure: Callable[[Examples, Outcomes], Any], purpose: str, sampled: bool = False
    ) -> Iterator[Any]:
        """What `measure` makes, in the graph, of each run of raw examples and of their fates."""
        split = self._widest.split
        if sampled:
            return iter(
                [
                    tf.nest.map_structure(
                        np.asarray, measure(split.sample, split.sample_table.outcomes)
                    )
                ]
            )
        return stream.scan(
            self._widest.in_order,
            lambda raw, _: measure(raw, split.stages(raw).outcomes),
            purpose,
            self.config,
        )

    @property
    def _widest(self) -> OpenPhase:
        """The last phase knows all corpora, also those that it does not draw."""
        return self.phases[-1]

    def phase_at(self, start: Start) -> OpenPhase:
        return [each for each in self.phases if each.first_pool <= start[:2]][-1]

    @functools.cached_property
    def _whole_dataset(self) -> tf.data.Dataset:
        """Tracing takes a second, which a loop that evaluates again and again need not repeat."""
        return self._dataset(Worker())

    def _dataset(self, worker: Worker, of_phase: Callable = OpenPhase.dataset) -> tf.data.Dataset:
        later = self.phases[self.phase.number :]
        parts = (of_phase(each, worker, self._start, self._epochs) for each in later)
        dataset = functools.reduce(tf.data.Dataset.concatenate, parts)
        # The stores keep their files from being cleaned away for as long as they live.
        dataset._tfseq_input_fn = self
        return dataset

    @functools.cached_property
    def _stats(self) -> dict[str, Any]:
        readers = [(x.reader, x.batcher) for x in self.phases if x.first_pool[0] == 0]
        split = self._widest.split
        stats = statistics.count_epoch(readers, split.sizes, split.corpus_names, self.config)
        statistics.log(self.mode, stats)
        if corpora := stats.get("corpora"):
            examples, tokens = (
                [x[key] for x in corpora.values()] for key in ("share", "token_share")
            )
            statistics.log_shares(list(corpora), examples, tokens, "in the first epoch")
        return stats
