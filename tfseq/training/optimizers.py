"""Applies an update's gradients, which are the same on every replica."""

import keras
import tensorflow as tf

from tfseq.config.training import Training
from tfseq.training.task import Task
from tfseq.training.weights import stable_names

Weights = dict[str, keras.Variable]

# Keras would apply these to each replica's share, or needs `fit` for them.
_REFUSED = {
    "clipnorm": "Use training.clip_norm",
    "clipvalue": "Use training.clip_norm",
    "global_clipnorm": "Use training.clip_norm",
    "gradient_accumulation_steps": "Use batching.max_tokens_per_device",
    "loss_scale_factor": "--mixed_precision float16 scales the loss",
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

    def apply(self, gradients: list[tf.Tensor], update: tf.Tensor, rate: tf.Tensor) -> None:
        training = self._training
        decay, beta1, beta2 = training.weight_decay, training.adam_beta1, training.adam_beta2
        powers = {"beta1_power": beta1**update, "beta2_power": beta2**update}
        for (name, weight), gradient in zip(self._weights.items(), gradients, strict=True):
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
        if not isinstance(optimizer, keras.Optimizer):
            raise task.fault(f"builds the optimizer {optimizer!r:.80}. Return one of Keras 3.")
        for key, remedy in _REFUSED.items():
            if getattr(optimizer, key, None):
                raise task.fault(f"has an optimizer with {key}. Remove that. {remedy}.")
        self._optimizer, self._weights = optimizer, list(weights.values())
        optimizer.build(self._weights)
        # The rate is no state: a run that resumes takes it from the code again.
        state = [each for each in optimizer.variables if each.name != "learning_rate"]
        named = stable_names(state, optimizer.name)
        self.variables = {f"optimizer/{name}": each.value for name, each in named.items()}

    def choose_rate(self, of_task: float | None, of_config: float) -> float:
        if of_task is not None:
            self._optimizer.learning_rate = of_task
        return float(tf.convert_to_tensor(self._optimizer.learning_rate))

    def apply(self, gradients: list[tf.Tensor], update: tf.Tensor, rate: tf.Tensor) -> None:
        # Keras sums over the replicas once more.
        replicas = tf.distribute.get_replica_context().num_replicas_in_sync
        self._optimizer.apply([each / replicas for each in gradients], self._weights)


def make_optimizer(task: Task, weights: Weights) -> FusedAdam | OwnOptimizer:
    if (own := task.build_optimizer()) is not None:
        return OwnOptimizer(task, own, weights)
    return FusedAdam(task.config.training, weights)
