"""Measures every example of a split, with the pipeline's own graph."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus.pools import Pools
from tfseq.pipeline.holdout import HELD_OUT
from tfseq.pipeline.input_fn import InputFn
from tfseq.pipeline.stages import Stages
from tfseq.pipeline.stream import scan
from tfseq.report.batches import BatchSizes, batch_sizes
from tfseq.report.finished_rows import token_counts
from tfseq.rows.cutting import content_lengths
from tfseq.rows.tokenizing import Tokenizing
from tfseq.support.ragged import Examples, Field, row_counts, row_maxima, row_numbers, row_sums
from tfseq.support.randomness import hashes
from tfseq.tables.rows import rows_of
from tfseq.tables.schema import TokenAxis
from tfseq.tables.table import Outcomes, Phase, Table
from tfseq.transforms.columns import hashes_of_words, joint_hashes

SHOWN_PLACES = 5
_SHOWN_CHARACTERS = 300

Place = dict[str, Any]


class Measures(NamedTuple):
    """One feature, with an entry for each example. Ready-made ids have no words."""

    # Before any cut, and without BOS and EOS.
    tokens: np.ndarray
    # -1 where there is no id.
    highest_id: np.ndarray
    hash: np.ndarray
    # Whitespace aside.
    hash_of_words: np.ndarray
    unknown: np.ndarray
    words: np.ndarray
    # Whitespace aside.
    characters: np.ndarray
    # Those of `tokens` that are not a template's own.
    tokens_of_words: np.ndarray


@dataclasses.dataclass(frozen=True)
class Survey:
    input_fn: InputFn
    index: np.ndarray
    outcomes: Outcomes
    columns: dict[str, Measures]
    # Of all features but `weight`.
    hash: np.ndarray
    # See `token_counts`.
    token_counts: dict[str, np.ndarray]
    batches: BatchSizes | None

    @property
    def is_kept(self) -> np.ndarray:
        return ~np.any(list(self.outcomes.dropped.values()), axis=0)

    @property
    def filters(self) -> list[str]:
        """The reasons for dropping that are the names of transforms, or the holdout."""
        steps = self.input_fn.split.stages.steps
        named = [step.plugin.short_name for step in steps if step.is_filter]
        return named + [HELD_OUT] * (HELD_OUT in self.outcomes.dropped)

    def places(self, chosen: np.ndarray, feature: str | None = None) -> list[Place]:
        """The first few of these examples, given as a mask or by number, in a feature's file."""
        return [self._place(index, feature) for index in self.index[chosen][:SHOWN_PLACES]]

    def _place(self, index: int, feature: str | None) -> Place:
        found = self.input_fn.locate(index)
        columns = self.input_fn.config.row_settings.columns_of(feature) if feature else found.text
        texts = {name: text for name, text in found.text.items() if name in columns}
        if found.id:
            texts = {"id": found.id, **texts}
        if found.fault:
            texts = {"fault": found.fault}
        return {
            "index": int(index),
            "file": found.files.get(next(iter(columns)), found.file) if feature else found.file,
            "line": found.line,
            "text": {name: shortened(str(text)) for name, text in texts.items()},
        }


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def survey(input_fn: InputFn, replicas: int | None = None) -> Survey:
    """Tokenizes each example once. With `replicas`, it measures an epoch's batches as well."""
    split, purpose = input_fn.split, f"Reading data.{input_fn.mode}"

    def whole(pools: Pools, by_example: bool, by_batch: int | None) -> Any:
        def measure(examples: Examples, pool: tf.Tensor) -> tuple[Any, Any]:
            tables = _tables(split.stages, examples)
            return (
                _measured(input_fn, examples, tables) if by_example else (),
                batch_sizes(input_fn, tables["rows"], pool, by_batch) if by_batch else (),
            )

        label = purpose if by_example else f"Batching data.{input_fn.mode}"
        found = scan(pools, measure, label, input_fn.config)
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *found)

    if replicas and split.settings.is_resampled:
        # Such an epoch repeats some examples and leaves others out, so it needs a pass of its own.
        measured, batches = (
            whole(input_fn.phase.in_order, True, None)[0],
            whole(input_fn.phase.pools, False, replicas)[1],
        )
    else:
        measured, batches = whole(
            input_fn.phase.pools if replicas else input_fn.phase.in_order, True, replicas
        )
    order = np.argsort(measured[0])
    return _survey(
        input_fn, tf.nest.map_structure(lambda each: each[order], measured), batches or None
    )


