"""Beam search and sampling, wholly in the graph."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.support.randomness import mixed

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
    """The best finished hypotheses of every row, the best first."""

    ids: tf.Tensor
    lengths: tf.Tensor
    log_probabilities: tf.Tensor
    scores: tf.Tensor


class Hypotheses(NamedTuple):
    """Equally many for each row, one row after another. The ids have no EOS."""

    ids: tf.RaggedTensor
    log_probabilities: tf.Tensor
    # Those divided by the length penalty.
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
    n_best: int = 1,
) -> Hypotheses:
    """The `n_best` of each row, at most `beam_size`. With EOS they are at most `limits` long.

    `source` is a nest with an entry per row, and `past` one with `beam_size` entries per row.
    A row is done when that many finished ones score as well as the best open one does so far.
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

        has_ended = (is_eos | at_limit[:, None]) & (scores > _NEVER / 2)
        ended = _Best(
            tf.pad(ids[:, :, 1:], [[0, 0], [0, 0], [0, longest - position - 1]]),
            position + 1 - tf.cast(is_eos, tf.int32),
            scores,
            tf.where(has_ended, scores / penalty, _NEVER),
        )
        best = _record(best, open_.rows, _Best(*(x[:, :beam_size] for x in ended)), n_best)

        scores, kept = tf.math.top_k(tf.where(is_eos, _NEVER, scores), beam_size)
        promising = scores[:, 0] / penalty[:, 0] > tf.gather(best.scores[:, -1], open_.rows)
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
            tf.zeros([count, n_best, longest], tf.int32),
            tf.zeros([count, n_best], tf.int32),
            *[tf.fill([count, n_best], _NEVER)] * 2,
        ),
    )
    _, _, best = tf.while_loop(
        lambda position, open_, best: tf.size(open_.rows) > 0,
        advance,
        state,
        tf.nest.map_structure(lambda each: tf.TensorShape([None] * each.shape.rank), state),
    )
    places, lengths = tf.range(longest), tf.reshape(best.lengths, [-1, 1])
    is_written = (places >= tf.repeat(given, n_best)[:, None]) & (places < lengths)
    ids = tf.ragged.boolean_mask(tf.reshape(best.ids, [-1, longest]), is_written)
    return Hypotheses(ids, *(tf.reshape(each, [-1]) for each in best[2:]))


def sampling(step: Step, temperature: float, top_k: int | None) -> Step:
    """A step that leaves a beam of one no choice but a random one. Its source has seeds beside it.

    The draw follows from the row's seed and the position alone. It keeps its log probability.
    """

    def sampled(source: Any, past: Any, ids: tf.Tensor, position: tf.Tensor) -> tuple:
        own_source, seeds = source
        log_probabilities, past = step(own_source, past, ids, position)
        vocab_size, logits = log_probabilities.shape[1], log_probabilities / temperature
        if top_k and top_k < vocab_size:
            logits = tf.where(logits < tf.math.top_k(logits, top_k).values[:, -1:], _NEVER, logits)
        # Drawing a group and then an id in it takes far fewer random numbers.
        side = math.isqrt(vocab_size) + 1
        logits = tf.pad(logits, [[0, 0], [0, side**2 - vocab_size]], constant_values=_NEVER)
        logits = tf.reshape(logits, [-1, side, side])
        group = _drawn(tf.reduce_logsumexp(logits, 2), seeds, 2 * position)
        inside = _drawn(tf.gather(logits, group, batch_dims=1), seeds, 2 * position + 1)
        is_drawn = tf.range(vocab_size) == (group * side + inside)[:, None]
        return tf.where(is_drawn, log_probabilities, _NEVER), past

    return sampled


def _drawn(logits: tf.Tensor, seeds: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    """By the largest logit after Gumbel noise, which the rounding of another batch hardly moves."""
    width = logits.shape[1]
    places = tf.tile(turn * width + tf.range(width), tf.shape(seeds))
    uniform = (tf.cast(mixed(tf.repeat(seeds, width), places) % 2**52, tf.float64) + 0.5) / 2**52
    noise = tf.cast(-tf.math.log(-tf.math.log(uniform)), tf.float32)
    return tf.argmax(logits + tf.reshape(noise, [-1, width]), 1, output_type=tf.int32)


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


def _record(best: _Best, rows: tf.Tensor, ended: _Best, n_best: int) -> _Best:
    """Of equal scores, the earlier stays ahead."""
    both = _Best(*(tf.concat([x, y], 1) for x, y in zip(_take(best, rows), ended, strict=True)))
    chosen = tf.math.top_k(both.scores, n_best).indices
    return tf.nest.map_structure(
        lambda old, new: tf.tensor_scatter_nd_update(
            old, rows[:, None], tf.gather(new, chosen, batch_dims=1)
        ),
        best,
        both,
    )


def _take(nest: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda each: tf.gather(each, rows), nest)
