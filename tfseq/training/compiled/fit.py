"""`tfseq.fit` and `tfseq.evaluate`."""

import contextlib
import os
import signal
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfseq.config import Config, ConfigLike, load_config
from tfseq.config.training import NO_LIMIT, Model
from tfseq.errors import CheckpointError, ConfigError
from tfseq.support.log import logger
from tfseq.support.writing import remove
from tfseq.training import schedule, strategies
from tfseq.training.checkpoints import Fitted
from tfseq.training.compiled import scoring
from tfseq.training.compiled.batches import ROW_SIZE, ROWS, Inputs, Target
from tfseq.training.compiled.callbacks import Memory, for_worker
from tfseq.training.compiled.task import CompiledTask, check_compiled, strategy_of
from tfseq.training.device_cap import Shape
from tfseq.training.model_dir import config_for
from tfseq.training.optimizers import rate_variables
from tfseq.training.run import Run
from tfseq.training.updater import Updater

# Counting an epoch's updates costs a pass, which a progress bar is worth up to so many examples.
_MOST_EXAMPLES_COUNTED = 250_000
_BATCH_HOOKS = ("on_batch_end", "on_train_batch_end", "on_test_batch_end")


def fit(
    model: keras.Model,
    config: ConfigLike,
    *,
    epochs: int | None = None,
    model_dir: str | os.PathLike[str] | None = None,
    callbacks: Iterable[keras.callbacks.Callback] | None = None,
    target: str | Sequence[str] | None = None,
    inputs: str | Iterable[str] | None = None,
    verbose: int | str = "auto",
    restart_data: bool = False,
    new_phase: bool = False,
) -> keras.callbacks.History:
    """Trains a compiled Keras model on `data.train`, and scores it on `data.eval` after each epoch.

    The loss and the metrics are means over the real tokens or examples. The weights do not depend
    on the devices, which are those of the strategy or the distribution that the model was built in.

    Args:
      model: A compiled model. Its optimizer, loss and metrics are used.
      config: The result of `load_config`, or what it takes.
      epochs: How many passes over the data, counted from the run's first. By default the config's
        `training` says when to stop, or else it is 1.
      model_dir: A folder for checkpoints. If it has one, the run goes on exactly where that was.
      callbacks: Keras's callbacks. A batch is for them one update.
      target: The feature to predict or, for a model with several outputs, a batch key for each. By
        default it is chosen as in `for_keras`.
      inputs: The batch keys to give to the model. By default, those that its inputs are named
        after or, if it takes one tensor, the only ids.
      verbose: As in Keras: 0 is silent, 1 shows a progress bar, and 2 a line for each epoch.
      restart_data: If the data has changed since the checkpoint, keeps the weights and reads the
        data from its start. Without this, such a change is an error.
      new_phase: If the mix or the budget has changed, goes on in a new phase.

    Returns:
      Keras's `History`, with the epochs before a restart too.

    Raises:
      tfseq.Error: For any fault in the config, the files, the model or the checkpoint.
    """
    _prepare_for(model)
    if epochs is not None and not (isinstance(epochs, int | np.integer) and epochs >= 1):
        raise ConfigError(f"epochs is {epochs!r}. Pass a whole number from 1.")
    given = list(callbacks or ())
    backups = [each for each in given if isinstance(each, keras.callbacks.BackupAndRestore)]
    # That callback would restore the weights, but not the place in the data.
    folder = model_dir or (backups[0].backup_dir if backups else None)
    folder = None if folder is None else os.fspath(folder)
    config = config_for(folder, config) if folder else load_config(config)
    every = next((each.save_freq for each in backups if each.save_freq != "epoch"), None)
    run = _Fit(
        model, _with_limits(config, epochs, every), folder, target, inputs, restart_data, new_phase
    )
    history = run.run([each for each in given if each not in backups], verbose)
    if backups and backups[0].delete_checkpoint and not model_dir:
        run.delete_checkpoints()
    return history


