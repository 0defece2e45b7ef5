"""`batches`: the pipeline from the pool on, for people who have a dataset already."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.batching.batcher import Batcher, Schedule
from tfseq.batching.devices import Worker
from tfseq.config import ConfigLike, Feature, Mode, parse_config
from tfseq.corpus.pools import POOL_EXAMPLES, Examples
from tfseq.errors import DataError, suggest
from tfseq.pipeline import position, preflight, stream
from tfseq.rows.base import Field, Rows
from tfseq.rows.encoders import load_encoders
from tfseq.rows.qa.examples import question_columns
from tfseq.rows.windows.settings import per_token_ranks

# A text that needs windows is some tens of sentences long.
_POOL_DOCUMENTS = 2**12


def batches(
    dataset: tf.data.Dataset,
    config: ConfigLike,
    mode: Mode = "train",
    input_context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """Tokenizes, filters, plans and pads a dataset of single examples, in one pass over it.

    Shuffling the corpus, repeating and resuming are the caller's. `index` counts the dataset's
    elements, and a length order holds within each pool.

    Args:
      dataset: Dicts with a key for each feature. Other keys are left out. Every worker must
        pass the same examples in the same order, unsharded.
      config: The result of `load_config`, or what it takes. It needs no `data`.
      mode: "train" filters, and shuffles inside a pool. "eval" and "infer" drop nothing.
      input_context: As `distribute_datasets_from_function` passes it.
    """
    config = parse_config(config)
    batching = config.batching_for(mode)
    worker = Worker.from_context(input_context)
    per_token = per_token_ranks(config.features) if config.task == "qa" else {}
    plain = {name: each for name, each in config.features.items() if name not in per_token}
    features = _present_features(dataset.element_spec, plain, mode)

    @tf.autograph.experimental.do_not_convert
    def columns(example: Mapping[str, Any]) -> Examples:
        picked = {name: _batchable(features[name], example[name]) for name in features}
        return picked | (question_columns(example, config, mode) if config.task == "qa" else {})

    examples = dataset.map(columns)
    with tf.init_scope():
        encoders = load_encoders(config, mode)
        maker = stream.row_maker(config, mode, encoders, examples.element_spec, from_files=False)
    batcher = Batcher(config, mode, maker, sample=None)
    ceiling = preflight.tightest_ceiling(batching, maker)
    pool_size = batching.pool_size or (_POOL_DOCUMENTS if config.windows else POOL_EXAMPLES)

    def tokenize(pool: tf.Tensor, examples: Examples) -> Rows:
        records = {name: _column(name, features.get(name), examples[name]) for name in examples}
        size = tf.shape(records[next(iter(features))])[0]
        index = pool * pool_size + tf.range(tf.cast(size, tf.int64))
        rows, outcomes = maker({**records, "index": index, "malformed": index < 0})
        if worker.first_replica == 0:
            stream.log_outcomes(outcomes, mode, pool, wanted=tf.constant(True))
        if mode == "train":
            _require(
                (pool > 0) | (tf.size(rows.sizes) > 0),
                "Training keeps none of the first {} examples: they are empty or too "
                "long. Check them, raise max_length, or set `overflow: truncate`.",
                size,
            )
        if ceiling:
            largest, example = preflight.largest_row(rows)
            fits = _require(
                largest <= ceiling[1],
                f"Example {{}} takes up {{}} tokens, but batching.{ceiling[0]} is {ceiling[1]}. "
                f"Raise it, or {preflight.SHORTER_ROWS}.",
                example,
                largest,
            )
            # The plan would fail too, with no word of why, and must not get there first.
            with tf.control_dependencies([fits]):
                rows = rows._replace(sizes=tf.identity(rows.sizes))
        return rows

    def schedule(pool: tf.Tensor, examples: Examples) -> Schedule:
        epoch = tf.zeros_like(pool)
        rows, updates = batcher.plan(tokenize(pool, examples), epoch, pool)
        positions = position.positions(epoch, pool, updates.nrows(), check=0)
        return batcher.schedule(rows, updates, positions, worker)

    return stream.device_batches(examples.batch(pool_size).enumerate(), schedule, batcher, worker)


def _present_features(spec: Any, features: Mapping[str, Feature], mode: Mode) -> dict[str, Feature]:
    if not isinstance(spec, Mapping):
        raise DataError(
            f"The dataset's elements are {spec}. Map them to dicts with the keys {list(features)}."
        )
    for name, feature in features.items():
        if name not in spec:
            if mode == "train" and name != "weight":
                raise DataError(f"The dataset has no key {name!r}. {suggest(name, spec)}")
        elif not _suits(feature, spec[name]):
            wanted = "an array of integers of known rank" if feature.type == "ids" else "one value"
            raise DataError(
                f"The dataset's {name!r} is {spec[name]}, but a {feature.type} feature takes "
                f"{wanted}{', a string' if feature.type == 'text' else ''}. Pass single "
                "examples, not batches."
            )
    return {name: feature for name, feature in features.items() if name in spec}


def _suits(feature: Feature, spec: Any) -> bool:
    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec):
        return False
    if feature.type == "ids":
        return spec.dtype.is_integer and bool(spec.shape.rank)
    if feature.type == "label" and spec.dtype.is_floating:
        return False
    return not spec.shape.rank and (feature.type != "text" or spec.dtype == tf.string)


def _batchable(feature: Feature, value: Field) -> Field:
    """An example's value in a form that `Dataset.batch` can stack, whatever its length."""
    if feature.type != "ids":
        return tf.ensure_shape(value, [])
    if isinstance(value, tf.RaggedTensor):
        return value.with_row_splits_dtype(tf.int64)[None]
    return tf.RaggedTensor.from_tensor(value[None], ragged_rank=value.shape.rank)


def _column(name: str, feature: Feature | None, values: Field) -> Field:
    """A pool's values as the block store would give them."""
    if feature is None:
        return values.merge_dims(1, 2) if isinstance(values, tf.RaggedTensor) else values
    if feature.type == "text":
        return values
    if feature.type == "number":
        is_text = values.dtype == tf.string
        return tf.strings.to_number(values) if is_text else tf.cast(values, tf.float32)
    if feature.type == "ids":
        ids = values.merge_dims(1, 2)
        return ids.with_flat_values(_below(name, ids.flat_values, feature.embedding_rows))
    if values.dtype != tf.string:
        return _below(name, values, len(feature.names or ()))
    if not feature.names:
        return _below(name, tf.strings.to_number(values, tf.int64), None)
    distinct, which = tf.unique(values)
    matches = distinct[:, None] == tf.constant(feature.names)
    unknown = tf.boolean_mask(distinct, ~tf.reduce_any(matches, axis=1))
    _require(
        tf.size(unknown) == 0,
        f"features.{name}.names lacks {{}}, which the dataset holds. Add it.",
        unknown[:1],
    )
    return tf.gather(tf.argmax(matches, axis=1, output_type=tf.int32), which)


def _below(name: str, ids: tf.Tensor, limit: int | None) -> tf.Tensor:
    limit = limit or tf.int32.max
    ids = tf.cast(ids, tf.int64)
    outside = tf.boolean_mask(ids, (ids < 0) | (ids >= limit))
    _require(
        tf.size(outside) == 0,
        f"In the dataset, {name} holds {{}}, but its ids go from 0 to {limit - 1}. Correct the "
        "data, or its embedding_rows or names.",
        outside[:1],
    )
    return tf.cast(ids, tf.int32)


def _require(condition: tf.Tensor, template: str, *values: tf.Tensor) -> tf.Operation:
    return tf.debugging.Assert(condition, [tf.strings.format(template, values)])
