"""The two graphs of training: one adds a step's gradients up, the other applies an update."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.training.model_dir import model_variables
from tfseq.training.models.ops import Dropout
from tfseq.training.tasks.base import Batch, Task

_SEED, _SCALAR = tf.TensorSpec([2], tf.int32), tf.TensorSpec([], tf.float32)


class Outcome(NamedTuple):
    """An update over all devices. Every worker gets the same, and so decides the same."""

    loss_total: float
    loss_count: float
    real_tokens: float
    padded_tokens: float
    seconds: float
    interrupted: float
    # Before clipping. If it is not finite, the weights were left as they were.
    gradient_norm: float


class Updater:
    """Adam on the summed loss, divided once by the whole update's count.

    Keras's optimizers clip before the sum over replicas and cannot accumulate under a strategy.
    Create this in the strategy's scope.
    """

    def __init__(
        self, task: Task, strategy: tf.distribute.Strategy, batch_spec: Any, jit_compile: bool
    ) -> None:
        self._task, self._strategy, self._steps = task, strategy, 0
        weights = model_variables(task)
        self._weights = list(weights.values())
        self._moments = [(_zeros(each.shape), _zeros(each.shape)) for each in self._weights]
        self._gradients = [_local_sum(each.shape) for each in self._weights]
        self._sums = _local_sum([4])
        # What a checkpoint holds.
        self.variables = dict(weights)
        for name, (mean, variance) in zip(weights, self._moments, strict=True):
            self.variables |= {f"adam_mean/{name}": mean, f"adam_variance/{name}": variance}

        self._differentiate = self._gradients_of
        if jit_compile:
            self._differentiate = tf.function(self._gradients_of, autograph=False, jit_compile=True)
        self.step_function = self._on_replicas(self._step, [batch_spec, _SEED, _SCALAR])
        self.apply_function = self._on_replicas(self._apply, [_SCALAR] * 5)

    def step(self, batch: Batch, update: int, loss_scale: float) -> None:
        entropy = np.random.SeedSequence([self._task.config.seed, update, self._steps])
        self.step_function(batch, entropy.generate_state(2).view(np.int32), loss_scale)
        self._steps += 1

    def apply(
        self, update: int, rate: float, loss_scale: float, seconds: float, interrupted: bool
    ) -> Outcome:
        """`update` counts from 1. The workers' `seconds` and `interrupted` come back averaged."""
        self._steps = 0
        result = self.apply_function(*map(float, (update, rate, loss_scale, seconds, interrupted)))
        return Outcome(*self._strategy.experimental_local_results(result)[0].numpy().tolist())

    def _on_replicas(self, function: Any, signature: list[Any]) -> Any:
        return tf.function(
            lambda *arguments: self._strategy.run(_as_written(function), arguments),
            signature,
            autograph=False,
        )

    def _step(self, batch: Batch, seed: tf.Tensor, loss_scale: tf.Tensor) -> None:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        gradients, sums = self._differentiate(batch, seed + [replica, 0], loss_scale)
        for total, part in zip([*self._gradients, self._sums], [*gradients, sums], strict=True):
            total.assign_add(part, read_value=False)

    def _gradients_of(
        self, batch: Batch, seed: tf.Tensor, loss_scale: tf.Tensor
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        task = self._task
        with tf.GradientTape() as tape:
            loss = task.loss(batch, Dropout(task.config.model.dropout, seed))
            scaled = loss.total * loss_scale
        gradients = [tf.convert_to_tensor(each) for each in tape.gradient(scaled, self._weights)]
        sums = (*loss, task.real_tokens(batch), tf.size(batch[task.ids_key]))
        return gradients, tf.stack([tf.cast(each, tf.float32) for each in sums])

    def _apply(
        self, update: tf.Tensor, rate: tf.Tensor, loss_scale: tf.Tensor, *averaged: tf.Tensor
    ) -> tf.Tensor:
        context = tf.distribute.get_replica_context()
        sums = tf.concat([self._sums, tf.stack(averaged) / context.num_replicas_in_sync], 0)
        local = [*map(tf.identity, self._gradients), sums]
        *gradients, sums = context.all_reduce(tf.distribute.ReduceOp.SUM, local)
        for each in (*self._gradients, self._sums):
            each.assign(tf.zeros(each.shape), read_value=False)

        factor = 1 / (tf.maximum(sums[1], 1.0) * loss_scale)
        norm = tf.linalg.global_norm(gradients) * factor
        if clip_norm := self._task.config.training.clip_norm:
            factor *= clip_norm / tf.maximum(norm, clip_norm)
        tf.cond(
            tf.math.is_finite(norm),
            lambda: self._adam([each * factor for each in gradients], update, rate),
            lambda: None,
        )
        return tf.concat([sums, [norm]], 0)

    def _adam(self, gradients: list[tf.Tensor], update: tf.Tensor, rate: tf.Tensor) -> None:
        """Every replica has the same gradients, and updates its own copy of each variable."""
        training = self._task.config.training
        decay, beta1, beta2 = training.weight_decay, training.adam_beta1, training.adam_beta2
        powers = {"beta1_power": beta1**update, "beta2_power": beta2**update}
        for weight, (mean, variance), gradient in zip(
            self._weights, self._moments, gradients, strict=True
        ):
            if decay and weight.shape.rank > 1:
                tf.raw_ops.AssignSubVariableOp(resource=weight.handle, value=rate * decay * weight)
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=mean.handle,
                v=variance.handle,
                grad=gradient,
                lr=rate,
                beta1=beta1,
                beta2=beta2,
                epsilon=training.adam_epsilon,
                **powers,
            )


# Strategies run AutoGraph over what they are given, which takes seconds and changes nothing here.
_as_written = tf.autograph.experimental.do_not_convert


def _zeros(shape: Any) -> tf.Variable:
    return tf.Variable(tf.zeros(shape), trainable=False)


def _local_sum(shape: Any) -> tf.Variable:
    return tf.Variable(
        tf.zeros(shape),
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
    )
