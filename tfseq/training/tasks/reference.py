"""What the two reference tasks share."""

import functools

import tensorflow as tf

from tfseq.config.training import Model
from tfseq.pipeline.export_requests import Request
from tfseq.pipeline.serving import Preprocessor
from tfseq.training.models import ops
from tfseq.training.task import Task


class ScoresAndLines(dict):
    """Scores, with the predictions that they were made of, so that --output need not redo them."""

    def __init__(self, scores: dict, lines: list[str]) -> None:
        super().__init__(scores)
        self.lines = lines


class ReferenceTask(Task):
    """Its model has all its weights from the start, and computes in `precision` by itself."""

    defaults = Model().options
    evaluates_unpacked = True

    @functools.cached_property
    def size(self) -> Model:
        return Model.model_validate(self.options)

    def preprocessor(self, request: Request) -> Preprocessor:
        self.preprocessors.append(Preprocessor(self.config, self.encoders, request.held))
        return self.preprocessors[-1]

    def noise(self, training: bool) -> ops.Noise:
        if not training:
            return ops.no_noise
        return ops.Dropout(self.size.dropout, tf.cast(self.model.seeds.state.value, tf.int32))

    def smoothing(self, training: bool) -> float:
        return self.config.training.label_smoothing if training else 0.0

    def architecture(self) -> dict[str, int | str | bool]:
        sizes = self.size.model_dump(exclude={"dropout"})
        return {"task": str(self.config.task), **{f"model.{key}": sizes[key] for key in sizes}}
