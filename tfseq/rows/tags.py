"""A list of words with a tag for each, which goes to the word's first piece."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from tfseq.corpus.labels import NO_LABEL
from tfseq.rows import keys
from tfseq.rows.base import Outcomes, RowJob
from tfseq.rows.features import tags_of
from tfseq.rows.plain import Finished, PlainSequence, TokenColumns
from tfseq.support import graphs
from tfseq.support.ragged import Examples, joined, row_counts, row_numbers, row_sums
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.words import regroup


class TaggedWords(PlainSequence):
    """Each word is tokenized on its own, so no piece spans two."""

    def __init__(self, name: str, job: RowJob) -> None:
        super().__init__(name, job)
        assert self.encoder.tokenizer, "the config allows tags only of a text"
        self._lead = _lead_of_word(self.encoder.tokenizer)
        self._tags = [each for each in tags_of(name, job.settings.features) if each in job.columns]
        # Each piece's word, counted from 1, and whether the piece is that word's first.
        self._word, self._opens = f"{name}:word", f"{name}:opens"
        self.token_columns = (self._word, self._opens, *self._tags)
        self.paddings[keys.word_ids(name)] = dataclasses.replace(self.padding, value=-1)
        for each in self._tags:
            self.paddings |= dict.fromkeys([each, keys.loss_mask(each)], self.padding.of_zeros())

    @property
    def is_split(self) -> bool:
        """Outside training, a word that was cut off would get no tag, or would not be scored."""
        features = self.job.settings.features
        first = next(each for each in features if tags_of(each, features))
        keeps_all = self.job.mode == "infer" or (
            self.job.mode == "eval" and self.feature.overflow == "drop"
        )
        return super().is_split or (keeps_all and self.name == first and bool(self.encoder.room))

    def tokenize(self, examples: Examples) -> Examples:
        words = examples[self.name]
        checks = [
            graphs.require(
                tf.reduce_all(examples[each].row_splits == words.row_splits),
                f"An example has more or fewer {each} than words in {self.name}. Give one for "
                "each word.",
            )
            for each in self._tags
        ]
        with tf.control_dependencies(checks):
            pieces = self.encoder.bare_ids(
                tf.where(words.values == "", "", self._lead + words.values)
            )
        ids, word = regroup(pieces, words.row_splits), row_numbers(pieces)
        opens = tf.cast(
            tf.range(tf.size(word, tf.int64)) == tf.gather(pieces.row_splits, word), tf.int32
        )
        columns = {
            self._word: tf.cast(word - tf.gather(words.row_splits, row_numbers(ids)), tf.int32) + 1,
            self._opens: opens,
            **{each: tf.gather(examples[each].values, word) * opens for each in self._tags},
        }
        return {
            self.name: ids,
            f"{self.name}:words": words.row_lengths(),
            **{key: ids.with_values(values) for key, values in columns.items()},
        }

    def text(self, examples: Examples) -> tf.Tensor:
        return joined(examples[self.name], " ")

    def judge(self, tokens: TokenColumns, examples: Examples) -> Outcomes:
        outcomes = super().judge(tokens, examples)
        found = tf.cast(row_sums(examples[self._opens]), tf.int64)
        outcomes.noted["word_without_tokens"] = found < examples[f"{self.name}:words"]
        if any(self.job.settings.features[each].ignore for each in self._tags):
            opens = examples[self._opens]
            has_tag = tf.reduce_any([examples[each].values != NO_LABEL for each in self._tags], 0)
            counted = row_counts(opens, has_tag & (opens.values > 0))
            outcomes.dropped["nothing_to_train_on"] = counted == 0
        return outcomes

    def finish(self, tokens: Mapping[str, tf.RaggedTensor]) -> Finished:
        word, opens = tokens[self._word], tokens[self._opens]
        finished = super().finish(tokens)
        finished.fields[keys.word_ids(self.name)] = word.with_values(word.values - 1)
        for each in self._tags:
            tags = tokens[each].values
            counts = opens.with_values(tf.where(tags == NO_LABEL, 0, opens.values))
            finished.fields[each] = opens.with_values(tf.maximum(tags, 0))
            finished.fields[keys.loss_mask(each)] = tf.cast(counts, tf.float32)
            finished.totals[keys.update_loss_tokens(each)] = row_sums(counts)
        return finished


def _lead_of_word(tokenizer: Tokenizer) -> str:
    """A space, if a word inside a text has one in its first piece that a lone word lacks."""
    with tf.init_scope():
        alone, twice = tokenizer.encode(["a", "a a"]).to_list()
    return "" if twice == alone * 2 else " "
