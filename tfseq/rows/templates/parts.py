"""Tokenizes filled-in templates whole, and tells from which part each token comes."""

import enum
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfseq.support.ragged import counts_so_far, previous_in_row, row_numbers, where
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.characters import previous, running_count
from tfseq.tokenizers.vocabulary import ASCII_SPACES
from tfseq.tokenizers.words import regroup, replace_rows, singly


class Origin(enum.IntEnum):
    TEXT = 0
    # Text of the template that is all whitespace.
    SPACE = 1
    SPECIAL = 2
    # Within an answer of a Jinja template.
    TRAINED_SPECIAL = 3
    FIELD = 4
    TRAINED_FIELD = 5


# A token's code is its type id times this, plus its origin.
ORIGINS = len(Origin)


class Part(NamedTuple):
    origin: Origin
    text: str = ""
    special_id: int = -1
    # For a field: its place among the values that fill the run.
    slot: int = 0


# The parts of a whole template, or of one turn of a chat.
Run = Sequence[Part]


class RunTokens(NamedTuple):
    ids: tf.RaggedTensor
    codes: tf.RaggedTensor
    # For each of the flat tokens, the place of its run among those of all examples.
    run: tf.Tensor


def is_of_field(codes: tf.RaggedTensor, numbers: Sequence[int] | None = None) -> tf.Tensor:
    """For each token, whether it comes from a field, or from one of those with these numbers."""
    is_field = codes.values % ORIGINS >= int(Origin.FIELD)
    if numbers is None:
        return is_field
    wanted = tf.constant(numbers, tf.int32)
    return is_field & tf.reduce_any(codes.values[:, None] // ORIGINS == wanted, axis=1)


def trained_tokens(codes: tf.RaggedTensor, kept: tf.Tensor | bool = True) -> tf.RaggedTensor:
    """Flags the trained fields, and the special token after each that keeps its last token."""
    origin = codes.values % ORIGINS
    is_trained = origin == int(Origin.TRAINED_FIELD)
    follows = previous_in_row(codes.with_values(is_trained & kept))
    closes = follows & (origin == int(Origin.SPECIAL))
    return codes.with_values(is_trained | closes | (origin == int(Origin.TRAINED_SPECIAL)))


def stand_apart(run: Run) -> bool:
    """Whether a space or a special token stands between any two parts."""
    return all(
        Origin.SPECIAL in (left.origin, right.origin)
        or {*left.text[-1:], *right.text[:1]} & {*ASCII_SPACES}
        for left, right in itertools.pairwise(run)
    )


def _without_specials(ids: tf.RaggedTensor, tokenizer: Tokenizer) -> tf.RaggedTensor:
    """A word list would find `</s>` in a column too."""
    specials = tf.constant(list(tokenizer.special_tokens.values()), tf.int32)
    is_special = tf.reduce_any(ids.values[:, None] == specials, axis=1)
    return ids.with_values(tf.where(is_special, tokenizer.unk_id, ids.values))


class RunTokenizer:
    """With `by_part`, the parts may be tokenized one by one, which needs no offsets."""

    def __init__(self, runs: Sequence[Run], tokenizer: Tokenizer, by_part: bool) -> None:
        self._tokenizer, self._by_part = tokenizer, by_part
        self._parts = [part for run in runs for part in run] or [Part(Origin.TEXT)]
        self._edges = list(itertools.accumulate(map(len, runs), initial=0))

    def __call__(self, runs: tf.RaggedTensor, values: tf.Tensor) -> RunTokens:
        """Each example's tokens, from its runs' numbers and a row of `values` for each."""
        edges = (tf.gather(self._edges, runs.values + step) for step in (0, 1))
        of_runs = tf.ragged.range(*edges)
        parts = regroup(of_runs, runs.row_splits)
        origin, text, special_id, slot = (
            tf.gather(list(column), parts.values) for column in zip(*self._parts, strict=True)
        )
        places = tf.stack([tf.cast(row_numbers(of_runs), tf.int32), slot], 1)
        text = tf.where(origin >= int(Origin.FIELD), tf.gather_nd(values, places), text)
        if self._by_part:
            ids = _without_specials(self._tokenizer.encode(text), self._tokenizer)
        else:
            ids = in_stretches(self._tokenizer, text, special_id, row_numbers(parts))
        ids = with_specials(ids, special_id)
        by_example, part = regroup(ids, parts.row_splits), row_numbers(ids)
        codes = tf.gather(codes_of(parts.with_values(origin)), part)
        return RunTokens(
            by_example, by_example.with_values(codes), tf.gather(row_numbers(of_runs), part)
        )


def with_specials(ids: tf.RaggedTensor, special_id: tf.Tensor) -> tf.RaggedTensor:
    """Gives each part that is a special token its id. That of any other part is -1."""
    is_special = special_id >= 0
    return replace_rows(ids, is_special, singly(tf.boolean_mask(special_id, is_special)))


def codes_of(origins: tf.RaggedTensor) -> tf.Tensor:
    """The code of each part, from the origins of each example's parts."""
    fields = counts_so_far(origins, origins.values >= int(Origin.FIELD))
    return tf.maximum(fields - 1, 0) * ORIGINS + origins.values


def in_stretches(
    tokenizer: Tokenizer, text: tf.Tensor, special_id: tf.Tensor, example: tf.Tensor
) -> tf.RaggedTensor:
    """The ids of each part. A stretch is all that stands between two special tokens."""
    is_first = example != previous(example, -1)
    before = tf.where(is_first, -1, previous(special_id, -1))
    is_last = tf.concat([is_first, [True]], 0)[1:]
    after = tf.where(is_last, -1, tf.concat([special_id, [-1]], 0)[1:])
    opens = (special_id < 0) & (is_first | (before >= 0))
    firsts, lasts = where(opens), where((special_id < 0) & (is_last | (after >= 0)))
    # A special token has no text, so it may join any stretch.
    stretch = tf.maximum(running_count(opens)[1:] - 1, 0)
    count = tf.size(firsts)
    texts = tf.strings.unsorted_segment_join(text, stretch, tf.maximum(count, 1))[:count]
    ids, _, ends = tokenizer.encode_between(
        texts, tf.gather(before, firsts), tf.gather(after, lasts)
    )

    edges = tf.cumsum(tf.pad(tf.strings.length(text, "UTF8_CHAR"), [[1, 0]]))
    start, stop = (
        tf.gather(tf.gather(edges, each), row_numbers(ids)) for each in (firsts, lasts + 1)
    )
    last_character = tf.minimum(start + tf.maximum(ends.values, 1), stop) - 1
    splits = tf.searchsorted(last_character, edges, out_type=tf.int64)
    return tf.RaggedTensor.from_row_splits(ids.values, splits, validate=False)
