"""The graphs of training: add a step's gradients up, sum them over the replicas, apply them."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.graphs import as_written
from tfseq.support.log import logger
from tfseq.training import penalties, weights
from tfseq.training.inference import Batch
from tfseq.training.optimizers import make_optimizer
from tfseq.training.task import Task

_SEED, _SCALAR = tf.TensorSpec([2], tf.int32), tf.TensorSpec([], tf.float32)
# A SeedGenerator counts its draws in the second word of its state.
DRAWS_A_STEP = 2**16


class Turn(NamedTuple):
    """What an update is given beside its batches."""

    # The updates before it.
    done: int
    rate: float
    loss_scale: float
    # Gives this worker's seconds so far, and whether it got a signal. Both come back averaged.
    status: Callable[[], tuple[float, bool]]


class Outcome(NamedTuple):
    """An update over all devices. Every worker gets the same, and so decides the same."""

    loss_total: float
    loss_count: float
    # The rest of `Task.training_sums`.
    figures: np.ndarray
    seconds: float
    interrupted: float
    # Before clipping.
    gradient_norm: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss_total + self.loss_count + self.gradient_norm)


def step_seed(seed: int, update: int, step: int) -> np.ndarray:
    """Two uint32 words, so that masks follow from the config's seed and the update."""
    return np.random.SeedSequence([seed, update, step]).generate_state(2)


