"""The stages that give a feature its token axis, and the one that samples other subwords."""

import abc
import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfseq.errors import ConfigError, Error
from tfseq.rows.settings import RowContext
from tfseq.support.hashing import digest
from tfseq.support.ragged import Examples, row_numbers, runs_of_equals, where
from tfseq.support.randomness import PASS, mixed, random_numbers
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema, columns_on
from tfseq.tables.table import Stage, Table
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.cache_key import cache_key
from tfseq.tokenizers.sampling.settings import Sampler
from tfseq.tokenizers.words import regroup, replace_rows


class Tokenizing(Stage):
    """A stage that runs a tokenizer, and so is worth a cache. It writes only hidden columns."""

    phase = "tokenize"

    def __init__(self, context: RowContext, names: Sequence[str]) -> None:
        tokenizer = context.encoders[names[0]].tokenizer
        assert tokenizer, "a text feature has a tokenizer"
        self.name, self.tokenizer, self.tokenizes = names[0], tokenizer, names
        self.reads = [
            key for name in names for key in context.settings.needs_of(name, context.mode)
        ]
        self.writes = {columns_on(name).ids: ids_column(name, tokenizer) for name in names}
        self.axes, self.fingerprint = [*map(context.axis_of, names)], cache_key(tokenizer)

    def __call__(self, table: Table) -> Table:
        # One feature at a time, since tokenizing takes many times the memory of its result.
        ids = (table.columns.get(each.columns.ids) for each in table.schema.axes.values())
        earlier = [each.row_splits for each in ids if each is not None]
        with tf.control_dependencies(earlier):
            texts = {name: tf.identity(table.filtered_text(name)) for name in self.reads}
        return table.with_columns(self.tokenize(texts | {keys.INDEX: table[keys.INDEX]}))

    @abc.abstractmethod
    def tokenize(self, texts: Examples) -> Examples:
        """The columns that it writes, from those that it reads."""

    def whole_text(self, name: str, texts: Examples) -> tf.Tensor:
        """What each example gives to one of its features as one string, for `tfseq check`."""
        return texts[name]


class TokenizeText(Tokenizing):
    """Tokenizes a text as its column has it."""

    def tokenize(self, texts: Examples) -> Examples:
        return {columns_on(self.name).ids: self.tokenizer.encode(texts[self.name])}


class UseIds(Stage):
    """Gives ready-made ids their token axis."""

    phase = "ids"

    def __init__(self, context: RowContext, name: str, schema: Schema) -> None:
        self._name, self.reads, self.axes = name, [name], [context.axis_of(name)]
        fill, key = context.encoders[name].pad_id, keys.keys_of(name).ids
        ids = dataclasses.replace(
            schema.columns[name], axis=name, key=key, fill=fill, shown_as=name
        )
        self.writes = {columns_on(name).ids: ids}

    def __call__(self, table: Table) -> Table:
        return table.with_columns({columns_on(self._name).ids: table[self._name]})


class SampleSubwords(Stage):
    """Draws another segmentation. It depends on the seed, the pass, the example and the feature.

    A word with a tag, a field of a template and a text in a list are each sampled alone, so every
    new token takes over the other fields of the tokens that it replaces.
    """

    phase, is_random, resizes = "ids", True, True

    def __init__(self, context: RowContext, name: str, samplers: dict[object, Sampler]) -> None:
        self._name, self._own = name, columns_on(name)
        self._key = context.seed, int(digest(["sampling", name])[:12], 16)
        self._is_plain = context.settings.is_plain(name)
        self.reads = [self._own.ids, *([name] if self._is_plain else [])]
        tokenizer, settings = (
            context.encoders[name].tokenizer,
            context.settings.features[name].sampling,
        )
        assert tokenizer and settings, "only a text is sampled"
        # Features with the same tokenizer and settings share their tables.
        if (tokenizer, settings) not in samplers:
            try:
                samplers[tokenizer, settings] = tokenizer.sampler(settings)
            except ConfigError as error:
                raise self.fault(str(error)) from None
        self._sampler = samplers[tokenizer, settings]

    def __call__(self, table: Table) -> Table:
        ids, index = table[self._own.ids], table[keys.INDEX]
        passes = table.columns.get(PASS, tf.zeros_like(index))
        seeds = random_numbers(self._key, mixed(passes, index))
        if self._is_plain:
            sampled = self._sampler(table.filtered_text(self._name), ids, seeds)
            return table.with_columns({self._own.ids: sampled})
        if ids.shape.rank == 3:
            sampled = self._sampler(None, ids.values, _seeds_of_parts(ids, seeds))
            return table.with_columns({self._own.ids: ids.with_values(sampled)})
        return table.with_columns(self._by_unit(table, seeds))

    def fault(self, message: str) -> Error:
        return ConfigError(f"features.{self._name}.sampling {message}")

    def _by_unit(self, table: Table, seeds: tf.Tensor) -> Examples:
        runs = runs_of_equals(table[self._own.unit])
        units, splits = runs.values.with_values(table[self._own.ids].values), runs.row_splits
        starts = units.row_starts()

        # A template's own text stays as the model will get it when it is served.
        is_content = tf.ones_like(starts, tf.bool)
        if self._own.is_content in table.columns:
            is_content = tf.gather(table[self._own.is_content].values, starts)
        chosen, seeds = where(is_content), _seeds_of_parts(runs, seeds)
        sampled = self._sampler(None, tf.gather(units, chosen), tf.gather(seeds, chosen))
        units = replace_rows(units, is_content, sampled)

        ids, source = regroup(units, splits), tf.gather(starts, row_numbers(units))
        fields = table.on(self._name).items()
        taken_over = {
            name: ids.with_values(tf.gather(each.values, source)) for name, each in fields
        }
        return taken_over | {self._own.ids: ids}


def ids_column(name: str, tokenizer: Tokenizer) -> ColumnType:
    """Describes the ids that a tokenizer gives for a feature."""
    return ColumnType(
        tf.int32,
        depth=1,
        axis=name,
        key=keys.keys_of(name).ids,
        fill=tokenizer.pad_id,
        shown_as=name,
        kind="text",
        bounds=(0, tokenizer.vocab_size - 1),
        tokenizer=tokenizer,
    )


def _seeds_of_parts(parts: tf.RaggedTensor, seeds: tf.Tensor) -> tf.Tensor:
    places = tf.ragged.range(parts.row_lengths())
    return mixed(tf.gather(seeds, row_numbers(places)), places.values)