def evaluate(
    model: keras.Model,
    config: ConfigLike,
    *,
    target: str | Sequence[str] | None = None,
    inputs: str | Iterable[str] | None = None,
    verbose: int | str = "auto",
) -> dict[str, float]:
    """Returns a compiled model's loss and metrics on `data.eval`, by their names in Keras.

    Each is a mean over all real tokens or examples, however those are batched.

    Args:
      model: A compiled model.
      config: The result of `load_config`, or what it takes.
      target: As in `fit`.
      inputs: As in `fit`.
      verbose: 0 is silent. Otherwise it shows a progress bar.
    """
    _prepare_for(model)
    task = CompiledTask(_without_model(load_config(config)), "eval", model)
    scorer = scoring.Scorer(task, "eval", target, inputs)
    shown = verbose if strategies.is_chief(strategy_of(model)) else 0
    bar = keras.callbacks.CallbackList(
        add_progbar=bool(shown), model=model, verbose=shown, epochs=1, steps=None
    )
    return scorer(bar, logs_batches=bool(shown))


def _prepare_for(model: Any) -> None:
    check_compiled(model)
    if scoring.is_on_jax():
        # It can be changed only until TensorFlow has started.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")


def _without_model(config: Config) -> Config:
    return config.model_copy(update={"model": Model()})


def _with_limits(config: Config, epochs: int | None, checkpoint_every: int | None) -> Config:
    """`training.updates` counts only if the config gives it."""
    training = config.training
    updates = training.updates if "updates" in training.model_fields_set else NO_LIMIT
    has_limit = updates < NO_LIMIT or training.max_minutes
    limits = {
        "updates": updates,
        "epochs": int(epochs or training.epochs or not has_limit) or None,
        "checkpoint_every": checkpoint_every or training.checkpoint_every,
    }
    return _without_model(
        config.model_copy(update={"training": training.model_copy(update=limits)})
    )