class Updater:
    """Differentiates the summed loss, and divides once by the whole update's count.

    Keras's optimizers cannot accumulate under a strategy. An update that is not finite leaves the
    weights as they were, except with `at_once`: that is for updates of one step, which then need
    one call and no copy of the gradients.
    """

    def __init__(
        self,
        task: Task,
        strategy: tf.distribute.Strategy,
        batch_spec: Any,
        jit_compile: bool,
        at_once: bool = False,
    ) -> None:
        self._task, self._strategy, self._steps, self._at_once = task, strategy, 0, at_once
        trainable = set(map(id, task.model.trainable_weights))
        named = weights.model_weights(task)
        self._weights = {name: each for name, each in named.items() if id(each) in trainable}
        # The "gradient" of such a weight is its next value, as for the scales of float8.
        self._overwritten = {
            name for name, each in self._weights.items() if each.overwrite_with_gradient
        }
        self._random_states = weights.random_states(task)
        self._differentiate = self._gradients_of
        if jit_compile:
            self._differentiate = tf.function(self._gradients_of, autograph=False, jit_compile=True)
        self._reached: set[str] = set()
        self._clear_function: Callable[[], Any]
        if at_once:
            self._whole_function = self._on_replicas(
                self._whole, [batch_spec, _SEED, tf.TensorSpec([4], tf.float32)]
            )
        else:
            self._prepare_steps(batch_spec, len(named))
        with task.blamed(), strategy.scope():
            self.optimizer = make_optimizer(task, self._of_optimizer(self._weights))
        self.variables = weights.model_variables(task) | self.optimizer.variables

    @property
    def trained(self) -> list[tf.Variable]:
        return [each.value for each in self._weights.values()]

    def update(self, batches: Iterable[Batch], turn: Turn) -> Outcome:
        if self._at_once:
            (batch,) = batches
            facts = np.array([turn.done + 1, turn.rate, *turn.status()], np.float32)
            return self._outcome(self._whole_function(batch, self._seed(turn.done), facts))[0]
        for batch in batches:
            self.step(batch, turn.done, turn.loss_scale)
        return self.apply(turn.done + 1, turn.rate, turn.loss_scale, *turn.status())

    def begin_anew(self, batch_spec: Any) -> None:
        """Forgets the steps of this update. Those to come may have other shapes."""
        self._steps = 0
        self._clear_function()
        self.step_function = self._on_replicas(self._step, [batch_spec, _SEED, _SCALAR])

    def step(self, batch: Batch, update: int, loss_scale: float) -> None:
        self.step_function(batch, self._seed(update), loss_scale)
        self._steps += 1

    def apply(
        self, update: int, rate: float, loss_scale: float, seconds: float, interrupted: bool
    ) -> Outcome:
        """`update` counts from 1."""
        self._steps = 0
        result = self._sum_function(*map(float, (loss_scale, seconds, interrupted)))
        outcome, factor = self._outcome(result)
        if outcome.is_finite:
            self.apply_function(*map(float, (update, rate, factor)))
        else:
            self._clear_function()
        return outcome

    def _seed(self, update: int) -> np.ndarray:
        return step_seed(self._task.config.seed, update, self._steps).view(np.int32)

    def _outcome(self, result: Any) -> tuple[Outcome, float]:
        found = self._strategy.experimental_local_results(result)[0].numpy().astype(np.float64)
        total, count = found[:2].tolist()
        seconds, interrupted, norm, factor = found[-4:].tolist()
        return Outcome(total, count, found[2:-4], seconds, interrupted, norm), factor

    def _prepare_steps(self, batch_spec: Any, weights_before: int) -> None:
        with self._strategy.scope():
            self._gradients = {
                name: _local_sum(self._cleared(name, each.shape))
                for name, each in self._weights.items()
            }
            self._sums = _local_sum(tf.zeros([2 + self._task.figure_count]))
        self.step_function = self._on_replicas(self._step, [batch_spec, _SEED, _SCALAR])
        self._sum_function = self._on_replicas(self._sum, [_SCALAR] * 3)
        self.apply_function = self._on_replicas(self._apply, [_SCALAR] * 3)
        self._clear_function = self._on_replicas(self._clear, [])
        with self._task.blamed():
            self.step_function.get_concrete_function()
        if len(weights.model_weights(self._task)) != weights_before:
            raise self._task.fault("makes weights only in training. Build them in build_model.")
        # A weight without a gradient gets no moments, and does not decay.
        for name in self._weights.keys() - self._reached:
            del self._weights[name], self._gradients[name]

    def _note_reached(self, names: Iterable[str]) -> None:
        if self._reached:
            return
        self._reached = set(names)
        if not self._reached:
            raise self._task.fault(
                "has a loss that depends on no trainable weight. Compute it from self.model, in "
                "TensorFlow or Keras operations that have a gradient."
            )
        if unreached := [name for name in self._weights if name not in self._reached]:
            logger.warning(
                f"These have no gradient, and stay as they are: {weights.listed(unreached)}"
            )

    def _on_replicas(self, function: Any, signature: list[Any]) -> Any:
        def on_all(*arguments: Any) -> Any:
            with penalties.recorded_for(self._task.model):
                return self._strategy.run(as_written(function), arguments)

        return tf.function(on_all, signature, autograph=False)

    def _of_optimizer(self, by_name: dict[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in by_name.items() if name not in self._overwritten}

    def _whole(self, batch: Batch, seed: tf.Tensor, facts: tf.Tensor) -> tf.Tensor:
        update, rate, *averaged = tf.unstack(facts)
        gradients, sums = self._local_gradients(batch, seed, tf.constant(1.0))
        gradients, result = self._combined(gradients, sums, 1.0, averaged)
        self._assign(gradients, update, rate, result[-1])
        return result

    def _step(self, batch: Batch, seed: tf.Tensor, loss_scale: tf.Tensor) -> None:
        gradients, sums = self._local_gradients(batch, seed, loss_scale)
        for name, gradient in gradients.items():
            held = self._gradients[name]
            if name in self._overwritten:
                held.assign(tf.maximum(held, gradient), read_value=False)
            else:
                held.assign_add(gradient, read_value=False)
        self._sums.assign_add(sums, read_value=False)

    def _local_gradients(
        self, batch: Batch, seed: tf.Tensor, loss_scale: tf.Tensor
    ) -> tuple[Batch, tf.Tensor]:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        seed = tf.cast(seed + [replica, 0], tf.int64)
        # The masks differ between the replicas.
        for number, state in enumerate(self._random_states):
            state.assign(seed + [0, number * DRAWS_A_STEP])
        gradients, sums = self._differentiate(batch, loss_scale)
        self._note_reached(gradients)
        return gradients, sums

    def _gradients_of(self, batch: Batch, loss_scale: tf.Tensor) -> tuple[Batch, tf.Tensor]:
        with tf.GradientTape() as tape:
            objective, sums = self._task.training_sums(batch)
            scaled = objective * loss_scale
        found = zip(self._weights, tape.gradient(scaled, self.trained), strict=True)
        dense = {name: tf.convert_to_tensor(each) for name, each in found if each is not None}
        return {name: tf.cast(each, tf.float32) for name, each in dense.items()}, sums

    def _sum(self, loss_scale: tf.Tensor, *averaged: tf.Tensor) -> tf.Tensor:
        """Leaves the whole update's gradients on each replica."""
        local = {name: tf.identity(each) for name, each in self._gradients.items()}
        gradients, result = self._combined(local, self._sums, loss_scale, averaged)
        for name, gradient in gradients.items():
            self._gradients[name].assign(gradient, read_value=False)
        return result

    def _combined(
        self, local: Batch, sums: tf.Tensor, loss_scale: Any, averaged: Iterable[tf.Tensor]
    ) -> tuple[Batch, tf.Tensor]:
        """The gradients and sums of all replicas. The sums end with the norm and the factor."""
        context = tf.distribute.get_replica_context()
        sums = tf.concat([sums, tf.stack([*averaged]) / context.num_replicas_in_sync], 0)
        added = self._of_optimizer(local)
        *totals, sums = context.all_reduce(tf.distribute.ReduceOp.SUM, [*added.values(), sums])
        gradients = dict(zip(added, totals, strict=True))
        for name in sorted(local.keys() & self._overwritten):
            gradients[name] = tf.reduce_max(context.all_gather(local[name][None], axis=0), axis=0)

        factor = 1 / (tf.where(sums[1] == 0, 1.0, sums[1]) * loss_scale)
        norm = tf.linalg.global_norm(totals) * factor
        if clip_norm := self._task.clip_norm:
            factor *= clip_norm / tf.maximum(norm, clip_norm)
        return gradients, tf.concat([sums, [norm, factor]], 0)

    def _apply(self, update: tf.Tensor, rate: tf.Tensor, factor: tf.Tensor) -> None:
        self._assign(self._gradients, update, rate, factor)
        self._clear()

    def _assign(self, gradients: Batch, update: tf.Tensor, rate: tf.Tensor, factor: Any) -> None:
        means = {name: each * factor for name, each in self._of_optimizer(gradients).items()}
        self.optimizer.apply(means, update, rate)
        for name in sorted(gradients.keys() & self._overwritten):
            weight = self._weights[name].value
            value = tf.cast(tf.identity(gradients[name]), weight.dtype)
            tf.raw_ops.AssignVariableOp(resource=weight.handle, value=value)

    def _clear(self) -> None:
        for name, each in {**self._gradients, "": self._sums}.items():
            each.assign(self._cleared(name, each.shape), read_value=False)

    def _cleared(self, name: str, shape: Any) -> tf.Tensor:
        return tf.fill(shape, -np.inf) if name in self._overwritten else tf.zeros(shape)


def _local_sum(first: tf.Tensor) -> tf.Variable:
    return tf.Variable(
        first,
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
    )
