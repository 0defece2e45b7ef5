"""Spreads a feature's entries, given per token or on character spans, over the tokens."""

import itertools
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfseq.batching.rows import Field, Padding, sorted_by
from tfseq.config import Config, Feature, Mode
from tfseq.config.windows import QA_MARKS, SIDES
from tfseq.corpus import Store, open_store
from tfseq.corpus.token_features import PER_TOKEN, column_names
from tfseq.errors import DataError
from tfseq.progress import progress
from tfseq.tokenizers import Tokenizer
from tfseq.windows.layout import Layout
from tfseq.windows.tokens import Tokens

_BLOCKS_AT_ONCE = 16
_MISCOUNT = (
    "{} has values for {} tokens, but the tokenizer finds {}. Give one for each token, without "
    "[CLS] and [SEP], or give character spans."
)


class TokenFeature:
    def __init__(self, name: str, feature: Feature, rank: int) -> None:
        self.name, self._rank, self._pad = name, rank, feature.pad_id
        self._key = f"{name}_ids" if feature.type == "ids" else name
        self._cap = feature.max_per_token if rank > 1 else 1

    def paddings(self, layout: Layout, is_fixed: bool) -> dict[str, Padding]:
        if self._rank == 1:
            return {self._key: layout.padding(self._pad)}
        return {
            self._key: layout.padding(self._pad, self._cap if is_fixed else None),
            f"{self.name}_counts": layout.padding(),
        }

    def __call__(
        self, records: Mapping[str, Field], sides: Mapping[str, Tokens], places: tf.RaggedTensor
    ) -> tuple[dict[str, Field], tf.Tensor]:
        """The windows' fields, and which examples lost a value to the cap.

        `places` points into the marks, then each example's question, then each one's context.
        """
        lengths = tf.concat([tokens.lengths for tokens in sides.values()], 0)
        lists = tf.concat([self._lists(records, side, sides[side]) for side in SIDES], 0)
        counts = tf.cast(lists.row_lengths(), tf.int32)
        capped = tf.minimum(counts, self._cap or tf.int32.max)
        lost = tf.reduce_sum(tf.RaggedTensor.from_row_lengths(counts - capped, lengths), axis=1)
        was_capped = tf.reduce_any(tf.reshape(lost, [len(SIDES), -1]) > 0, axis=0)

        first, counts = (
            tf.gather(tf.pad(each, [[QA_MARKS, 0]]), places.values)
            for each in (tf.cast(lists.row_starts(), tf.int32), capped)
        )
        values = tf.gather(lists.values, tf.ragged.range(first, first + counts))
        if self._rank == 1:
            single = values.to_tensor(self._pad, shape=[None, 1])[:, 0]
            return {self._key: places.with_values(single)}, was_capped
        fields = {self._key: values, f"{self.name}_counts": counts}
        return {key: places.with_values(field) for key, field in fields.items()}, was_capped

    def _lists(self, records: Mapping[str, Field], side: str, tokens: Tokens) -> tf.RaggedTensor:
        """For each token of each example, the values of the entries over it, in the order given."""
        values, starts, ends = (records[column] for column in column_names(self.name, side))
        given = _given_per_token(starts)
        _assert_counts(f"{self.name}.{side}", given, tokens.lengths, records["index"])
        example = starts.value_rowids()
        start, stop = tokens.covering(example, starts.values, ends.values)
        own = tf.ragged.range(tf.cast(starts.row_lengths(), tf.int32)).values
        per_token = starts.values == PER_TOKEN
        start, stop = tf.where(per_token, own, start), tf.where(per_token, own + 1, stop)

        first = tf.gather(tf.cumsum(tokens.lengths, exclusive=True), example)
        covered = tf.ragged.range(first + start, first + stop)
        total = tf.reduce_sum(tokens.lengths)
        entries = tf.RaggedTensor.from_row_lengths(
            sorted_by(covered.value_rowids(), covered.values),
            tf.math.unsorted_segment_sum(
                tf.ones_like(covered.values, tf.int64), covered.values, total
            ),
            validate=False,
        )
        lists = tf.gather(values.values, entries)
        return lists.merge_dims(1, 2) if self._rank > 1 else lists


def check_token_counts(
    config: Config, mode: Mode, features: Sequence[TokenFeature], tokenizer: Tokenizer
) -> None:
    """Raises for values given per token that are too many or too few. No reader can tell."""
    for corpus in config.split(mode).corpora:
        store = open_store(config, corpus)
        blocks = tf.range(len(store.block_sizes), dtype=tf.int64)
        with progress("Checking the features per token", store.examples) as advance:
            for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
                records = store.read(blocks[first : first + _BLOCKS_AT_ONCE])
                for feature, side in itertools.product(features, SIDES):
                    _check_side(store, records, feature.name, side, tokenizer)
                advance(len(records["index"]))


def _check_side(
    store: Store, records: Mapping[str, Field], name: str, side: str, tokenizer: Tokenizer
) -> None:
    given = _given_per_token(records[column_names(name, side)[1]]).numpy()
    if not given.any():
        return
    found = tokenizer.encode(tf.where(given > 0, records[side], "")).row_lengths().numpy()
    for row in (given != found).nonzero()[0]:
        where = store.locate(int(records["index"][row]))
        raise DataError(
            f"{where.place}: {_MISCOUNT.format(f'{name}.{side}', given[row], found[row])}"
        )


def _given_per_token(starts: tf.RaggedTensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(starts == PER_TOKEN, tf.int32), axis=1)


def _assert_counts(what: str, given: tf.Tensor, found: tf.Tensor, index: tf.Tensor) -> None:
    """The same check in the graph, for datasets that come from no store."""
    wrong = (given > 0) & (given != found)
    firsts = [tf.boolean_mask(each, wrong)[:1] for each in (index, given, found)]
    message = tf.strings.format("Example {}: " + _MISCOUNT.format(what, "{}", "{}"), firsts)
    tf.debugging.Assert(~tf.reduce_any(wrong), [message])
