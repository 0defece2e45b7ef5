"""The training loop: start or resume, update, save, evaluate, stop."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

import tensorflow as tf

from tfseq.config import Config
from tfseq.errors import CheckpointError, ConfigError, Error
from tfseq.pipeline import task_rules
from tfseq.pipeline.input_fn import make_input_fn
from tfseq.support.log import logger
from tfseq.training import checkpoints, lock, schedule, strategies
from tfseq.training.model_dir import check_same_model, initial_state, save_config
from tfseq.training.monitor import Monitor
from tfseq.training.tasks import make_task
from tfseq.training.updater import Outcome, Updater

_DATA_CHANGES = {"corpus": "training data", "plan": "seed, batching or length limits"}
_UPDATES_BETWEEN_SCALE_RISES = 1000


class Trainer:
    """Creating one checks config, data and checkpoint. Nothing is written before `run`."""

    def __init__(
        self,
        config: Config,
        model_dir: str,
        strategy: tf.distribute.Strategy | None = None,
        *,
        precision: str = "float32",
        jit_compile: bool = False,
        restart_data: bool = False,
    ) -> None:
        if jit_compile and not config.batching_for("train").fixed_shapes:
            raise ConfigError(
                "--jit_compile compiles once for each shape of batch, and this config allows "
                "thousands. Add `fixed_shapes: 8` to its batching."
            )
        self._config, self._model_dir = config, model_dir
        self._strategy = strategy = strategy or tf.distribute.get_strategy()
        self._is_chief = strategies.is_chief(strategy)
        self._scales_loss = precision == "float16"
        self._latest = latest = checkpoints.complete(model_dir)[-1:]
        saved = checkpoints.read_state(latest[0]) if latest else None
        refusal = self._open_data(saved)
        # Before the model: workers cannot even create variables whose shapes differ.
        self._compare_workers(saved, precision)
        with strategy.scope():
            self.task = make_task(config, "train", precision)
        self.state = saved or initial_state(self.task)
        if saved:
            check_same_model(latest[0], saved, initial_state(self.task))
        if refusal and not restart_data:
            raise CheckpointError(
                f"Cannot resume from {latest[0]}: {refusal} Undo the change, or pass "
                "--restart_data to keep the weights and read the data from its start."
            )
        self.state.data = {key: self.input_fn.fingerprints[key] for key in _DATA_CHANGES}
        self._eval_input = None
        if config.has_data("eval"):
            self._eval_input = make_input_fn(config.unpacked("eval"), "eval")
            task_rules.check_scorable(self._eval_input)

        self._dataset = strategy.distribute_datasets_from_function(self.input_fn)
        with strategy.scope():
            self.updater = Updater(self.task, strategy, self._dataset.element_spec, jit_compile)
        if latest:
            checkpoints.restore(latest, self.updater.variables)

    def run(self) -> signal.Signals | None:
        """Trains up to the config's limits. Returns the signal that stopped it earlier, if any."""
        state, training = self.state, self._config.training
        if self._is_done():
            logger.info(
                f"{self._model_dir} has finished, after {state.update:,} updates and "
                f"{state.seconds / 60:.1f} minutes. To go on, raise --updates or --max_minutes."
            )
            return None
        with contextlib.ExitStack() as stack:
            stack.enter_context(strategies.explaining_failures(self._strategy))
            self._claim_folder(stack)
            self._announce()
            monitor = Monitor(self._model_dir if self._is_chief else None, training.updates)
            stack.callback(monitor.close)
            with _deferred_signals() as received:
                interrupted = self._train(monitor, received) or bool(received)
            if not interrupted:
                self._evaluate(monitor)
            # A worker that left now would look to the others like a failure.
            strategies.gather(self._strategy, state.update)
        if not interrupted:
            return None
        logger.info(f"Stopped after update {state.update:,}. Run the same command to resume.")
        return received[0] if received else signal.SIGTERM

    def _open_data(self, saved: checkpoints.State | None) -> str | None:
        """Sets `input_fn`. If it could not go on from the checkpoint, returns why."""
        try:
            start = saved.position if saved else None
            self.input_fn = make_input_fn(self._config, "train", start=start)
        except CheckpointError as error:
            self.input_fn = make_input_fn(self._config, "train")
            found, before = self.input_fn.fingerprints, saved.data if saved else {}
            changed = [what for key, what in _DATA_CHANGES.items() if found[key] != before.get(key)]
            return f"the {' and the '.join(changed)} changed." if changed else str(error)
        return None

    def _compare_workers(self, saved: checkpoints.State | None, precision: str) -> None:
        config, fingerprints = self._config, self.input_fn.fingerprints
        facts = {
            "training data": fingerprints["corpus"],
            "vocabularies": {key: fingerprints[key] for key in fingerprints.keys() - _DATA_CHANGES},
            "seed, batching or length limits": [
                fingerprints["plan"],
                config.batching_for("train").model_dump(mode="json"),
            ],
            "model or training settings": [
                config.model_dump(mode="json", include={"task", "model", "training"}),
                precision,
            ],
        }
        strategies.require_agreement(self._strategy, facts)
        updates = strategies.gather(self._strategy, saved.update if saved else 0)
        if len(set(updates)) > 1:
            raise CheckpointError(
                f"The workers would resume after different updates: {updates}. Give them all "
                "the same --model_dir, on a file system that they share."
            )

    def _claim_folder(self, stack: contextlib.ExitStack) -> None:
        """The chief locks it and saves the config. If that fails, every worker stops."""
        failed = True
        try:
            if self._is_chief:
                lock.hold(self._model_dir, stack)
                if checkpoints.complete(self._model_dir)[-1:] != self._latest:
                    raise CheckpointError(
                        f"Another run has trained in {self._model_dir} since this one began. "
                        "Start again to go on from its last checkpoint."
                    )
                save_config(self._model_dir, self._config)
            failed = False
        finally:
            failures = strategies.gather(self._strategy, int(failed))
        if any(failures):
            raise CheckpointError(f"The chief cannot use {self._model_dir}. Its log says why.")

    def _announce(self) -> None:
        weights = sum(
            each.shape.num_elements() for each in self.task.model.named_weights().values()
        )
        start = f", resuming after update {self.state.update:,}" if self.state.update else ""
        devices = self._strategy.num_replicas_in_sync
        logger.info(f"Training {weights:,} weights on {devices} device{'s' * (devices > 1)}{start}")

    def _is_done(self) -> bool:
        return (
            schedule.share_done(self._config.training, self.state.update, self.state.seconds) >= 1
        )

    def _train(self, monitor: Monitor, received: list[signal.Signals]) -> bool:
        """Returns whether a signal, to any worker, ended it."""
        state, training = self.state, self._config.training
        batches, origin = iter(self._dataset), time.monotonic() - state.seconds
        while True:
            began = time.monotonic()
            rate = schedule.learning_rate(training, state.update, state.seconds)
            scale = state.loss_scale if self._scales_loss else 1.0
            waited = self._accumulate(batches, scale)
            seconds = time.monotonic() - origin
            outcome = self.updater.apply(state.update + 1, rate, scale, seconds, bool(received))
            state.update, state.seconds = state.update + 1, outcome.seconds
            self._watch_overflow(outcome)
            monitor.record(outcome, began, waited)

            last = self._is_done() or bool(outcome.interrupted)
            if last or state.update % training.log_every == 0:
                monitor.report_training(state.update, rate)
            if self._is_chief and (last or state.update % training.checkpoint_every == 0):
                variables, keep = self.updater.variables, training.keep_checkpoints
                self._latest = [checkpoints.save(self._model_dir, state, variables, keep)]
            if last:
                return bool(outcome.interrupted)
            if training.eval_every and state.update % training.eval_every == 0:
                self._evaluate(monitor)

    def _evaluate(self, monitor: Monitor) -> None:
        """On the chief's first device alone, so each example counts once."""
        if self._is_chief and self._eval_input:
            metrics = self.task.evaluate(self._eval_input).metrics
            monitor.report_evaluation(self.state.update, metrics)

    def _accumulate(self, batches: Iterator[dict], loss_scale: float) -> float:
        """Takes the steps of one update. Returns the seconds spent waiting for their batches."""
        waited, local = 0.0, self._strategy.experimental_local_results
        while True:
            began = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - began
            self.updater.step(batch, self.state.update, loss_scale)
            if local(batch["ends_update"])[0]:
                self.state.position = local(batch["position"])[0].numpy().tolist()
                return waited

    def _watch_overflow(self, outcome: Outcome) -> None:
        state = self.state
        if math.isfinite(outcome.gradient_norm):
            if self._scales_loss and state.update % _UPDATES_BETWEEN_SCALE_RISES == 0:
                state.loss_scale *= 2
        elif self._scales_loss and math.isfinite(outcome.loss_total):
            state.loss_scale /= 2
            logger.info(f"update {state.update:,} overflowed float16, and was skipped")
        else:
            raise Error(
                f"Training diverged: the gradient of update {state.update:,} is not finite. No "
                "checkpoint holds it. Lower training.learning_rate or lengthen the warm-up."
            )


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[signal.Signals]]:
    """Collects SIGINT and SIGTERM. A second Ctrl-C is not deferred."""
    received: list[signal.Signals] = []

    def defer(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(signal.Signals(number))

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, defer))
        yield received
