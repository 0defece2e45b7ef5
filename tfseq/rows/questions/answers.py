"""From the logits of windows back to one answer for each question."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.errors import ConfigError, DataError


class Answer(NamedTuple):
    """`text` is `context[start:end]`. With no answer it is empty, and both are 0."""

    text: str
    start: int
    end: int
    # The best span's start logit plus its end logit, even if no answer is given.
    score: float
    # The same sum at place 0, in the window where it is lowest.
    no_answer_score: float


class Spans(NamedTuple):
    """Vectors by window or by question, with the meanings that `Answer` gives them."""

    start: tf.Tensor
    end: tf.Tensor
    score: tf.Tensor
    no_answer_score: tf.Tensor


def best_answers(
    results: Iterable[tuple[Mapping[str, Any], tuple[Any, Any]]],
    contexts: Iterable[str | bytes],
    *,
    max_length: int = 30,
    no_answer_threshold: float | None = None,
) -> list[Answer]:
    """Merges the logits of all windows into the best answer to each question, in input order.

    Args:
      results: Pairs of a batch and its `(start_logits, end_logits)`, each shaped like its
        `input_ids`. They cover one eval or infer pass, in any order and either layout.
      contexts: Each question's context in the order of `index`: `input_fn.values("context")`.
      max_length: The most tokens in an answer.
      no_answer_threshold: No answer is given when `no_answer_score` is above `score` by more
        than this. 0 is usual for SQuAD 2.0. With None, every question is answered.
    """
    if max_length < 1:
        raise ConfigError(f"max_length is {max_length}. Pass a positive number of tokens.")
    texts = [tf.compat.as_text(each) for each in contexts]
    parts = [_real_windows(batch, logits, max_length) for batch, logits in results]
    if not parts:
        _check_coverage(np.zeros(0, np.int64), len(texts))
        return []
    index, window, *columns = map(np.concatenate, zip(*parts, strict=True))
    _check_coverage(index, len(texts))
    order = np.lexsort((window, index))
    spans = Spans(*(tf.constant(column[order]) for column in columns))
    merged = merge(spans, index[order], len(texts), no_answer_threshold)
    rows = zip(texts, *(column.numpy().tolist() for column in merged), strict=True)
    return [Answer(text[start:end], start, end, *scores) for text, start, end, *scores in rows]


def best_spans(
    start_logits: tf.Tensor, end_logits: tf.Tensor, offsets: tf.Tensor, max_length: tf.Tensor | int
) -> Spans:
    """The best span of each window's context, over all pairs of start and end."""
    has_text = offsets[:, :, 1] > offsets[:, :, 0]
    starts, ends = (tf.where(has_text, each, -np.inf) for each in (start_logits, end_logits))
    width = tf.shape(starts)[1]
    reach = tf.minimum(max_length, width)
    ends = tf.pad(ends, [[0, 0], [0, reach]], constant_values=-np.inf)
    # reachable[row, i, j] is the logit of ending j tokens after token i.
    reachable = tf.gather(ends, tf.range(width)[:, None] + tf.range(reach), axis=1)
    scores = starts + tf.reduce_max(reachable, axis=2)
    first = tf.argmax(scores, axis=1, output_type=tf.int32)
    last = first + tf.argmax(tf.gather(reachable, first, batch_dims=1), 1, output_type=tf.int32)
    return Spans(
        tf.gather(offsets[:, :, 0], first, batch_dims=1),
        tf.gather(offsets[:, :, 1], tf.minimum(last, width - 1), batch_dims=1),
        tf.reduce_max(scores, axis=1),
        start_logits[:, 0] + end_logits[:, 0],
    )


def merge(
    spans: Spans, question: tf.Tensor, questions: tf.Tensor | int, threshold: float | None
) -> Spans:
    """Keeps the best of each question's windows, and the first of those that tie."""
    score = tf.math.unsorted_segment_max(spans.score, question, questions)
    no_answer = tf.math.unsorted_segment_min(spans.no_answer_score, question, questions)
    count = tf.size(question)
    winners = tf.where(spans.score == tf.gather(score, question), tf.range(count), count)
    # With no text to choose from, none wins, and the question gets the empty span put last.
    best = tf.math.unsorted_segment_min(winners, question, questions)
    if threshold is not None:
        best = tf.where(no_answer - score > threshold, count, best)
    start, end = (tf.gather(tf.pad(edge, [[0, 1]]), best) for edge in (spans.start, spans.end))
    return Spans(start, end, score, no_answer)


_LOGITS = tf.TensorSpec([None, None], tf.float32)
_best_spans = tf.function(
    best_spans,
    [_LOGITS, _LOGITS, tf.TensorSpec([None, None, 2], tf.int32), tf.TensorSpec([], tf.int32)],
    autograph=False,
)


def _real_windows(
    batch: Mapping[str, Any], logits: tuple[Any, Any], max_length: int
) -> list[np.ndarray]:
    """The `index`, the number and the `Spans` of each window that is no filler or padding."""
    offsets, window = np.asarray(batch["offsets"], np.int32), np.asarray(batch["window"])
    pair = [np.asarray(each, np.float32) for each in logits]
    if [each.shape for each in pair] != [offsets.shape[:-1]] * 2:
        raise DataError(
            f"The logits have the shapes {[each.shape for each in pair][:3]}. Pass a pair "
            f"(start_logits, end_logits), each of the batch's shape {offsets.shape[:-1]}."
        )
    index = np.broadcast_to(np.asarray(batch["index"]), window.shape[::-1]).T
    real = (index >= 0) & np.asarray(batch.get("window_mask", True), bool)
    if any(np.isnan(each[real]).any() for each in pair):
        raise DataError("The logits hold NaN, so no answer is best. Check the model's weights.")
    spans = _best_spans(*(each[real] for each in (*pair, offsets)), max_length)
    return [index[real], window[real], *(column.numpy() for column in spans)]


def _check_coverage(index: np.ndarray, questions: int) -> None:
    for example in np.setxor1d(index, np.arange(questions))[:1]:
        lacks = "window" if example < questions else "context"
        raise DataError(
            f"Question {example} has no {lacks}. Pass every batch of one eval or infer pass, and "
            f"one context for each question: there are {questions:,} contexts."
        )
