"""`tfseq.Trainer`: start or resume, update, save, evaluate, stop."""

import contextlib
import os
import signal
import time
from typing import Any

import tensorflow as tf

from tfseq.batching.fixed import with_fixed_axes
from tfseq.config import ConfigLike
from tfseq.errors import ConfigError, suggest
from tfseq.support.graphs import as_written
from tfseq.support.log import logger
from tfseq.training import checkpoints, schedule, strategies, tasks
from tfseq.training.device_cap import Shape, shape_of
from tfseq.training.feed import Feed
from tfseq.training.model_dir import config_for
from tfseq.training.monitor import Monitor
from tfseq.training.run import Run
from tfseq.training.scoring import BestTracker, EvalSets
from tfseq.training.task import Task
from tfseq.training.updater import Updater

_PRECISIONS = ("float32", "bfloat16", "float16")


class Trainer(Run):
    """Trains a model from Python, as `tfseq train` does.

    Creating a trainer checks the config, the data, the model and the checkpoint. Nothing is
    written to the model's folder until you call `run`.

    Args:
      config: The result of `load_config`, or what it takes.
      model_dir: The folder for checkpoints. If it has one, the run resumes from the last.
      strategy: Where to train. By default, on one device.
      task: A subclass of `tfseq.Task`, in place of the model that the config names.
      precision: "bfloat16" or "float16" computes in that type, with float32 weights.
      jit_compile: Compiles the step with XLA.
      restart_data: If the data has changed since the checkpoint, keeps the weights and reads the
        data from its start. Without this, such a change is an error.
      new_phase: If the mix or the budget has changed, goes on in a new phase, in which each corpus
        goes on where it was.
    """

    updater: Updater

    def __init__(
        self,
        config: ConfigLike,
        model_dir: str | os.PathLike[str],
        strategy: tf.distribute.Strategy | None = None,
        task: type[Task] | None = None,
        *,
        precision: str = "float32",
        jit_compile: bool = False,
        restart_data: bool = False,
        new_phase: bool = False,
    ) -> None:
        tasks.require_tensorflow("Trainer")
        config = tasks.with_task(config_for(os.fspath(model_dir), config), task)
        tasks.task_class(config)
        if precision not in _PRECISIONS:
            raise ConfigError(f"precision is {precision!r}. {suggest(precision, _PRECISIONS)}")
        if jit_compile and not config.batching_for("train").fixed_shapes:
            raise ConfigError(
                "--jit_compile compiles once for each shape of batch, and this config allows "
                "thousands. Add `fixed_shapes: 8` to its batching."
            )
        strategy = strategy or tf.distribute.get_strategy()
        super().__init__(config, os.fspath(model_dir), strategy, precision, new_phase=new_phase)
        self._jit_compile = jit_compile
        self._feed = feed = self._training_feed()
        with strategy.scope():
            self.task = tasks.make_task(config, "train", precision, feed.batch_spec)
        self._begin(restart_data, "--{}".format)
        self._eval_sets = self._sets_to_score()
        self._best = BestTracker(config.training, self._eval_sets, self.state)
        self._stops_early = self._best.is_out_of_patience()
        self.updater = Updater(self.task, strategy, feed.dataset.element_spec, jit_compile)
        self._restore()

    def run(self) -> signal.Signals | None:
        """Trains up to the config's limits. Returns the signal that stopped it earlier, if any."""
        state = self.state
        if self._is_done() and not self._owes_score():
            limit = "training.patience" if self._stops_early else "the limit that it reached"
            logger.info(
                f"{self._model_dir} has finished, after {state.update:,} updates and "
                f"{state.seconds / 60:.1f} minutes. To go on, raise {limit}."
            )
            return None
        with self._session(), contextlib.ExitStack() as stack:
            monitor = Monitor(self._model_dir if self._is_chief else None, self._config.training)
            stack.callback(monitor.close)
            monitor.report_start(state, self.updater.trained, self._strategy.num_replicas_in_sync)
            with strategies.deferred_signals() as received:
                interrupted = self._train(monitor, received) or bool(received)
            if not interrupted and state.scored != state.update:
                self._evaluate(monitor)
        if not interrupted:
            return None
        logger.info(f"Stopped after update {state.update:,}. Run the same command to resume.")
        return received[0] if received else signal.SIGTERM

    def _training_feed(self) -> Feed:
        batcher = self.input_fn.batcher

        def for_xla(dataset: tf.data.Dataset) -> tf.data.Dataset:
            return dataset.map(as_written(lambda batch: with_fixed_axes(batch, batcher)))

        return Feed(self._strategy, self.input_fn, for_xla if self._jit_compile else None)

    def _sets_to_score(self) -> EvalSets | None:
        config = self._config.with_found_cap(self.state.found_cap)
        return EvalSets(self.task, config) if config.has_data("eval") else None

    def _open_feeds(self) -> None:
        self._feed, self._eval_sets = self._training_feed(), self._sets_to_score()

    def _shape_of(self, batch: Any) -> Shape:
        schema = self.input_fn.split.stages.schema
        names = {schema.columns[axis.columns.ids].key for axis in schema.axes.values()}
        own = (self._feed.on_each_replica(batch[name]) for name in names & batch.keys())
        return max((shape_of(x) for tensors in own for x in tensors), key=lambda x: x.tokens)

    def _is_done(self) -> bool:
        return self._stops_early or schedule.is_over(self._config.training, self.state)

    def _owes_score(self) -> bool:
        """Whether the run ended between a checkpoint and the score that would judge it."""
        training, state = self._config.training, self.state
        is_due = self._is_due(training.eval_every) or self._is_done()
        return bool(training.best_metric) and is_due and state.scored != state.update

    def _train(self, monitor: Monitor, received: list[signal.Signals]) -> bool:
        """Returns whether a signal, to any worker, ended it."""
        state, training = self.state, self._config.training
        if self._owes_score():
            self._evaluate(monitor)
        plan = schedule.in_updates(training, state, self.input_fn)
        self._count_epochs()
        while not self._is_done():
            began = time.monotonic()
            with self.task.blamed():
                rate = self.updater.optimizer.choose_rate(
                    self.task.learning_rate(state.update),
                    schedule.learning_rate(plan, state.update, state.seconds),
                )
            outcome = self._update(rate, received)
            monitor.record(outcome, began, self._feed.waited)

            last = self._is_done() or bool(outcome.interrupted)
            if last or self._is_due(training.log_every):
                monitor.report_training(state, rate)
            if last or self._is_due(training.checkpoint_every) or self._owes_score():
                self._save()
            if last:
                return bool(outcome.interrupted)
            if self._is_due(training.eval_every):
                self._evaluate(monitor)
        return False

    def _evaluate(self, monitor: Monitor) -> None:
        """On the chief's first device alone, so each example counts once."""
        state, training = self.state, self._config.training
        state.scored = state.update
        if self._is_chief and self._eval_sets:
            scores = self._eval_sets.evaluate()
            monitor.report_evaluation(state, scores)
            self._best.record(scores)
            if training.best_metric and self._model_dir:
                checkpoints.save_state(self._model_dir, state, training.keep_checkpoints)
        if training.patience:
            stops = self._is_chief and self._best.is_out_of_patience()
            self._stops_early = any(strategies.gather(self._strategy, int(stops)))
            if self._stops_early:
                logger.info(f"Stopping early: no better in {training.patience} evaluations.")
