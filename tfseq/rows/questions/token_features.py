"""Spreads a feature's entries, given per token or on character spans, over the tokens."""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import tensorflow as tf

from tfseq.corpus import Store
from tfseq.corpus.questions.token_features import PER_TOKEN, SIDES, column_names, per_token_ranks
from tfseq.errors import DataError
from tfseq.rows.questions.offsets import TokenOffsets
from tfseq.rows.settings import RowContext
from tfseq.support.progress import progress
from tfseq.support.ragged import Field, first_of_rows, row_counts, row_numbers, sorted_by, where
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, columns_on
from tfseq.tables.table import Stage, Table
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.cache_key import cache_key
from tfseq.tokenizers.words import regroup, singly

_EXAMPLES_AT_ONCE = 2**11
_MISCOUNT = (
    "{} has values for {} tokens, but the tokenizer finds {}. Give one for each token, without "
    "[CLS] and [SEP], or give character spans."
)


def token_features_in(context: RowContext, columns: Collection[str]) -> list[str]:
    """The features with values for each token that these columns hold."""
    ranks = per_token_ranks(context.settings.features)
    return [name for name in ranks if column_names(name)[0] in columns]


class SpreadOverTokens(Stage):
    """Gives each token of the question and the context its value, or its list of values."""

    def __init__(self, context: RowContext, name: str) -> None:
        feature, windows = context.settings.features[name], context.settings.windows
        self._name, self._rank = name, per_token_ranks(context.settings.features)[name]
        self._cap, self._fill = feature.max_per_token if self._rank > 1 else 1, feature.pad_id
        is_fixed = context.has_fixed_shapes or (windows and windows.pad_to_length)
        values = ColumnType(
            tf.int32 if feature.type == "ids" else tf.float32,
            self._rank,
            key=keys.keys_of(name).ids if feature.type == "ids" else name,
            fill=self._fill,
            pad_lists_to=self._cap if is_fixed and self._rank > 1 else None,
        )
        types = {"values": values}
        if self._rank > 1:
            types["counts"] = ColumnType(tf.int32, 1, key=keys.keys_of(name).counts)
        self.writes = {
            f"{name}:{side}:{part}": dataclasses.replace(each, axis=side)
            for side in SIDES
            for part, each in types.items()
        }

    def __call__(self, table: Table) -> Table:
        for side in SIDES:
            ids, lists = table[columns_on(side).ids], self._lists(table, side)
            is_capped = lists.row_lengths() > (self._cap or tf.int32.max)
            table = table.noting(f"{self._name}_capped", row_counts(ids, is_capped) > 0)
            lists = first_of_rows(lists, self._cap) if self._cap else lists
            parts = {"values": lists, "counts": tf.cast(lists.row_lengths(), tf.int32)}
            if self._rank == 1:
                parts = {"values": lists.to_tensor(self._fill, shape=[None, 1])[:, 0]}
            named = {f"{self._name}:{side}:{part}": ids.with_values(x) for part, x in parts.items()}
            table = table.with_columns(named)
        return table

    def _lists(self, table: Table, side: str) -> tf.RaggedTensor:
        """For each token, the values over it in the order given."""
        ids, entries = table[columns_on(side).ids], _Entries.of(table.columns, self._name, side)
        # An example that a transform dropped has lost its text, but not its entries.
        given = tf.where(table.is_kept, entries.given_per_token, 0)
        _assert_counts(self._name, given, tf.cast(ids.row_lengths(), tf.int32), table[keys.INDEX])
        start, stop = TokenOffsets(table, side).covering(
            entries.example, entries.start, entries.end
        )
        per_token = (entries.end == PER_TOKEN) & tf.gather(table.is_kept, entries.example)
        start = tf.where(per_token, entries.start, start)
        stop = tf.where(per_token, entries.start + 1, stop)

        first = tf.gather(tf.cast(ids.row_splits, tf.int32), entries.example)
        covered = tf.ragged.range(first + start, first + stop)
        values = tf.gather(entries.value, sorted_by(row_numbers(covered), covered.values))
        splits = tf.pad(tf.cumsum(_occurrences(covered.values, tf.size(ids.values))), [[1, 0]])
        # The lists of all entries over a token become one.
        return regroup(singly(values) if self._rank == 1 else values, splits)


class _Entries(NamedTuple):
    """A pool's entries for one side, flat."""

    value: Field
    start: tf.Tensor
    end: tf.Tensor
    example: tf.Tensor
    # By example.
    given_per_token: tf.Tensor

    @classmethod
    def of(cls, examples: Mapping[str, Field], name: str, side: str) -> Self:
        *columns, sides = (examples[column] for column in column_names(name))
        own = where(sides.values == SIDES.index(side))
        value, start, end = (tf.gather(each.values, own) for each in columns)
        example = tf.gather(tf.cast(row_numbers(sides), tf.int32), own)
        given = _occurrences(tf.gather(example, where(end == PER_TOKEN)), sides.nrows(tf.int32))
        return cls(value, start, end, example, given)


def check_token_counts(store: Store, context: RowContext) -> None:
    """Raises for values given per token that are too many or too few. No reader can tell."""
    names = token_features_in(context, [each.name for each in store.columns])
    tokenizer = context.encoders["context"].tokenizer
    assert tokenizer, "the config gives qa a text as its context"

    def check() -> None:
        with progress("Checking the features per token", store.examples) as advance:
            for start, stop in itertools.pairwise(store.run_edges(_EXAMPLES_AT_ONCE)):
                examples = store.read(tf.range(start, stop, dtype=tf.int64), store.columns)
                _check_run(store, examples, names, tokenizer)
                advance(len(examples[keys.INDEX]))

    if names:
        store.entry.remembered(f"token counts {cache_key(tokenizer)}", check)


def _check_run(
    store: Store, examples: Mapping[str, Field], names: Sequence[str], tokenizer: Tokenizer
) -> None:
    for name, side in ((name, side) for name in names for side in SIDES):
        given = _Entries.of(examples, name, side).given_per_token.numpy()
        found = tokenizer.encode(tf.where(given > 0, examples[side], "")).row_lengths().numpy()
        for row in (given != found).nonzero()[0]:
            fault = _MISCOUNT.format(f"{name}.{side}", given[row], found[row])
            raise DataError(f"{store.locate(int(examples[keys.INDEX][row])).place}: {fault}")


def _assert_counts(name: str, given: tf.Tensor, found: tf.Tensor, index: tf.Tensor) -> None:
    """The same check in the graph, for datasets that come from no store."""
    wrong = where((given > 0) & (given != found))[:1]
    values = [tf.gather(each, wrong) for each in (index, given, found)]
    message = tf.strings.format("Example {}: " + _MISCOUNT.format(name, "{}", "{}"), values)
    tf.debugging.Assert(tf.size(wrong) == 0, [message])


def _occurrences(numbers: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(tf.ones_like(numbers), numbers, end)
