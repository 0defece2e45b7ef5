"""Brings questions from a user's dataset into the columns that the SQuAD reader stores."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.corpus.dataset_values import in_bounds
from tfseq.corpus.questions.reader import MISPLACED
from tfseq.corpus.questions.token_features import (
    PER_TOKEN,
    SIDES,
    SPAN_KEYS,
    column_names,
    per_token_ranks,
)
from tfseq.errors import DataError
from tfseq.rows.features import Feature
from tfseq.support.ragged import Field


def question_columns(
    example: Mapping[str, Any], features: Mapping[str, Feature], mode: str
) -> dict[str, Field]:
    """The answer and the token features of one example in Hugging Face's or TFDS's layout.

    Lists come as ragged tensors of one row, which `Dataset.batch` can stack.
    """
    ranks = per_token_ranks(features)
    for key in (*SIDES, "answers", *ranks) if mode == "train" else SIDES:
        if key not in example:
            raise DataError(f"The dataset has no key {key!r}, which mode {mode!r} needs. Add it.")
    columns = _answer(example, mode == "train") if "answers" in example else {}
    for name in ranks.keys() & example.keys():
        sides = example[name]
        if not (isinstance(sides, Mapping) and sides.keys() <= set(SIDES)):
            raise DataError(f"The dataset's {name!r} must be a dict of question and/or context.")
        question, context = (
            _entries(name, side, sides.get(side), features[name], ranks[name]) for side in SIDES
        )
        for column, *parts in zip(column_names(name), question, context, strict=True):
            columns[column] = _one_row(tf.concat(parts, 0))
    return columns


def _answer(example: Mapping[str, Any], training: bool) -> dict[str, Field]:
    answers, context = example["answers"], example["context"]
    if not (isinstance(answers, Mapping) and answers.keys() >= {"text", "answer_start"}):
        raise DataError("The dataset's 'answers' must be a dict of text and answer_start.")
    # The blank answer at the end is the first of a question that has none.
    texts = tf.concat([tf.reshape(answers["text"], [-1]), [""]], 0)
    starts = tf.concat([tf.cast(tf.reshape(answers["answer_start"], [-1]), tf.int32), [0]], 0)
    count = 1 if training else tf.minimum(tf.size(texts), tf.size(starts))
    texts, starts = texts[:count], starts[:count]
    is_none = tf.cast(example.get("is_impossible", False), tf.bool) | (
        tf.strings.strip(texts) == ""
    )
    texts, starts = tf.where(is_none, "", texts), tf.where(is_none, 0, starts)
    lengths = tf.strings.length(texts, "UTF8_CHAR")
    inside = tf.clip_by_value(starts, 0, tf.maximum(tf.strings.length(context, "UTF8_CHAR") - 1, 0))
    there = tf.strings.substr(tf.fill([count], context), inside, lengths, "UTF8_CHAR")
    is_placed = tf.reduce_all((there == texts) & (inside == starts))
    if training:
        tf.debugging.Assert(
            is_placed,
            [
                *("Question", example.get("id", example["question"]), "has the answer", texts[0]),
                *("but at its answer_start the context has", there[0], "Correct answer_start."),
            ],
        )
    return {
        "answer_start": tf.where(is_placed, starts[0], MISPLACED),
        "answer_end": tf.where(is_placed, starts[0] + lengths[0], MISPLACED),
    }


def _entries(name: str, side: str, given: Any, feature: Feature, rank: int) -> list[Field]:
    what = f"{name}.{side}"
    dtype = tf.int32 if feature.type == "ids" else tf.float32
    given = tf.zeros([0] * rank, dtype) if given is None else given
    has_spans = isinstance(given, Mapping) and given.keys() >= set(SPAN_KEYS)
    values = given["value"] if has_spans else given
    if not isinstance(values, Field) or values.shape.rank != rank:
        raise DataError(
            f"The dataset's {what} must be an array of rank {rank}, with an entry for each token, "
            "or a dict of such a value, a start and an end, with one for each span."
        )
    count = tf.cast(tf.shape(values)[0], tf.int32)
    edges = [tf.range(count), tf.fill([count], PER_TOKEN)]
    if has_spans:
        edges = [tf.cast(given[key], tf.int32) for key in ("start", "end")]
    return [_ragged(in_bounds(what, feature, values)), *edges, tf.fill([count], SIDES.index(side))]


def _ragged(values: Field) -> Field:
    """Ragged in every axis after the first, as the store's lists are."""
    if isinstance(values, tf.RaggedTensor):
        return values.with_row_splits_dtype(tf.int64).with_flat_values(_ragged(values.flat_values))
    depth = values.shape.rank - 1
    return tf.RaggedTensor.from_tensor(values, ragged_rank=depth) if depth else values


def _one_row(values: Field) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_starts(values, tf.zeros([1], tf.int64), validate=False)
