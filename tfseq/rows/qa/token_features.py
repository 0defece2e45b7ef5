"""Spreads a feature's entries, given per token or on character spans, over the tokens."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import tensorflow as tf

from tfseq.corpus import Store
from tfseq.corpus.questions.token_features import PER_TOKEN, SIDES, column_names
from tfseq.errors import DataError
from tfseq.rows.base import Padding
from tfseq.rows.features import Feature
from tfseq.rows.qa.tokens import Tokens
from tfseq.rows.windows.layout import WindowLayout
from tfseq.support.progress import progress
from tfseq.support.ragged import Field, row_numbers, sorted_by, where
from tfseq.tokenizers import Tokenizer

_BLOCKS_AT_ONCE = 16
_MISCOUNT = (
    "{} has values for {} tokens, but the tokenizer finds {}. Give one for each token, without "
    "[CLS] and [SEP], or give character spans."
)


class TokenFeature:
    def __init__(self, name: str, feature: Feature, rank: int, marks: int) -> None:
        self._marks = marks
        self.name, self._rank, self._pad = name, rank, feature.pad_id
        self._key = f"{name}_ids" if feature.type == "ids" else name
        self._cap = feature.max_per_token if rank > 1 else 1

    def paddings(self, layout: WindowLayout, is_fixed: bool) -> dict[str, Padding]:
        if self._rank == 1:
            return {self._key: layout.padding(self._pad)}
        return {
            self._key: layout.padding(self._pad, self._cap if is_fixed else None),
            f"{self.name}_counts": layout.padding(),
        }

    def __call__(
        self,
        examples: Mapping[str, Field],
        tokens: Tokens,
        places: tf.RaggedTensor,
        is_gone: tf.Tensor,
    ) -> tuple[dict[str, Field], tf.Tensor]:
        """The windows' fields, and which examples lost a value to the cap.

        `tokens` has all questions and then all contexts. `places` points into their tokens laid
        end to end, after the marks.
        """
        values, splits = self._lists(examples, tokens, is_gone)
        counts = splits[1:] - splits[:-1]
        capped = tf.minimum(counts, self._cap or tf.int32.max)
        lost = tf.gather(_splits(counts - capped), _splits(tokens.lengths))
        was_capped = tf.reduce_any(tf.reshape(lost[1:] > lost[:-1], [len(SIDES), -1]), axis=0)

        first, counts = (
            tf.gather(tf.pad(each, [[self._marks, 0]]), places.values) for each in (splits, capped)
        )
        values = tf.gather(values, tf.ragged.range(first, first + counts))
        if self._rank == 1:
            single = values.to_tensor(self._pad, shape=[None, 1])[:, 0]
            return {self._key: places.with_values(single)}, was_capped
        fields = {self._key: values, f"{self.name}_counts": counts}
        return {key: places.with_values(field) for key, field in fields.items()}, was_capped

    def _lists(
        self, examples: Mapping[str, Field], tokens: Tokens, is_gone: tf.Tensor
    ) -> tuple[Field, tf.Tensor]:
        """The values over each token in turn, in the order given, and their splits by token."""
        entries = _Entries.of(examples, self.name)
        # An example that a transform dropped has lost its text, but not its entries.
        is_gone = tf.tile(is_gone, [len(SIDES)])
        given = tf.where(is_gone, 0, entries.given_per_token)
        _assert_counts(self.name, given, tokens.lengths, examples["index"])
        start, stop = tokens.covering(entries.text, entries.start, entries.end)
        per_token = (entries.end == PER_TOKEN) & ~tf.gather(is_gone, entries.text)
        start = tf.where(per_token, entries.start, start)
        stop = tf.where(per_token, entries.start + 1, stop)

        text_splits = _splits(tokens.lengths)
        first = tf.gather(text_splits, entries.text)
        covered = tf.ragged.range(first + start, first + stop)
        values = tf.gather(entries.value, sorted_by(row_numbers(covered), covered.values))
        splits = _splits(_occurrences(covered.values, text_splits[-1]))
        if self._rank == 1:
            return values, splits
        # The lists of all entries over a token become one.
        return values.values, tf.gather(tf.cast(values.row_splits, tf.int32), splits)


class _Entries(NamedTuple):
    """A pool's entries, flat. Texts are numbered through all questions and then all contexts."""

    value: Field
    start: tf.Tensor
    end: tf.Tensor
    text: tf.Tensor
    # By text.
    given_per_token: tf.Tensor

    @classmethod
    def of(cls, examples: Mapping[str, Field], name: str) -> Self:
        value, start, end, side = (examples[column] for column in column_names(name))
        count = tf.size(examples["index"])
        text = side.values * count + tf.cast(row_numbers(side), tf.int32)
        per_token = tf.gather(text, where(end.values == PER_TOKEN))
        given = _occurrences(per_token, len(SIDES) * count)
        return cls(value.values, start.values, end.values, text, given)


def check_token_counts(
    store: Store, features: Sequence[TokenFeature], tokenizer: Tokenizer
) -> None:
    """Raises for values given per token that are too many or too few. No reader can tell."""
    blocks = tf.range(len(store.block_sizes), dtype=tf.int64)
    with progress("Checking the features per token", store.examples) as advance:
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            examples = store.read(blocks[first : first + _BLOCKS_AT_ONCE])
            for feature in features:
                _check_blocks(store, examples, feature.name, tokenizer)
            advance(len(examples["index"]))


def _check_blocks(
    store: Store, examples: Mapping[str, Field], name: str, tokenizer: Tokenizer
) -> None:
    given = _Entries.of(examples, name).given_per_token.numpy()
    texts = tf.where(given > 0, tf.concat([examples[side] for side in SIDES], 0), "")
    found = tokenizer.encode(texts).row_lengths().numpy()
    for text in (given != found).nonzero()[0]:
        side, row = divmod(text, len(examples["index"]))
        fault = _MISCOUNT.format(f"{name}.{SIDES[side]}", given[text], found[text])
        raise DataError(f"{store.locate(int(examples['index'][row])).place}: {fault}")


def _assert_counts(name: str, given: tf.Tensor, found: tf.Tensor, index: tf.Tensor) -> None:
    """The same check in the graph, for datasets that come from no store."""
    wrong = where((given > 0) & (given != found))[:1]
    values = [tf.gather(each, wrong) for each in (tf.tile(index, [len(SIDES)]), given, found)]
    message = tf.strings.format("Example {}: " + _MISCOUNT.format(name, "{}", "{}"), values)
    tf.debugging.Assert(tf.size(wrong) == 0, [message])


def _splits(lengths: tf.Tensor) -> tf.Tensor:
    return tf.pad(tf.cumsum(lengths), [[1, 0]])


def _occurrences(numbers: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(tf.ones_like(numbers), numbers, end)
