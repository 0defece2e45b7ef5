"""What `Trainer` and `fit` share: the data, the model's folder, and one update after another."""

import contextlib
import math
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, cast

import keras
import tensorflow as tf

from tfseq.config import Config
from tfseq.errors import CheckpointError, Error
from tfseq.pipeline.input_fn import InputFn
from tfseq.pipeline.position import parse_start
from tfseq.support.log import logger
from tfseq.training import checkpoints, device_cap, initial, start, strategies
from tfseq.training.checkpoints import State, Variables
from tfseq.training.feed import Feed
from tfseq.training.history import History
from tfseq.training.model_dir import check_same_model, initial_state
from tfseq.training.task import Task
from tfseq.training.updater import Outcome, Turn, Updater

_UPDATES_BETWEEN_SCALE_RISES = 1000
_EXAMPLES_SHOWN = 10


class AnyUpdater(Protocol):
    """Computes updates on one backend of Keras."""

    # What a checkpoint holds.
    variables: dict[str, Any]

    @property
    def trained(self) -> list[Any]: ...
    def update(self, batches: Iterable[Any], turn: Turn) -> Outcome: ...


class Run:
    """A subclass sets `task` and `_feed`, calls `_begin`, sets `updater`, and calls `_restore`.

    Without a `model_dir`, nothing is read or written. `data_config` may differ in its device caps.
    """

    task: Task
    state: State
    updater: AnyUpdater
    _feed: Feed

    def __init__(
        self,
        config: Config,
        model_dir: str | None,
        strategy: tf.distribute.Strategy,
        precision: str,
        data_config: Config | None = None,
        new_phase: bool = False,
    ) -> None:
        strategies.reclaim_sigterm()
        self._model_dir, self._strategy = model_dir, strategy
        self._scales_loss, self._is_chief = precision == "float16", strategies.is_chief(strategy)
        self._latest = checkpoints.latest(model_dir) if model_dir else None
        self._saved = checkpoints.read_state(self._latest) if self._latest else None
        self._data = start.open_data(data_config or config, self._saved, model_dir, new_phase)
        self.input_fn, self._history = self._data.input_fn, History()
        self._config = config.with_split(
            "train", config.split("train").model_copy(update=self._data.changes)
        )
        # Before the model: workers cannot even create variables whose shapes differ.
        start.compare_workers(strategy, self.input_fn, self._saved, precision)

    def _begin(self, restart_data: bool, option: Callable[[str], str]) -> None:
        """Takes the checkpoint's state or, in a new run, the weights of `init_from`.

        `option` tells how a user sets one of the run's options, such as restart_data.
        """
        self.state = wanted = initial_state(self.task, self._feed.batch_spec)
        wanted.data = {key: self.input_fn.fingerprints[key] for key in start.DATA_CHANGES}
        self._warn_of_phases_out_of_reach()
        if not (self._saved and self._latest):
            # Before the optimizer is built, since some keep a copy of the weights.
            if self._config.training.init_from:
                initial.load_weights(self.task, self._config.training.init_from)
            return
        self.state = state = self._saved
        check_same_model(self._latest, state, wanted)
        if self._data.refusal and not restart_data:
            advice = (
                f"Cannot resume from {self._latest}: {self._data.refusal} Undo the change, or pass "
                f"{option('restart_data')} to keep the weights and read the data from its start."
            )
            if self._data.lines:
                advice += (
                    f" To go on where each corpus is, pass {option('new_phase')}, or add these "
                    f"lines to data.train:\n{self._data.lines}"
                )
            elif start.DATA_CHANGES["corpus"] in self._data.refusal:
                advice += (
                    " To add data, keep each corpus as it was, and list the new files as another."
                )
            raise CheckpointError(advice)
        if self._data.refusal:
            state.epochs_before, state.data_since = state.epochs, state.update
        state.data, state.model, state.batch = wanted.data, wanted.model, wanted.batch

    def _warn_of_phases_out_of_reach(self) -> None:
        epochs, before = (
            self._config.training.epochs,
            self._saved.epochs_before if self._saved else 0,
        )
        late = [x for x in self.input_fn.phases if epochs and before + x.first_pool[0] >= epochs]
        if late and late[0].number:
            logger.warning(
                f"Training ends after {epochs} epochs, before phase {late[0].number} begins. Raise "
                f"`epochs` to at least {before + late[-1].first_pool[0] + 1}."
            )

    def _restore(self) -> None:
        if self._latest:
            checkpoints.require_same_variables(self._latest, self.updater.variables)
            checkpoints.restore([self._latest], self.updater.variables)

    @contextlib.contextmanager
    def _session(self) -> Iterator[None]:
        """Holds the model's folder, from the first update to the last."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(strategies.explaining_failures(self._strategy))
            if self._model_dir:
                start.claim_folder(
                    self._strategy, self._model_dir, self._config, self._latest, stack
                )
            self.state.found_cap = self.state.found_cap if self._finds_cap else None
            if self._finds_cap and self._is_in_cluster:
                self._find_cap_of_cluster()
            self._origin = time.monotonic() - self.state.seconds
            yield
            # A worker that left now would look to the others like a failure.
            strategies.gather(self._strategy, self.state.update)

    def _count_epochs(self) -> None:
        self.state.epochs = self.state.epochs_before + self._feed.next_position[0]

    def _update(self, rate: float, received: list[signal.Signals]) -> Outcome:
        """Trains on the next update, and moves the state on."""
        state = self.state
        state.position = self._feed.next_position
        self._history.note(state.update + 1, state.position)
        scale = state.loss_scale if self._scales_loss else 1.0
        turn = Turn(
            state.update, rate, scale, lambda: (time.monotonic() - self._origin, bool(received))
        )
        outcome = self._fitting_update(turn)
        state.update, state.seconds = state.update + 1, outcome.seconds
        self._count_epochs()
        self._watch_overflow(outcome)
        return outcome

    def _fitting_update(self, turn: Turn) -> Outcome:
        """With `max_tokens_per_device: auto`, a step that is too large has its update redone."""
        while True:
            try:
                return self.updater.update(self._feed.next_update(), turn)
            except tf.errors.ResourceExhaustedError:
                # Other workers would wait, and weights that have been changed in part are lost.
                is_in_step = self._feed.next_position == self.state.position
                if not (self._finds_cap and is_in_step and not self._is_in_cluster):
                    raise
            shape = self._shape_of(self._feed.next_batch)
            if not (cap := device_cap.cap_below(shape, self.input_fn)):
                raise device_cap.too_small(shape)
            self._set_cap(cap)

    def _find_cap_of_cluster(self) -> None:
        """Tries the hardest steps of a pool, with lower caps until they fit on every worker."""
        updater = cast(Updater, self.updater)
        while True:
            steps = device_cap.hardest_steps(self._feed, self._shape_of)
            largest = max(map(self._shape_of, steps), key=lambda shape: shape.tokens)
            try:
                for batch in steps:
                    updater.step(batch, self.state.update, 1.0)
                fits, cap = True, max(largest.tokens, device_cap.least_cap(self.input_fn))
            except tf.errors.ResourceExhaustedError:
                fits, cap = False, device_cap.cap_below(largest, self.input_fn)
            all_fit = all(strategies.gather(self._strategy, int(fits)))
            caps = strategies.gather(self._strategy, cap)
            if not min(caps):
                raise device_cap.too_small(largest)
            self._set_cap(min(caps))
            if all_fit:
                return

    def _set_cap(self, cap: int) -> None:
        """The data goes on with the same update, in smaller steps."""
        logger.info(f"max_tokens_per_device is now {cap:,}. No update changes.")
        epoch, pool, update, *rest = self._feed.next_position
        start = [epoch, pool, update - 1, *rest]
        self.input_fn = InputFn(self._config.with_found_cap(cap), "train", None, start)
        self.state.found_cap = cap
        self._open_feeds()
        cast(Updater, self.updater).begin_anew(self._feed.dataset.element_spec)

    def _open_feeds(self) -> None:
        """Sets `_feed` for `input_fn`, and opens what evaluates, with the cap that was found."""
        raise NotImplementedError

    def _shape_of(self, batch: Any) -> device_cap.Shape:
        raise NotImplementedError

    @property
    def _finds_cap(self) -> bool:
        return self._config.batching_for("train").finds_cap

    @property
    def _is_in_cluster(self) -> bool:
        return self._feed.workers > 1

    def _is_due(self, every: int | None) -> bool:
        return bool(every and self.state.update % every == 0)

    def _save(self, others: Variables | None = None) -> None:
        if not all(keras.ops.all(keras.ops.isfinite(each)) for each in self.updater.trained):
            raise self._diverged("a weight")
        if self.state.position:
            phase = self.input_fn.phase_at(parse_start(self.state.position))
            self.state.phase = phase.number
            self.state.data = {key: phase.checks.fingerprints[key] for key in start.DATA_CHANGES}
        if self._is_chief and self._model_dir:
            self._history.save(self._model_dir)
            variables = {**self.updater.variables, **(others or {})}
            keep = self._config.training.keep_checkpoints
            self._latest = checkpoints.save(self._model_dir, self.state, variables, keep)

    def _watch_overflow(self, outcome: Outcome) -> None:
        state = self.state
        if outcome.is_finite:
            if self._scales_loss and state.update % _UPDATES_BETWEEN_SCALE_RISES == 0:
                state.loss_scale *= 2
        elif not math.isfinite(outcome.loss_total + outcome.loss_count):
            raise self._diverged("the loss")
        elif self._scales_loss:
            state.loss_scale /= 2
            logger.info(f"update {state.update:,} overflowed float16, and was skipped")
        else:
            raise self._diverged("the gradient")

    def _diverged(self, what: str) -> Error:
        update, examples = self.state.update, self.input_fn.examples_at(self.state.position or [])
        lines = [f"  {each}" for each in examples[:_EXAMPLES_SHOWN]]
        if len(examples) > _EXAMPLES_SHOWN:
            lines.append(f"  and {len(examples) - _EXAMPLES_SHOWN:,} more.")
        if self._is_chief and self._model_dir:
            self._history.save(self._model_dir)
            lines.append(
                f"For all of them: tfseq show --model_dir {self._model_dir} --update {update}"
            )
        return Error(
            f"Training diverged: {what} is not finite in update {update:,}. No checkpoint holds "
            "it. Lower the learning rate or lengthen the warm-up. In a loss of your own, look for "
            "a log of 0 or a division by 0, also in filler rows. The update has these examples:\n"
            + "\n".join(lines)
        )
