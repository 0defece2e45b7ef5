"""Applies an update's gradients, which are the same on every replica."""

import itertools
from typing import Any

import keras
import tensorflow as tf

from tfseq.config.training import Training
from tfseq.training.task import Task
from tfseq.training.weights import stable_names

Weights = dict[str, keras.Variable]

# By an option of an optimizer that cannot work here, the remedy.
_REFUSED = {
    "gradient_accumulation_steps": "Use batching.max_tokens_per_device",
    "loss_scale_factor": "Mixed precision with float16 scales the loss by itself",
}
# `fit` can honour these. In a task, the config has a setting for each.
_REFUSED_IN_TASK = {
    "clipnorm": "Use training.clip_norm",
    "clipvalue": "Use training.clip_norm",
    "global_clipnorm": "Use training.clip_norm",
    "inner_optimizer": "--mixed_precision float16 scales the loss",
    "use_ema": "Average checkpoints with --average",
}


class FusedAdam:
    """AdamW in one operation for each weight. Each replica updates its own copy."""

    def __init__(self, training: Training, weights: Weights) -> None:
        self._training, self._weights = training, weights
        self.variables = {
            f"{moment}/{name}": tf.Variable(tf.zeros(each.shape), trainable=False)
            for name, each in weights.items()
            for moment in ("adam_mean", "adam_variance")
        }

    def choose_rate(self, of_task: float | None, of_config: float) -> float:
        return of_config if of_task is None else of_task

    def apply(self, gradients: dict[str, tf.Tensor], update: tf.Tensor, rate: tf.Tensor) -> None:
        training = self._training
        decay, beta1, beta2 = training.weight_decay, training.adam_beta1, training.adam_beta2
        powers = {"beta1_power": beta1**update, "beta2_power": beta2**update}
        for name, gradient in gradients.items():
            weight = self._weights[name]
            variable = weight.value
            if decay and weight.ndim > 1:
                shrinking = rate * decay * variable
                tf.raw_ops.AssignSubVariableOp(resource=variable.handle, value=shrinking)
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self.variables[f"adam_mean/{name}"].handle,
                v=self.variables[f"adam_variance/{name}"].handle,
                grad=gradient,
                lr=rate,
                beta1=beta1,
                beta2=beta2,
                epsilon=training.adam_epsilon,
                **powers,
            )
            if weight.constraint:
                weight.assign(weight.constraint(weight))


class OwnOptimizer:
    """The Keras optimizer of a task's `build_optimizer`."""

    def __init__(self, task: Task, optimizer: keras.Optimizer, weights: Weights) -> None:
        # A compiled model's is built as Keras would, so that saved models load as ever.
        built_on = task.model.trainable_weights if task.is_compiled else list(weights.values())
        self._optimizer, self._weights = own_optimizer(task, optimizer, built_on), weights
        self.variables = {
            name: each.value for name, each in optimizer_variables(self._optimizer, task).items()
        }
        self._parts = _parts_of(self._optimizer)
        # By an optimizer with a schedule that the task's rate replaces, that schedule.
        self._schedules = {}
        if not task.inherits("learning_rate"):
            self._rate = tf.Variable(0.0, trainable=False)
            for part in self._parts:
                if not isinstance(part.learning_rate, keras.Variable):
                    self._schedules[part] = part._learning_rate
                    part.learning_rate = lambda: self._rate

    def choose_rate(self, of_task: float | None, of_config: float) -> float:
        """The rate of the next update. Of several optimizers, it is the first one's."""
        for part in self._parts:
            if schedule := self._schedules.get(part):
                is_plain = not isinstance(schedule, keras.optimizers.schedules.LearningRateSchedule)
                own = schedule() if is_plain else schedule(part.iterations)
                self._rate.assign(own if of_task is None else of_task)
            elif of_task is not None:
                part.learning_rate = of_task
        return float(tf.convert_to_tensor(self._parts[0].learning_rate))

    def apply(self, gradients: dict[str, tf.Tensor], update: tf.Tensor, rate: tf.Tensor) -> None:
        # Keras clips on each replica, and then sums over them. So the first brings it all.
        context = tf.distribute.get_replica_context()
        given = {}
        for name, each in gradients.items():
            weight, each = self._weights[name], tf.cast(each, self._weights[name].dtype)
            if context.num_replicas_in_sync > 1:
                each *= tf.cast(context.replica_id_in_sync_group == 0, each.dtype)
            given[id(weight)] = each
        # MultiOptimizer wants an entry for each of its variables.
        known = self._optimizer._trainable_variables
        if self._parts == [self._optimizer]:
            known = [each for each in known if id(each) in given]
        self._optimizer.apply([given.get(id(each)) for each in known], known)


def own_optimizer(task: Task, optimizer: Any, variables: list[keras.Variable]) -> keras.Optimizer:
    """Checks and builds it. tfseq scales the loss itself, so a LossScaleOptimizer is unwrapped."""
    if not isinstance(optimizer, keras.Optimizer):
        raise task.fault(f"builds the optimizer {optimizer!r:.80}. Return one of Keras 3.")
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    refused = _REFUSED if task.is_compiled else _REFUSED | _REFUSED_IN_TASK
    for part, (key, remedy) in itertools.product([optimizer, *_parts_of(inner)], refused.items()):
        if getattr(part, key, None):
            raise task.fault(f"has an optimizer with {key}. Remove that. {remedy}.")
    if not optimizer.built:
        optimizer.build(variables)
    if not {*map(id, variables)} <= {*map(id, inner._trainable_variables)}:
        raise task.fault("has trainable weights that its optimizer lacks. Compile it again.")
    return inner


def optimizer_variables(optimizer: keras.Optimizer, task: Task) -> dict[str, keras.Variable]:
    """By their names in a checkpoint. The rate is no state: the code gives it again."""
    state = [each for each in optimizer.variables if each.name != "learning_rate"]
    named = stable_names(state, optimizer.name, task.model)
    return {f"optimizer/{name}": each for name, each in named.items()}


def rate_variables(optimizer: keras.Optimizer) -> dict[str, keras.Variable]:
    """The learning rates that follow no schedule, by their names in a checkpoint."""
    rates = (
        each.learning_rate for each in _parts_of(getattr(optimizer, "inner_optimizer", optimizer))
    )
    return {
        f"learning_rate/{number}": rate
        for number, rate in enumerate(rates)
        if isinstance(rate, keras.Variable)
    }


def _parts_of(optimizer: keras.Optimizer) -> list[keras.Optimizer]:
    """Those of a MultiOptimizer, or the optimizer itself."""
    return list(getattr(optimizer, "optimizers", [optimizer]))


def make_optimizer(task: Task, weights: Weights) -> FusedAdam | OwnOptimizer:
    for name, each in () if task.is_compiled else weights.items():
        if each.dtype != "float32":
            raise task.fault(
                f"trains {name} as {each.dtype}. Keep weights in float32, and use "
                "--mixed_precision."
            )
    if (own := task.build_optimizer()) is not None:
        return OwnOptimizer(task, own, weights)
    return FusedAdam(task.config.training, weights)
