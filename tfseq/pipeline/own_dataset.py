"""`batches`: the pipeline from the pool on, for people who have a dataset already."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.batching.devices import Worker
from tfseq.config import ConfigLike, Mode, parse_config
from tfseq.config.names import with_names_from_data
from tfseq.corpus.dataset_values import batchable, pool_column, present_features
from tfseq.corpus.questions.token_features import per_token_ranks
from tfseq.corpus.records import Column
from tfseq.corpus.values import ValueSettings
from tfseq.pipeline import position, preflight, statistics, stream
from tfseq.pipeline.stages import stages_for
from tfseq.rows.questions.examples import question_columns
from tfseq.support import graphs, order
from tfseq.support.ragged import Examples
from tfseq.support.randomness import PASS
from tfseq.tables.rows import Rows, rows_of


def batches(
    dataset: tf.data.Dataset,
    config: ConfigLike,
    mode: Mode = "train",
    input_context: tf.distribute.InputContext | None = None,
    *,
    epoch: int = 0,
) -> tf.data.Dataset:
    """Tokenizes, filters, plans and pads a dataset of single examples, in one pass over it.

    Shuffling the corpus, repeating and resuming are the caller's. `index` counts the dataset's
    elements, and a length order holds within each pool.

    Args:
      dataset: Dicts with a key for each feature. Other keys are left out. Every worker must
        pass the same examples in the same order, unsharded.
      config: The result of `load_config`, or what it takes. It needs no corpus, but the
        transforms of the mode's split apply.
      mode: "train" filters, and shuffles inside a pool. "eval" and "infer" drop nothing.
      input_context: As `distribute_datasets_from_function` passes it.
      epoch: Give each pass its number, for another shuffle and other random transforms.
    """
    config = with_names_from_data(parse_config(config))
    batching, settings, is_qa = config.batching_for(mode), config.row_settings, config.task == "qa"
    worker = Worker.from_context(input_context)
    per_token = per_token_ranks(config.features) if is_qa else {}
    wanted = {name: each for name, each in settings.columns.items() if name not in per_token}
    features = present_features(dataset.element_spec, wanted, mode == "train")
    chosen = dict.fromkeys(settings.constant_names, ValueSettings())
    features |= present_features(dataset.element_spec, chosen, training=False)
    pool_size = batching.pool_size or (
        order.POOL_DOCUMENTS if config.windows else order.POOL_EXAMPLES
    )

    @graphs.as_written
    def picked(example: Mapping[str, Any]) -> Examples:
        plain = {name: batchable(name, features[name], example) for name in features}
        return plain | (question_columns(example, config.features, mode) if is_qa else {})

    def columns(pool: tf.Tensor, batch: Examples) -> Examples:
        examples = {
            name: pool_column(name, features.get(name), batch[name], mode) for name in batch
        }
        size = tf.shape(examples[next(iter(features))])[0]
        index = pool * pool_size + tf.range(tf.cast(size, tf.int64))
        passes = tf.zeros_like(index) + tf.cast(epoch, tf.int64)
        return {**examples, "index": index, "malformed": index < 0, PASS: passes}

    pools = dataset.map(picked).batch(pool_size).enumerate()
    traced = tf.function(columns, autograph=False).get_concrete_function(*pools.element_spec)
    with tf.init_scope():
        held = [
            Column(
                name, "text" if each.dtype == tf.string else each.dtype.name, each.shape.rank - 1
            )
            for name, each in traced.structured_outputs.items()
        ]
        stages = stages_for(
            config, mode, config.split_for_other_data(mode), config.encoders(mode), held
        )
    batcher = Batcher(batching, stages.shapes, mode == "train", config.seed, sample=None)
    ceiling = preflight.tightest_ceiling(batching, stages)

    def checked_rows(pool: tf.Tensor, examples: Examples) -> Rows:
        table = stages(examples)
        rows = rows_of(table)
        if worker.first_replica == 0:
            statistics.log_pool(table.outcomes, mode, pool, wanted=tf.constant(True))
        if mode == "train":
            graphs.require(
                (pool > 0) | (tf.size(rows.sizes) > 0),
                "Training keeps none of the first {} examples: they are empty, too long or "
                "filtered out. Check them, raise max_length, or set `overflow: truncate`.",
                tf.size(examples["index"]),
            )
        if ceiling:
            largest, example = preflight.largest_row(rows)
            fits = graphs.require(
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

    def schedule(pool: tf.Tensor, batch: Examples) -> tf.data.Dataset:
        number = tf.cast(epoch, tf.int64)
        rows, updates = batcher.plan(checked_rows(pool, columns(pool, batch)), number, pool)
        positions = position.positions(number, pool, updates.nrows(), version=1, check=0)
        return batcher.schedule(rows, updates, positions, worker)

    # The texts have not been seen, so this is the most that a pool from files usually holds.
    count = stream.pools_at_once(order.POOL_BYTES, config)
    groups = stream.padded_groups(pools, schedule, count)
    return stream.device_batches(groups, batcher, worker)
