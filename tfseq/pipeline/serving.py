"""The pipeline for one request: raw columns in, the rows of `infer` out, padded as one batch."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfseq.batching.padding import pad_all
from tfseq.config import Config
from tfseq.corpus.records import Column
from tfseq.pipeline.stages import Stages, stages_for
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support.ragged import Examples
from tfseq.tables import keys
from tfseq.tables.rows import rows_of
from tfseq.tables.table import MALFORMED
from tfseq.transforms.base import MissingColumnError
from tfseq.transforms.settings import TransformPlugin

_SAVED = (tf.Module, tf.Variable, tf.saved_model.experimental.TrackableResource)


class Preprocessor(tf.Module):
    """Holds the transforms of `infer`, and no others. An export must track it.

    `held` describes a request's columns. With `partial`, they are only some of the usual ones,
    and a transform that reads another is left out.
    """

    def __init__(
        self,
        config: Config,
        encoders: Mapping[str, SequenceEncoder],
        held: Sequence[Column],
        partial: bool = False,
    ) -> None:
        super().__init__()
        # Answers are merged over flat windows.
        if config.windows and config.task == "qa":
            flat = config.windows.model_copy(update={"layout": "flat"})
            config = config.model_copy(update={"windows": flat})
        split = config.split_for_other_data("infer")

        def stages_with(*transforms: TransformPlugin) -> Stages:
            own = split.model_copy(update={"transforms": transforms})
            return stages_for(config, "infer", own, encoders, held)

        def applies(transform: TransformPlugin) -> bool:
            try:
                stages_with(transform)
            except MissingColumnError:
                return False
            return True

        self._stages = stages_with(
            *(each for each in split.transforms if not partial or applies(each))
        )
        for step in self._stages.steps:
            if step.calls_python:
                raise step.plugin.fault(
                    "calls Python, which an export cannot hold. Write it in TensorFlow ops."
                )
        # The batch keys of the fields that transforms add.
        self.added = tuple(key for step in self._stages.steps for key in step.adds)
        self.encoders = list(encoders.values())
        self.resources = [each for step in self._stages.steps for each in _resources(step.function)]

    def __call__(self, columns: Examples) -> dict[str, tf.Tensor]:
        counts = [tf.cast(tf.shape(each)[0], tf.int64) for each in columns.values()]
        tf.debugging.Assert(
            tf.reduce_all(tf.stack(counts) == counts[0]),
            [f"Give equally many of each: {', '.join(columns)}."],
        )
        index = tf.range(counts[0])
        table = self._stages({**columns, keys.INDEX: index, MALFORMED: index < 0})
        return pad_all(rows_of(table).all_fields(), self._stages.shapes.paddings)


def _resources(transform: Any) -> Iterator[Any]:
    """The tables and variables that a transform holds or names, which must be saved with it."""
    transform = getattr(transform, "func", transform)
    held = list(getattr(transform, "__dict__", {}).values())
    if inspect.isfunction(transform):
        names = inspect.getclosurevars(transform)
        held += [*names.nonlocals.values(), *names.globals.values()]
    return (each for each in tf.nest.flatten([transform, *held]) if isinstance(each, _SAVED))
