"""Beam search, wholly in the graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

_NEVER = -1e30

# (source, past, ids [rows, beam], position) -> (log probabilities [rows * beam, ids], past)
Step = Callable[[Any, Any, tf.Tensor, tf.Tensor], tuple[tf.Tensor, Any]]


class _Open(NamedTuple):
    """The rows still being searched. A row leaves when it is done, whatever the others do."""

    rows: tf.Tensor
    source: Any
    ids: tf.Tensor
    scores: tf.Tensor
    past: Any


class _Best(NamedTuple):
    """The best finished hypothesis of every row."""

    ids: tf.Tensor
    lengths: tf.Tensor
    scores: tf.Tensor


def beam_search(
    step: Step,
    source: Any,
    past: Any,
    limits: tf.Tensor,
    *,
    start_id: int,
    eos_id: int,
    beam_size: int,
    length_penalty: float,
    prompts: tf.RaggedTensor | None = None,
) -> tf.RaggedTensor:
    """The best ids for each row, without EOS. With EOS they are at most `limits` long.

    `source` is a nest with an entry per row, and `past` one with `beam_size` entries per row.
    A row is done when a finished hypothesis scores as well as the best open one does so far.
    Each row goes on from its entry of `prompts`, which counts neither in its ids nor in its score.
    """
    given = tf.zeros_like(limits) if prompts is None else tf.cast(prompts.row_lengths(), tf.int32)
    limits += given
    count, longest = tf.size(limits), tf.reduce_max(tf.concat([limits, [1]], 0))

    def advance(position: tf.Tensor, open_: _Open, best: _Best) -> tuple[tf.Tensor, _Open, _Best]:
        log_probabilities, past = step(open_.source, open_.past, open_.ids[:, :, -1], position)
        written = position + 1 - tf.gather(given, open_.rows)[:, None]
        if prompts is not None:
            log_probabilities = _forced(log_probabilities, prompts, open_.rows, position, beam_size)
        scores, parents, ids = _extend(open_, log_probabilities, beam_size)
        penalty = tf.cast(tf.maximum(written, 1), tf.float32) ** length_penalty
        at_limit = position + 1 >= tf.gather(limits, open_.rows)
        is_eos = (ids[:, :, -1] == eos_id) & (written > 0)

        ended = tf.where(is_eos | at_limit[:, None], scores / penalty, _NEVER)[:, :beam_size]
        best = _record(best, open_.rows, ended, ids[:, :, 1:], is_eos)

        scores, kept = tf.math.top_k(tf.where(is_eos, _NEVER, scores), beam_size)
        promising = scores[:, 0] / penalty[:, 0] > tf.gather(best.scores, open_.rows)
        going = tf.cast(tf.where(promising & ~at_limit)[:, 0], tf.int32)
        parents = tf.gather(tf.gather(parents, kept, batch_dims=1), going)
        rest = open_.rows, open_.source, tf.gather(ids, kept, batch_dims=1), scores
        hypotheses = tf.reshape(going[:, None] * beam_size + parents, [-1])
        return position + 1, _Open._make([*_take(rest, going), _take(past, hypotheses)]), best

    # The hypotheses start out equal, so only one may be extended.
    scores = tf.tile([[0.0] + [_NEVER] * (beam_size - 1)], [count, 1])
    state = (
        tf.constant(0),
        _Open(tf.range(count), source, tf.fill([count, beam_size, 1], start_id), scores, past),
        _Best(
            tf.zeros([count, longest], tf.int32), tf.zeros_like(limits), tf.fill([count], _NEVER)
        ),
    )
    _, _, best = tf.while_loop(
        lambda position, open_, best: tf.size(open_.rows) > 0,
        advance,
        state,
        tf.nest.map_structure(lambda each: tf.TensorShape([None] * each.shape.rank), state),
    )
    places = tf.range(longest)
    return tf.ragged.boolean_mask(
        best.ids, (places >= given[:, None]) & (places < best.lengths[:, None])
    )


def _forced(
    log_probabilities: tf.Tensor,
    prompts: tf.RaggedTensor,
    rows: tf.Tensor,
    position: tf.Tensor,
    beam_size: int,
) -> tf.Tensor:
    """Makes the next id of a row's prompt certain, for as long as that prompt lasts."""
    padded = tf.pad(prompts.to_tensor(-1), [[0, 0], [0, 1]], constant_values=-1)
    ids = tf.gather(
        padded[:, tf.minimum(position, tf.shape(padded)[1] - 1)], tf.repeat(rows, beam_size)
    )
    certain = tf.one_hot(ids, log_probabilities.shape[1], 0.0, _NEVER)
    return tf.where(ids[:, None] >= 0, certain, log_probabilities)


def _extend(
    open_: _Open, log_probabilities: tf.Tensor, beam_size: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Scores, parents and ids of a row's best continuations: enough to go on if half are EOS."""
    vocab_size = log_probabilities.shape[1]
    scores = log_probabilities + tf.reshape(open_.scores, [-1, 1])
    scores, choices = tf.math.top_k(tf.reshape(scores, [-1, beam_size * vocab_size]), 2 * beam_size)
    parents, tokens = choices // vocab_size, choices % vocab_size
    ids = tf.concat([tf.gather(open_.ids, parents, batch_dims=1), tokens[:, :, None]], 2)
    return scores, parents, ids


def _record(
    best: _Best, rows: tf.Tensor, scores: tf.Tensor, ids: tf.Tensor, is_eos: tf.Tensor
) -> _Best:
    winner = tf.argmax(scores, 1)
    ids, is_eos, scores = (tf.gather(each, winner, batch_dims=1) for each in (ids, is_eos, scores))
    length = tf.shape(ids)[1]
    padded = tf.pad(ids, [[0, 0], [0, tf.shape(best.ids)[1] - length]])
    better = tf.where(scores > tf.gather(best.scores, rows))[:, 0]
    found = _take(_Best(padded, length - tf.cast(is_eos, tf.int32), scores), better)
    places = tf.gather(rows, better)[:, None]
    return tf.nest.map_structure(
        lambda old, new: tf.tensor_scatter_nd_update(old, places, new), best, found
    )


def _take(nest: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda each: tf.gather(each, rows), nest)