def survey_sample(input_fn: InputFn) -> Survey:
    sample = input_fn.split.sample
    measured = _measured(input_fn, sample, _tables(input_fn.split.stages, sample))
    return _survey(input_fn, tf.nest.map_structure(np.asarray, measured), None)


def _survey(input_fn: InputFn, measured: Any, batches: BatchSizes | None) -> Survey:
    index, outcomes, columns, joint, counts = measured
    in_order = {name: columns[name] for name in input_fn.config.features if name in columns}
    return Survey(input_fn, index, outcomes, in_order, joint, counts, batches)


def _tables(stages: Stages, examples: Examples) -> dict[Phase, Table]:
    """The table at the end of each phase."""
    tables = {}
    for phase, table in stages.tables(stages.table_of(examples)):
        tables[phase] = table
        if phase == "tokenize":
            tables["ids"] = table
    return tables


def _measured(input_fn: InputFn, raw: Examples, tables: Mapping[Phase, Table]) -> tuple[Any, ...]:
    stages, last, columns = input_fn.split.stages, tables["rows"], {}
    tokenizers = {name: x for x in stages if isinstance(x, Tokenizing) for name in x.tokenizes}
    for name in filter(input_fn.config.features.__contains__, stages.features):
        # Subword sampling would blur the figures of a vocabulary.
        table = tables["tokenize" if input_fn.config.features[name].sampling else "ids"]
        as_read, texts = raw.get(name), None
        if stage := tokenizers.get(name):
            filtered = {key: tables["text"].filtered_text(key) for key in stage.reads}
            as_read, texts = (stage.whole_text(name, raw | each) for each in ({}, filtered))
        columns[name] = _measures(table, table.schema.axes[name], as_read, texts)
    config, index = input_fn.config, raw["index"]
    held = [name for name in config.row_settings.columns if name in raw and name != "weight"]
    joint = joint_hashes(hashes(raw[name]) for name in held)
    return index, last.outcomes, columns, joint, token_counts(config, index, rows_of(last))


def _measures(table: Table, axis: TokenAxis, raw: Field, texts: tf.Tensor | None) -> Measures:
    """The hashes are of the raw value, untouched by noise. The rest follows the transforms."""
    ids, tokenizer = table[axis.columns.ids], table.schema.columns[axis.columns.ids].tokenizer
    flat, tokens = ids.merge_dims(1, -1), tf.cast(ids.row_lengths(), tf.int32)
    unknown = words = characters = tf.zeros_like(tokens)
    in_words = content_lengths(table, axis)
    if tokenizer:
        split = tf.strings.split(texts)
        unknown = row_counts(
            flat, flat.values == (-1 if tokenizer.unk_id is None else tokenizer.unk_id)
        )
        words = tf.cast(split.row_lengths(), tf.int32)
        characters = row_sums(tf.strings.length(split, "UTF8_CHAR"))
    if tokenizer and ids.shape.rank > 2:
        # A limit holds for each text of a list, so its longest counts.
        tokens = row_maxima(ids, tf.cast(ids.values.row_lengths(), tf.int32))
        in_words = tf.cast(flat.row_lengths(), tf.int32)
    if axis.columns.row in table.columns:
        tokens = table.closed_lengths(axis)
    highest = -tf.ones_like(tokens)
    if ids.dtype.is_integer:
        found = tf.math.unsorted_segment_max(flat.values, row_numbers(flat), flat.nrows())
        highest = tf.maximum(found, highest)
    return Measures(
        tokens, highest, hashes(raw), hashes_of_words(raw), unknown, words, characters, in_words
    )
