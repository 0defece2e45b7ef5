"""Arranges device batches for a compiled model: its inputs, its targets and their weights."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfseq.adapters.keras_fit import Arrangement, Marks
from tfseq.adapters.keys import Batch
from tfseq.batching.fixed import padded_to, with_fixed_axes
from tfseq.errors import ConfigError
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.graphs import as_written
from tfseq.tables import keys

# The keys of an arranged batch. `ROWS` has the inputs, the targets and their weights.
ROWS, SHARES, ROW_SIZE = "rows", "shares", "row_size"
# With `few_shapes`, a length is rounded up to one of so many in each doubling, or to the shortest.
LENGTHS_IN_OCTAVE, _SHORTEST = 4, 8
_PREFETCHED = 8

Target = str | Sequence[str] | None
Inputs = str | Iterable[str] | None


class ModelBatches:
    """Call it on a dataset of `input_fn`. With `few_shapes`, it pads for a compiler's sake.

    Attributes:
      targets: The batch keys that are predicted, once it has been called.
    """

    def __init__(
        self,
        model: keras.Model,
        input_fn: InputFn,
        target: Target,
        inputs: Inputs,
        few_shapes: bool,
    ) -> None:
        self._model, self._input_fn, self._few_shapes = model, input_fn, few_shapes
        self._target, self._inputs = target, [inputs] if isinstance(inputs, str) else inputs
        self._expected = _declared_inputs(model)
        self._takes_one_tensor = isinstance(inputs, str) or isinstance(model, keras.Sequential)
        self._takes_one_tensor |= keras.backend.is_keras_tensor(self._expected)
        self._takes_one_tensor &= not isinstance(self._expected, dict)

    def __call__(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        spec, marks = dataset.element_spec, Marks.of(self._input_fn)
        usual = Arrangement(spec, self._target, None, marks)
        arrangement = Arrangement(spec, self._target, self._names(usual), marks)
        self.targets, self._spec = arrangement.outputs, spec

        def arranged(batch: Batch) -> dict[str, Any]:
            if self._few_shapes:
                batch = self._in_few_shapes(batch)
            # The weight of a filler stays 0.
            x, y, weights = arrangement(self._without_empty_fillers(batch, arrangement))
            sequences = (batch[key] for key in self._sequence_keys if key in batch)
            return {
                ROWS: (self._as_the_model_takes(x), y, weights),
                SHARES: _shares(batch, self.targets),
                ROW_SIZE: tf.reduce_max([tf.reduce_prod(tf.shape(each)[1:]) for each in sequences]),
                keys.POSITION: batch[keys.POSITION],
                keys.ENDS_UPDATE: batch[keys.ENDS_UPDATE],
            }

        return dataset.map(as_written(arranged)).prefetch(_PREFETCHED)

    @property
    def _sequence_keys(self) -> set[str]:
        return set(self._input_fn.split.stages.features.values())

    def _names(self, usual: Arrangement) -> list[str] | None:
        """The batch keys that the model takes: as given, as it names them, or the only choice."""
        if self._inputs is not None:
            return list(self._inputs)
        if isinstance(self._expected, dict):
            return list(self._expected)
        names = [each.name for each in keras.tree.flatten(self._expected) if each is not None]
        if len(names) > 1 or (names and usual.offers(names[0])):
            return names
        if not self._takes_one_tensor:
            return None
        ids = [key for key in usual.inputs if key in self._sequence_keys or key.endswith("_inputs")]
        if len(ids) != 1:
            raise ConfigError(
                f"The model {self._model.name} takes one tensor, but the batches have "
                f"{', '.join(usual.inputs)}. Name the one to give it as `inputs`."
            )
        return ids

    def _as_the_model_takes(self, x: Batch) -> Any:
        if self._takes_one_tensor and len(x) == 1:
            return next(iter(x.values()))
        return tuple(x.values()) if isinstance(self._expected, list | tuple) else x

    def _in_few_shapes(self, batch: Batch) -> Batch:
        batcher, batching = self._input_fn.batcher, self._input_fn.split.batching
        if batching.joins_examples or batching.fixed_shapes:
            return with_fixed_axes(batch, batcher)
        spec = self._spec
        free = {key for key in self._sequence_keys if spec[key].shape[1] is None}
        longest = tf.reduce_max([tf.shape(batch[key])[1] for key in free] or [0])
        shapes = {}
        for key, each in spec.items():
            padding, own = batcher.paddings.get(key), tf.unstack(tf.shape(batch[key]))
            if each.shape.rank > 1:
                # Two sides that share their length make far fewer shapes.
                own[1] = longest if padding and padding.sequence else own[1]
                axes = zip(each.shape[1:], own[1:], strict=True)
                shapes[key] = [own[0], *(known or _rounded_up(size) for known, size in axes)]
        return padded_to(batch, shapes, batcher.paddings)

    def _without_empty_fillers(self, batch: Batch, arrangement: Arrangement) -> Batch:
        """With a token in each filler row, since cuDNN refuses a row that is wholly masked."""
        index = tf.reshape(batch[keys.INDEX], [tf.shape(batch[keys.INDEX])[0], -1])
        is_filler, changed = index[:, 0] < 0, {}
        for name in arrangement.contents.sequences:
            own, encoder = keys.keys_of(name), self._input_fn.encoders.get(name)
            # Neither the padding nor the id 0, which Keras masks.
            token = 2 if encoder and encoder.pad_id == 1 else 1
            for key, value in ((own.ids, token), (own.length, 1), (own.segment_ids, 1)):
                if key in batch:
                    changed[key] = _with_first(batch[key], is_filler, value)
        return batch | changed


def _declared_inputs(model: keras.Model) -> Any:
    """The inputs of a functional model, in their structure, or None."""
    try:
        return model.input
    except (AttributeError, ValueError):
        return None


def _rounded_up(length: tf.Tensor) -> tf.Tensor:
    steps = [
        _SHORTEST * 2**octave * (LENGTHS_IN_OCTAVE + step) // LENGTHS_IN_OCTAVE
        for octave in range(24)
        for step in range(LENGTHS_IN_OCTAVE)
    ]
    return tf.gather(steps, tf.searchsorted(steps, length[None])[0])


def _with_first(values: tf.Tensor, rows: tf.Tensor, first: int) -> tf.Tensor:
    """The first entry of each of these rows becomes `first`."""
    places = tf.pad(tf.where(rows), [[0, 0], [0, values.shape.rank - 1]])
    changed = tf.tensor_scatter_nd_update(values, places, tf.fill(tf.shape(places)[:1], first))
    return tf.ensure_shape(changed, values.shape)


def _shares(batch: Batch, targets: Sequence[str]) -> tf.Tensor:
    """For each target, the update's count of the first target divided by its own."""
    of_rows = batch.get(keys.UPDATE_WINDOWS, batch[keys.UPDATE_EXAMPLES])
    counts = [batch.get(keys.update_loss_tokens(each), of_rows) for each in targets]
    counts = tf.cast(tf.maximum(counts, 1), tf.float32)
    return counts[0] / counts