class _Fit(Run):
    task: CompiledTask

    def __init__(
        self,
        model: keras.Model,
        config: Config,
        model_dir: str | None,
        target: Target,
        inputs: Inputs,
        restart_data: bool,
        new_phase: bool,
    ) -> None:
        scales_loss = isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
        strategy, precision = strategy_of(model), "float16" if scales_loss else "float32"
        super().__init__(
            config, model_dir, strategy, precision, scoring.for_backend(config, "train"), new_phase
        )
        self.task = task = CompiledTask(config, "train", model)
        self._arranged_as = target, inputs
        self._feed = scoring.feed_for(task, self.input_fn, target, inputs)
        self._begin(restart_data, "{}=True".format)
        if self._latest and not self.state.fitted:
            raise CheckpointError(
                f"{model_dir} holds a run of `tfseq train`. Give fit another model_dir; "
                "training.init_from can start from these weights."
            )
        self._scorer = self._scorer_of_eval()
        batching = config.batching_for("train")
        if scoring.is_on_jax():
            from tfseq.training.compiled.on_jax import JaxUpdater

            if batching.finds_cap:
                raise ConfigError("On JAX, max_tokens_per_device cannot be auto. Give a number.")
            self.updater = JaxUpdater(task, batching)
        else:
            has_cap = batching.max_tokens_per_device or batching.max_sentences_per_device
            self.updater = Updater(
                task,
                strategy,
                self._feed.dataset.element_spec,
                scoring.compiles_with_xla(model, self.input_fn),
                at_once=not (has_cap or scales_loss),
            )
        # A callback may change the rate, so here it is part of a run's state.
        self._rates = rate_variables(model.optimizer)
        self.updater.variables = {**self.updater.variables, **self._rates}
        self._restore()
        self._fitted = self.state.fitted = self.state.fitted or Fitted()

    def run(self, given: list[keras.callbacks.Callback], verbose: Any) -> keras.callbacks.History:
        model = self.task.model
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._session())
            scratch = None if self._is_chief else stack.enter_context(tempfile.TemporaryDirectory())
            self._start(for_worker(given, scratch), verbose if self._is_chief else 0)
            # Without a folder, there is nothing to save before the process ends.
            with strategies.deferred_signals(bool(self._model_dir)) as received:
                interrupted = False
                while not (interrupted or model.stop_training or self._is_over):
                    interrupted = self._epoch(received)
            if not interrupted:
                model.optimizer.finalize_variable_values(model.trainable_weights)
                self._callbacks.on_train_end(
                    {name: values[-1] for name, values in model.history.history.items()}
                )
        if interrupted or received:
            logger.info(f"Stopped after update {self.state.update:,}. Call fit again to resume.")
            signal.raise_signal(received[0] if received else signal.SIGTERM)
        return model.history

    def delete_checkpoints(self) -> None:
        if self._is_chief and self._latest:
            remove(os.path.dirname(self._latest))

    def _scorer_of_eval(self) -> scoring.Scorer | None:
        if not self._config.has_data("eval"):
            return None
        return scoring.Scorer(self.task, "eval", *self._arranged_as, self.state.found_cap)

    def _open_feeds(self) -> None:
        self._feed = scoring.feed_for(self.task, self.input_fn, *self._arranged_as)
        self._scorer = self._scorer_of_eval()

    def _shape_of(self, batch: Any) -> Shape:
        inputs, sizes = (
            self._feed.on_each_replica(tf.nest.flatten(batch[key])[0]) for key in (ROWS, ROW_SIZE)
        )
        shapes = (Shape(len(x), int(size)) for x, size in zip(inputs, sizes, strict=True))
        return max(shapes, key=lambda shape: shape.tokens)

    @property
    def _is_over(self) -> bool:
        return schedule.is_over(self._config.training, self.state)

    def _start(self, own: list[keras.callbacks.Callback], verbose: Any) -> None:
        model, fitted = self.task.model, self._fitted
        training, steps = self._config.training, None
        if verbose and sum(self.input_fn.split.sizes) <= _MOST_EXAMPLES_COUNTED:
            steps = min(self.input_fn.stats()["updates_per_epoch"], training.updates)
        self._callbacks = keras.callbacks.CallbackList(
            own,
            add_history=True,
            add_progbar=verbose != 0,
            model=model,
            verbose=verbose,
            # Keras needs a number, though a limit on updates or minutes tells none.
            epochs=training.epochs or 1,
            steps=steps,
        )
        self._logs_batches = verbose not in (0, 2) or any(map(_reads_batch_logs, own))
        self._memory, model.stop_training = Memory(own), False
        self._count_epochs()
        self._callbacks.on_train_begin()
        if self._latest:
            self._memory.restore(fitted.callbacks, self._latest)
            model.stop_training = self._memory.has_stopped_early
        history = next(
            x for x in self._callbacks.callbacks if isinstance(x, keras.callbacks.History)
        )
        history.epoch, history.history = list(fitted.epochs), dict(fitted.history)
        model.history = history

    def _epoch(self, received: list[signal.Signals]) -> bool:
        """Trains to the end of an epoch or of the run. Returns whether a signal ended it."""
        model, state, fitted, callbacks = self.task.model, self.state, self._fitted, self._callbacks
        epoch, rates = state.epochs, {name: np.asarray(x) for name, x in self._rates.items()}
        callbacks.on_epoch_begin(epoch)
        # In the middle of an epoch, a scheduler has had its say already.
        for name in rates if fitted.updates else ():
            self._rates[name].assign(rates[name])
        sums = np.array(fitted.sums or np.zeros(2 + self.task.figure_count))
        is_cut_short = interrupted = False
        while state.epochs == epoch and not is_cut_short:
            callbacks.on_train_batch_begin(fitted.updates)
            outcome = self._update(0.0, received)
            sums += np.concatenate([outcome[:2], outcome.figures])
            callbacks.on_train_batch_end(
                fitted.updates, self.task.logs(sums) if self._logs_batches else {}
            )
            fitted.updates, fitted.sums = fitted.updates + 1, sums.tolist()
            interrupted = bool(outcome.interrupted)
            is_cut_short = interrupted or model.stop_training or self._is_over
            is_due = is_cut_short or self._is_due(self._config.training.checkpoint_every)
            if is_due and state.epochs == epoch:
                self._save_with_callbacks()
        if interrupted and state.epochs == epoch:
            return True
        logs = self.task.logs(sums)
        if self._scorer:
            scores = self._scorer(callbacks, self._logs_batches)
            logs |= {f"val_{name}": each for name, each in scores.items()}
        callbacks.on_epoch_end(epoch, logs)
        model.stop_training = any(strategies.gather(self._strategy, int(model.stop_training)))
        if state.epochs > epoch:
            fitted.updates, fitted.sums = 0, []
            fitted.epochs = list(model.history.epoch)
            fitted.history = keras.tree.map_structure(_plain, model.history.history)
            self._save_with_callbacks()
        return interrupted

    def _save_with_callbacks(self) -> None:
        if self._model_dir:
            self._fitted.callbacks = self._memory.numbers()
            self._save(self._memory.weights())


def _reads_batch_logs(callback: keras.callbacks.Callback) -> bool:
    """Working the logs out costs time, so it is left out unless a callback has such a hook."""
    base = keras.callbacks.Callback
    return any(
        hook in vars(callback) or getattr(type(callback), hook) is not getattr(base, hook)
        for hook in _BATCH_HOOKS
    )


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist()
