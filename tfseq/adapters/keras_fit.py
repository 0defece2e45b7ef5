"""Arranges batches for Keras's `fit`."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfseq.adapters.keys import Batch, require_keys
from tfseq.errors import ConfigError
from tfseq.rows.keys import BOOKKEEPING, OF_WINDOWS, UPDATE_EXAMPLES, is_corpus_number, keys_of


def for_keras(
    dataset: tf.data.Dataset,
    target: str | Sequence[str] | None = None,
    *,
    inputs: Sequence[str] | None = None,
    start_id: int = 0,
) -> tf.data.Dataset:
    """Turns batches into `(x, y, sample_weight)`, for `Model.fit` on one device.

    For a sequence target, `y` is its ids, the weight is 0 on padding, and `x` gets
    `<target>_inputs`: the ids shifted right, with `start_id` at the start of each example.

    Args:
      dataset: Batches from an `input_fn` or from `tfseq.batches`.
      target: The feature to predict, or several batch keys for a dict as `y`. By default
        "target", "label", the answer's positions, or a lone sequence feature.
      inputs: The keys of `x`. By default those of all other features.
      start_id: The first input of a sequence target, usually the tokenizer's `bos_id`. The
        feature then needs no `bos` of its own, which would be predicted like any other id.
    """
    spec = dataset.element_spec
    target = target or _default_target(spec)
    is_sequence = isinstance(target, str) and f"{target}_ids" in spec
    outputs = [target] if isinstance(target, str) else list(target)
    if is_sequence:
        outputs = [f"{target}_ids"]
    require_keys(outputs, spec, "target")
    offered = [
        key
        for key in [*spec, *([f"{target}_inputs"] if is_sequence else [])]
        if key not in (*outputs, *BOOKKEEPING)
        and not key.endswith("_update_tokens")
        and not is_corpus_number(key, spec.get(key))
    ]
    if UPDATE_EXAMPLES in offered and not spec[UPDATE_EXAMPLES].shape.rank:
        offered.remove(UPDATE_EXAMPLES)
    require_keys(inputs or (), [*offered, *spec], "inputs")

    def arrange(batch: Batch) -> tuple[Batch, Any, Any]:
        weight = batch["weight"]
        if is_sequence:
            shifted, weight = _teacher_forcing(batch, str(target), start_id)
            batch = {**batch, f"{target}_inputs": shifted}
        x = {key: batch[key] for key in inputs or offered}
        if isinstance(target, str):
            return x, batch[outputs[0]], weight
        return x, {key: batch[key] for key in outputs}, dict.fromkeys(outputs, weight)

    return dataset.map(arrange)


def _default_target(spec: Mapping[str, Any]) -> str | list[str]:
    sequences = [key.removesuffix("_length") for key in spec if key.endswith("_length")]
    derived = {key for name in sequences for key in keys_of(name)}
    others = [key for key in spec if key not in (*BOOKKEEPING, *OF_WINDOWS, *derived)]
    # A field with a value for each token, such as a transform adds, is no label.
    others = [key for key in others if spec[key].shape == spec["weight"].shape]
    others = [key for key in others if not is_corpus_number(key, spec[key])]
    if "target" in sequences or "target" in spec:
        return "target"
    if "label" in spec:
        return "label"
    if "start_positions" in spec:
        return ["start_positions", "end_positions"]
    if len(others or sequences) == 1:
        return (others or sequences)[0]
    raise ConfigError(f"Which feature is predicted? Pass target=, one of {sequences + others}.")


def _teacher_forcing(batch: Batch, name: str, start_id: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The shifted ids, and the weight of each token."""
    ids = batch[f"{name}_ids"]
    shifted = tf.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=start_id)
    if f"{name}_segment_ids" not in batch:
        mask = tf.sequence_mask(batch[f"{name}_length"], tf.shape(ids)[1], tf.float32)
        return shifted, mask * batch["weight"][:, None]
    weights = tf.pad(batch["weight"], [[0, 0], [1, 0]])
    return (
        tf.where(batch[f"{name}_positions"] == 0, start_id, shifted),
        tf.gather(weights, batch[f"{name}_segment_ids"], batch_dims=1),
    )
