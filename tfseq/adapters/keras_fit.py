"""Arranges batches for Keras's `fit`."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import tensorflow as tf

from tfseq.adapters import keras_hub_inputs
from tfseq.adapters.contents import Contents
from tfseq.adapters.keys import Batch, require_keys
from tfseq.batching.settings import DEVICE_CAPS
from tfseq.config import MODES
from tfseq.errors import ConfigError
from tfseq.pipeline.input_fn import InputFn
from tfseq.support import graphs
from tfseq.support.graphs import as_written
from tfseq.tables.keys import ENDS_UPDATE, OF_WINDOWS, WEIGHT, keys_of, loss_mask

_CAPPED = (
    "A device cap divides the updates, but Keras would take each part for a whole one. Train with "
    "tfseq.fit, or remove the cap."
)


class Marks(NamedTuple):
    """What the config tells of the features, and their batches cannot."""

    # By feature, the decoder's first input.
    start_ids: Mapping[str, int]
    # The features whose rows begin with BOS themselves.
    with_bos: Collection[str] = ()
    # The features that are not meant as a target: factors, and the scores that a filter reads.
    not_targets: Collection[str] = ()
    # Whether the examples in a row are meant to see each other.
    is_concatenated: bool = False

    @classmethod
    def of(cls, input_fn: InputFn) -> Self:
        """A decoder starts from BOS or, without one, from EOS, or else from padding."""
        start_ids = {name: encoder.pad_id for name, encoder in input_fn.encoders.items()}
        stages = input_fn.split.stages
        for name, axis in stages.schema.axes.items():
            column = stages.schema.columns.get(axis.columns.ids)
            if own := column and column.tokenizer:
                ids = own.bos_id, own.eos_id, own.pad_id
                start_ids[name] = next(each for each in ids if each is not None)
        features = input_fn.config.features
        splits = [input_fn.config.split(mode) for mode in MODES if input_fn.config.has_data(mode)]
        filters = [each for split in splits for each in split.all_transforms]
        scores = [each.settings()["feature"] for each in filters if each.name == "threshold"]
        factors = [name for name, each in features.items() if each.pieces == "all"]
        with_bos = [name for name in features if features[name].bos]
        return cls(start_ids, with_bos, scores + factors, stages.context.is_concatenated)


def for_keras(
    dataset: tf.data.Dataset,
    target: str | Sequence[str] | None = None,
    *,
    inputs: Iterable[str] | None = None,
    start_id: int | None = None,
) -> tf.data.Dataset:
    """Turns batches into `(x, y, sample_weight)`, for `Model.fit`. Most want `tfseq.fit` instead.

    If the target is a sequence, `y` is its ids. `x` then gets `<target>_inputs`: the same ids
    shifted right, with `start_id` at the start of each example. Padding has the weight 0, and so
    has every token outside a loss mask. Wrap your loss in `tfseq.MeanOverTokens`, or Keras will
    count those tokens when it takes the mean.

    Args:
      dataset: Batches from an `input_fn` or from `tfseq.batches`, without a device cap.
      target: The feature to predict, or a list of batch keys, which makes `y` a dict. By default
        it is the first of these that exists: `target`, `label`, the answer's positions, the
        feature with a loss mask, the only label or number, or the only sequence.
      inputs: The keys of `x`. By default, those of all other features. KerasHub's names, such as
        `token_ids` and `padding_mask`, work too, so you can pass a model's `input`.
      start_id: The first input of a sequence target. For a dataset straight from an `input_fn`, it
        is by default the tokenizer's BOS, or else its EOS. If the feature has `bos`, the row
        itself is the input, and `y` is shifted left.
    """
    # Any method of the dataset gives one that no longer knows where it comes from.
    input_fn = getattr(dataset, "_tfseq_input_fn", None)
    marks = Marks.of(input_fn) if input_fn else Marks({})
    if start_id is not None:
        marks = marks._replace(start_ids=collections.defaultdict(lambda: start_id))
    arrangement = Arrangement(dataset.element_spec, target, inputs, marks)
    is_training = not input_fn or input_fn.mode == "train"
    if input_fn and is_training and any(getattr(input_fn.split.batching, k) for k in DEVICE_CAPS):
        raise ConfigError(_CAPPED)

    def arrange(batch: Batch) -> tuple[Batch, Any, Any]:
        is_whole = batch.get(ENDS_UPDATE, True) if is_training else True
        with tf.control_dependencies([graphs.require(is_whole, _CAPPED)]):
            x, y, weights = arrangement(batch | {WEIGHT: tf.identity(batch[WEIGHT])})
        if isinstance(arrangement.target, str):
            return x, y[arrangement.outputs[0]], weights[arrangement.outputs[0]]
        return x, y, weights

    # Without autograph, which would wrap the errors above.
    return dataset.map(as_written(arrange))


class Arrangement:
    """Call it on a batch for the inputs, the targets and their weights, each as a dict.

    Attributes:
      target: As given, or the default.
      inputs, outputs: The keys of the inputs, and those of the targets.
    """

    def __init__(
        self,
        spec: Mapping[str, Any],
        target: str | Sequence[str] | None,
        inputs: Iterable[str] | None,
        marks: Marks,
    ) -> None:
        self.contents = contents = Contents(spec)
        self.target = target = target or _default_target(contents, marks.not_targets)
        # The sequence whose ids are predicted one after another.
        generated, outputs = None, [target] if isinstance(target, str) else list(target)
        if isinstance(target, str) and contents.is_masked_text(target):
            outputs = [f"{target}_labels"]
        elif isinstance(target, str) and f"{target}_ids" in spec:
            generated, outputs = target, [f"{target}_ids"]
        require_keys(outputs, spec, "target")
        offered = [key for key in contents.of_features if key not in outputs]
        offered += [f"{generated}_inputs"] if generated else []
        self._known, self._generated, self._marks = [*offered, *spec], generated, marks
        self.inputs, self.outputs = list(inputs or offered), outputs
        self._hub_names = [
            key for key in self.inputs if key in keras_hub_inputs.NAMES and key not in spec
        ]
        require_keys(
            [key for key in self.inputs if key not in self._hub_names], self._known, "inputs"
        )

    def offers(self, key: str) -> bool:
        return key in self._known or key in keras_hub_inputs.NAMES

    def __call__(self, batch: Batch) -> tuple[Batch, Batch, Batch]:
        generated, contents = self._generated, self.contents
        y = {key: batch[key] for key in self.outputs}
        weights = {key: _weights(batch, contents, key, generated) for key in self.outputs}
        # A pretrained model reads the row as it is, and predicts the token after each.
        if generated and ("token_ids" in self._hub_names or generated in self._marks.with_bos):
            own = keys_of(generated)
            if own.positions in batch and not self._marks.is_concatenated:
                weights[own.ids] *= tf.cast(batch[own.positions] > 0, tf.float32)
            y, weights = tf.nest.map_structure(_shifted_left, (y, weights))
            batch = batch | {f"{generated}_inputs": batch[own.ids]}
        elif generated and {f"{generated}_inputs", "decoder_token_ids"} & {*self.inputs}:
            shifted = _shifted_right(batch, generated, self._start_id(generated))
            batch = batch | {f"{generated}_inputs": shifted}
        named = {
            key: keras_hub_inputs.make(key, batch, contents, generated, self._marks.is_concatenated)
            for key in self._hub_names
        }
        return {key: named[key] if key in named else batch[key] for key in self.inputs}, y, weights

    def _start_id(self, name: str) -> int:
        try:
            return self._marks.start_ids[name]
        except KeyError:
            raise ConfigError(
                f"The decoder of {name} needs a first input, and this dataset does not tell its "
                "tokenizer. Pass start_id, usually the tokenizer's bos_id."
            ) from None


def _default_target(contents: Contents, doubtful: Collection[str]) -> str | list[str]:
    spec, sequences = contents.spec, contents.sequences
    derived = {key for name in sequences for key in keys_of(name)}
    others = [key for key in contents.of_features if key not in (*OF_WINDOWS, *derived)]
    others = [key for key in others if not (contents.is_per_token(key) or key.endswith("_length"))]
    masked = [name for name in (*sequences, *contents.tags) if contents.has_loss_mask(name)]
    if "target" in sequences or "target" in spec:
        return "target"
    if "label" in spec:
        return "label"
    if "start_positions" in spec:
        return ["start_positions", "end_positions"]
    masked, plain = ([x for x in each if x not in doubtful] for each in (masked, others))
    # Where only a score or a factor is left beside the texts, either could be meant.
    is_in_doubt = any(each in spec for each in doubtful)
    if len(found := masked or plain or ([] if is_in_doubt else sequences)) == 1:
        return found[0]
    choices = sequences + contents.tags + others
    raise ConfigError(f"Which feature is predicted? Pass target=, one of {choices}.")


def _weights(batch: Batch, contents: Contents, key: str, generated: str | None) -> tf.Tensor:
    """The example's weight or, where each token is predicted, that of each token."""
    if key in contents.tags:
        name, sequence = key, contents.tagged_text(key)
    elif generated or contents.is_masked_text(key.removesuffix("_labels")):
        name = sequence = generated or key.removesuffix("_labels")
    else:
        return batch[WEIGHT]
    own = keys_of(sequence)
    if own.segment_ids in batch:
        padded = tf.pad(batch[WEIGHT], [[0, 0], [1, 0]])
        weights = tf.gather(padded, batch[own.segment_ids], batch_dims=1)
    else:
        weights = contents.real_tokens(batch, sequence, tf.float32) * batch[WEIGHT][:, None]
    return weights * batch[loss_mask(name)] if contents.has_loss_mask(name) else weights


def _shifted_right(batch: Batch, name: str, start_id: int) -> tf.Tensor:
    own = keys_of(name)
    shifted = tf.pad(batch[own.ids][:, :-1], [[0, 0], [1, 0]], constant_values=start_id)
    if own.segment_ids in batch:
        return tf.where(batch[own.positions] == 0, start_id, shifted)
    return shifted


def _shifted_left(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values[:, 1:], [[0, 0], [0, 1]])
