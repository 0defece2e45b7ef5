"""Measures every example of a split, with the pipeline's own graph."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus.pools import Examples
from tfseq.pipeline.input_fn import InputFn
from tfseq.rows.base import Field, Outcomes
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support.ragged import joined, row_numbers, row_sums

SHOWN_PLACES = 5
_SHOWN_CHARACTERS = 300

Place = dict[str, Any]


class Measures(NamedTuple):
    """One feature, with an entry for each example. The last three are 0 for ready-made ids."""

    # Before any cut, and without BOS and EOS.
    tokens: np.ndarray
    # -1 where there is no id.
    highest_id: np.ndarray
    hash: np.ndarray
    unknown: np.ndarray
    words: np.ndarray
    # Whitespace aside.
    characters: np.ndarray


@dataclasses.dataclass(frozen=True)
class Survey:
    input_fn: InputFn
    index: np.ndarray
    outcomes: Outcomes
    columns: dict[str, Measures]

    @property
    def is_kept(self) -> np.ndarray:
        return ~np.any(list(self.outcomes.dropped.values()), axis=0)

    def places(self, chosen: np.ndarray, feature: str | None = None) -> list[Place]:
        """The first few of these examples, given as a mask or by number, in a feature's file."""
        return [self._place(index, feature) for index in self.index[chosen][:SHOWN_PLACES]]

    def _place(self, index: int, feature: str | None) -> Place:
        found = self.input_fn.locate(index)
        texts = {feature: found.text[feature]} if feature else found.text
        if found.id:
            texts = {"id": found.id, **texts}
        if found.fault:
            texts = {"fault": found.fault}
        return {
            "index": int(index),
            "file": found.files[feature] if feature else found.file,
            "line": found.line,
            "text": {name: shortened(str(text)) for name, text in texts.items()},
        }


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def survey(input_fn: InputFn, sampled: bool = False) -> Survey:
    def measure(records: Examples, outcomes: Outcomes) -> tuple[Any, ...]:
        columns = {
            name: _column(encoder, records[name])
            for name, encoder in input_fn.encoders.items()
            if name in records
        }
        return records["index"], outcomes, columns

    pools = input_fn.scan(measure, f"Reading data.{input_fn.mode}", sampled)
    index, outcomes, columns = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *pools)
    in_order = {name: columns[name] for name in input_fn.config.features if name in columns}
    return Survey(input_fn, index, outcomes, in_order)


def _column(encoder: SequenceEncoder, values: Field) -> Measures:
    ids = encoder.bare_ids(values)
    flat = ids.merge_dims(1, -1)
    unknown = words = characters = tf.zeros([ids.nrows()], tf.int32)
    if encoder.tokenizer:
        split = tf.strings.split(values)
        unk_id = -1 if encoder.tokenizer.unk_id is None else encoder.tokenizer.unk_id
        unknown = row_sums(ids.with_values(tf.cast(ids.values == unk_id, tf.int32)))
        words = tf.cast(split.row_lengths(), tf.int32)
        characters = row_sums(tf.strings.length(split, "UTF8_CHAR"))
    else:
        split = tf.as_string(flat)
    highest = tf.math.unsorted_segment_max(flat.values, row_numbers(flat), flat.nrows())
    return Measures(
        tf.cast(ids.row_lengths(), tf.int32),
        tf.maximum(highest, -1),
        tf.strings.to_hash_bucket_fast(joined(split, " "), 2**63 - 1),
        unknown,
        words,
        characters,
    )
