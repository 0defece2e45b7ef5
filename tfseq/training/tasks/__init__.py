"""The choice of a task: a user's own, or the reference task that the config's `task` names."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from tfseq.config import Config, Mode
from tfseq.config.training import ModelPlugin
from tfseq.errors import ConfigError, PluginError
from tfseq.training import inference, weights
from tfseq.training.task import Task, blaming
from tfseq.training.tasks.qa import QuestionAnswering
from tfseq.training.tasks.reference import ReferenceTask
from tfseq.training.tasks.translation import Translation

_TASKS: dict[str | None, type[Task]] = {"translation": Translation, "qa": QuestionAnswering}


def require_tensorflow(what: str) -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise ConfigError(
            f"{what} needs Keras's TensorFlow backend, but Keras runs on {backend}. Set "
            "KERAS_BACKEND=tensorflow. On JAX, use tfseq.fit or input_fn.numpy()."
        )


def with_task(config: Config, task: type[Task] | None) -> Config:
    """The config with this class as its model's `type`, and the same options."""
    if task is None:
        return config
    if not _is_task(task):
        raise PluginError(f"task is {task!r}, which is no subclass of tfseq.Task. Give the class.")
    return config.model_copy(update={"model": ModelPlugin({**config.model.given, "type": task})})


def task_class(config: Config) -> type[Task]:
    if isinstance(plugin := config.model, ModelPlugin):
        if not _is_task(plugin.target):
            raise plugin.fault("is no subclass of tfseq.Task. Name one.")
        return plugin.target
    if config.task not in _TASKS:
        choices = " or ".join(f"`task: {name}`" for name in _TASKS)
        raise ConfigError(
            f"The config has no task, so it names no model. Add {choices}, or name your own with "
            '`model: {type: "module:Name"}`.'
        )
    return _TASKS[config.task]


def make_task(
    config: Config,
    mode: Mode = "infer",
    precision: str = "float32",
    batch_spec: Mapping[str, tf.TensorSpec] | None = None,
) -> Task:
    """The config's task, with an untrained model. `batch_spec` is that of training."""
    require_tensorflow("A tfseq.Task")
    kind = task_class(config)
    with blaming(config):
        task = kind(config, mode, precision)
        if isinstance(task, ReferenceTask):
            task.model = task.build_model()
            return task
        keras.utils.set_random_seed(config.seed % 2**32)
        with _computing_in(precision):
            task.model = task.build_model()
            if not isinstance(task.model, keras.Layer):
                raise task.fault(f"builds {task.model!r:.80}. Return a Keras model.")
            if batch_spec:
                _make_weights(task, batch_spec)
    weights.require_all_in_model(task)
    return task


def _is_task(given: object) -> bool:
    return inspect.isclass(given) and issubclass(given, Task)


def _make_weights(task: Task, batch_spec: Mapping[str, tf.TensorSpec]) -> None:
    """Keras layers make them when first called. Tracing the loss calls them without any data."""

    def eagerly(create: Callable, **settings: Any) -> tf.Variable:
        # A strategy cannot copy a variable to its replicas inside a graph.
        with tf.init_scope():
            return create(**settings)

    def loss(batch: inference.Batch) -> None:
        with tf.variable_creator_scope(eagerly):
            inference.checked_loss(task, batch, training=False)

    tf.function(loss, autograph=False).get_concrete_function(batch_spec)


@contextlib.contextmanager
def _computing_in(precision: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(before if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
