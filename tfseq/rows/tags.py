"""A list of words with a tag for each, which goes to the word's first piece or to all of them."""

import dataclasses

import tensorflow as tf

from tfseq.corpus.labels import NO_LABEL
from tfseq.rows.features import tags_of
from tfseq.rows.settings import RowContext
from tfseq.rows.tokenizing import Tokenizing
from tfseq.support import graphs
from tfseq.support.ragged import Examples, joined, opens_run, row_counts, row_numbers
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema, columns_on
from tfseq.tables.table import Stage, Table
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.words import regroup

# By text: each example's count of words, and a flag for each piece that is its word's first.
_words, _opens = "{}:words".format, "{}:opens".format


class TokenizeWords(Tokenizing):
    """Tokenizes each word on its own, so that no piece spans two, and numbers each piece's word."""

    def __init__(self, context: RowContext, name: str) -> None:
        super().__init__(context, [name])
        self._lead = _lead_of_word(self.tokenizer)
        word = ColumnType(tf.int32, 1, axis=name, key=keys.word_ids(name), fill=-1)
        self.writes = {
            **self.writes,
            columns_on(name).unit: word,
            _words(name): ColumnType(tf.int32),
        }

    def tokenize(self, texts: Examples) -> Examples:
        words, own = texts[self.name], columns_on(self.name)
        pieces = self.tokenizer.encode(tf.where(words.values == "", "", self._lead + words.values))
        ids = regroup(pieces, words.row_splits)
        word = row_numbers(pieces) - tf.gather(words.row_splits, row_numbers(ids))
        return {
            own.ids: ids,
            own.unit: ids.with_values(tf.cast(word, tf.int32)),
            _words(self.name): tf.cast(words.row_lengths(), tf.int32),
        }

    def whole_text(self, name: str, texts: Examples) -> tf.Tensor:
        return joined(texts[name], " ")


class AlignTags(Stage):
    """Moves each tag of a text from its word to that word's pieces."""

    phase = "ids"

    def __init__(self, context: RowContext, text: str, schema: Schema) -> None:
        self._text, self._features = text, context.settings.features
        self._tags = [each for each in tags_of(text, self._features) if each in schema.columns]
        self.reads = [*self._tags, columns_on(text).unit, _words(text)]
        aligned = {
            name: dataclasses.replace(schema.columns[name], axis=text) for name in self._tags
        }
        self.writes = {**aligned, _opens(text): ColumnType(tf.bool, 1, axis=text)}

    def __call__(self, table: Table) -> Table:
        word, words = table[columns_on(self._text).unit], table[_words(self._text)]
        row = row_numbers(word)
        opens = opens_run(word)
        columns = {_opens(self._text): word.with_values(opens)}
        for name in self._tags:
            are_as_many = graphs.require(
                tf.reduce_all(tf.cast(table[name].row_lengths(), tf.int32) == words),
                f"An example has more or fewer {name} than words in {self._text}. Give one for "
                "each word.",
            )
            with tf.control_dependencies([are_as_many]):
                places = tf.gather(table[name].row_splits, row) + tf.cast(word.values, tf.int64)
            tags = tf.gather(table[name].values, places)
            on_all = self._features[name].pieces == "all"
            columns[name] = word.with_values(tags if on_all else tf.where(opens, tags, 0))
        return table.with_columns(columns).noting(
            "word_without_tokens", row_counts(word, opens) < words
        )


class MaskTags(Stage):
    """Gives each kind of tag its loss mask, which leaves out later pieces and missing tags."""

    def __init__(self, context: RowContext, text: str, schema: Schema) -> None:
        features, self._text = context.settings.features, text
        self._tags = {n: features[n] for n in tags_of(text, features) if n in schema.columns}
        on_tokens, writes = ColumnType(tf.float32, 1, axis=text), {}
        for name in self._tags:
            writes[name] = dataclasses.replace(schema.columns[name], key=name)
            writes[f"{name}:mask"] = dataclasses.replace(
                on_tokens, key=keys.loss_mask(name), total_key=keys.update_loss_tokens(name)
            )
        self._may_be_missing = context.training and any(x.ignore for x in self._tags.values())
        if self._may_be_missing:
            writes[columns_on(text).is_trained] = dataclasses.replace(on_tokens, dtype=tf.bool)
        self.writes = writes

    def __call__(self, table: Table) -> Table:
        opens, columns, masks = table[_opens(self._text)], {}, []
        for name, feature in self._tags.items():
            tags = table[name].values
            masks.append((tags != NO_LABEL) & (opens.values | (feature.pieces == "all")))
            columns[name] = opens.with_values(tf.maximum(tags, 0))
            columns[f"{name}:mask"] = opens.with_values(tf.cast(masks[-1], tf.float32))
        if self._may_be_missing:
            columns[columns_on(self._text).is_trained] = opens.with_values(tf.reduce_any(masks, 0))
        return table.with_columns(columns)


def _lead_of_word(tokenizer: Tokenizer) -> str:
    """A space, if a word inside a text has one in its first piece that a lone word lacks."""
    with tf.init_scope():
        alone, twice = tokenizer.encode(["a", "a a"]).to_list()
    return "" if twice == alone * 2 else " "
