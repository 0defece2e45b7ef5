"""All that the loop, the checkpoints, the export and the commands know of a task."""

import abc
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import tensorflow as tf

from tfseq.config import Config
from tfseq.pipeline.serving import Preprocessor
from tfseq.rows.encoders import SequenceEncoder
from tfseq.training.models.layers import Layer
from tfseq.training.models.ops import Noise

if TYPE_CHECKING:
    from tfseq.pipeline.input_fn import InputFn

Batch = dict[str, tf.Tensor]


class Loss(NamedTuple):
    """Sums over a batch. An update's loss is its `total` over its `count`, over all devices."""

    total: tf.Tensor
    count: tf.Tensor


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    # What `predict` would write.
    lines: list[str]


class Task(abc.ABC):
    """A model with its loss and its outputs. `__init__` checks the config, and sets `model`."""

    # The key of a batch whose real tokens and padding the progress line reports.
    ids_key: ClassVar[str]
    model: Layer

    def __init__(self, config: Config, encoders: dict[str, SequenceEncoder], precision: str):
        self.config, self.encoders = config, encoders
        # Those that the functions for an export use, which it must track.
        self.preprocessors: list[Preprocessor] = []

    def preprocessor(self, *texts: str, partial: bool = False) -> Preprocessor:
        spec = dict.fromkeys(texts, tf.TensorSpec([None], tf.string))
        self.preprocessors.append(Preprocessor(self.config, self.encoders, spec, partial))
        return self.preprocessors[-1]

    @abc.abstractmethod
    def loss(self, batch: Batch, noise: Noise) -> Loss: ...

    @abc.abstractmethod
    def real_tokens(self, batch: Batch) -> tf.Tensor:
        """How many entries of `batch[ids_key]` are not padding."""

    @abc.abstractmethod
    def evaluate(self, input_fn: "InputFn") -> Evaluation: ...

    @abc.abstractmethod
    def predict(self, input_fn: "InputFn") -> Iterator[str]:
        """One line for each example, in input order."""

    @abc.abstractmethod
    def corpus_at(self, path: str, reference: str | None = None) -> dict[str, Any]:
        """The settings of a split that reads a command's --input and --reference."""

    @abc.abstractmethod
    def serving_function(self) -> tf.types.experimental.PolymorphicFunction:
        """From raw strings to a dict of outputs, with an input signature."""

    @abc.abstractmethod
    def preprocessing_functions(self) -> dict[str, tf.types.experimental.PolymorphicFunction]:
        """Likewise to ids, by signature name. The first is the default."""
