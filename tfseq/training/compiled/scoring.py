"""The loss and the metrics of a compiled model on a whole split."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfseq.batching.settings import DEVICE_CAPS
from tfseq.config import Config, Mode
from tfseq.errors import DataError
from tfseq.pipeline.input_fn import InputFn, make_input_fn
from tfseq.support.graphs import as_written
from tfseq.training.compiled.batches import Inputs, ModelBatches, Target
from tfseq.training.compiled.task import CompiledTask, strategy_of
from tfseq.training.feed import Feed


def is_on_jax() -> bool:
    return keras.backend.backend() == "jax"


def for_backend(config: Config, mode: Mode) -> Config:
    """On JAX the pipeline gives whole updates, which `JaxSteps` divides. No update changes."""
    if not (is_on_jax() and config.has_data(mode)):
        return config
    batching = config.batching_for(mode).model_copy(update=dict.fromkeys(DEVICE_CAPS))
    return config.with_split(mode, config.split(mode).model_copy(update={"batching": batching}))


def compiles_with_xla(model: keras.Model, input_fn: InputFn) -> bool:
    """XLA compiles for each shape, so on TensorFlow it is used only where those are few."""
    return is_on_jax() or bool(model.jit_compile and input_fn.split.batching.fixed_shapes)


def feed_for(task: CompiledTask, input_fn: InputFn, target: Target, inputs: Inputs) -> Feed:
    """The arranged batches of all replicas. The task is built on them, unless it has been."""
    model = task.model
    batches = ModelBatches(model, input_fn, target, inputs, compiles_with_xla(model, input_fn))
    feed = Feed(strategy_of(model), input_fn, batches)
    if not task.is_built:
        task.build(feed.first_batch, batches.targets)
    return feed


class Scorer:
    """Scores on all devices and workers, each of which gets the same result."""

    def __init__(
        self,
        task: CompiledTask,
        mode: Mode,
        target: Target,
        inputs: Inputs,
        found_cap: int | None = None,
    ) -> None:
        self._task, self._batching = task, task.config.batching_for(mode)
        input_fn = make_input_fn(for_backend(task.config.with_found_cap(found_cap), mode), mode)
        if not any(input_fn.split.sizes):
            raise DataError(f"data.{mode} holds no examples. Check its files.")
        self._dataset = feed_for(task, input_fn, target, inputs).dataset

    def __call__(self, callbacks: keras.callbacks.CallbackList, logs_batches: bool) -> dict:
        callbacks.on_test_begin()
        sums = np.zeros(2 + self._task.figure_count)
        for step, found in enumerate(self._sums_of_steps()):
            callbacks.on_test_batch_begin(step)
            sums += found
            callbacks.on_test_batch_end(step, self._task.logs(sums) if logs_batches else {})
        logs = self._task.logs(sums)
        callbacks.on_test_end(logs)
        return logs

    def _sums_of_steps(self) -> Iterator[np.ndarray]:
        if is_on_jax():
            return self._jax_steps.score(self._dataset, self._batching)
        return (self._step(batch).numpy() for batch in self._dataset)

    @functools.cached_property
    def _jax_steps(self) -> Any:
        from tfseq.training.compiled.on_jax import JaxSteps

        return JaxSteps(self._task)

    @functools.cached_property
    def _step(self) -> Any:
        strategy = strategy_of(self._task.model)
        on_replica = as_written(lambda batch: self._task.sums(batch, training=False)[1])

        def step(batch: Any) -> tf.Tensor:
            return strategy.reduce("SUM", strategy.run(on_replica, (batch,)), axis=None)

        return tf.function(step, [self._dataset.element_spec], autograph=False)
