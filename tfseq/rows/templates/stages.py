"""The stages that fill a template in, close its text, and give its type ids and loss mask."""

import dataclasses

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.rows.settings import RowContext
from tfseq.rows.templates.filling import ChatFilling, TextFilling
from tfseq.rows.templates.parts import ORIGINS, Origin, RunTokenizer, is_of_field, trained_tokens
from tfseq.rows.templates.specials import SpecialTokens
from tfseq.rows.templates.syntax import Template
from tfseq.rows.tokenizing import Tokenizing
from tfseq.support.ragged import (
    Examples,
    counts_so_far,
    masked,
    previous_in_row,
    row_counts,
    row_maxima,
    row_numbers,
)
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, columns_on
from tfseq.tables.table import Stage, Table
from tfseq.tables.tokens import Tokens, joined_tokens
from tfseq.tokenizers.whitespace import LookupTokenizer
from tfseq.tokenizers.wordpiece import WordPieceTokenizer


class TemplateTokens(Tokenizing):
    """Gives a template or a chat its tokens. A token's `unit` is its part's code.

    Attributes:
      is_prompt: Whether a text ends where the model is to go on.
      turn: The column with the number of each token's turn, if whole turns may be cut.
      last_field: The number of the template's last field.
    """

    last_field = 0

    def __init__(self, context: RowContext, name: str, is_chat: bool) -> None:
        super().__init__(context, [name])
        self.feature, self.is_chat = context.settings.features[name], is_chat
        self.is_prompt = context.mode == "infer" and bool(self.feature.train_on)
        (axis,), self._own = self.axes, columns_on(name)
        if self.is_prompt:
            # A model can continue only the whole of a prompt.
            overflow = "truncate" if axis.overflow == "split" else axis.overflow
            axis = dataclasses.replace(axis, eos_id=None, overflow=overflow)
        self.axis, self.axes = axis, [axis]
        loses_turns = is_chat and (self.is_prompt or self.feature.trains_last_turn)
        self.turn = f"{name}:turn" if loses_turns else ""
        numbers = dict.fromkeys(
            filter(None, (self._own.unit, self.turn)), ColumnType(tf.int32, 1, axis=name)
        )
        self.writes = {
            **self.writes,
            **numbers,
            self._own.is_content: ColumnType(tf.bool, 1, axis=name),
        }

    @property
    def least_type_of_eos(self) -> int:
        """EOS belongs to the last field, even if that is empty, unless the text is in parts."""
        return 0 if self.axis.has_parts else self.last_field

    def own_end(self, tokens: Examples) -> tf.Tensor:
        """Flags the EOS with which the template ends a text, and the whitespace after that."""
        ids, codes = tokens[self._own.ids], tokens[self._own.unit]
        origin = codes.values % ORIGINS
        shows = origin != int(Origin.SPACE)
        total = tf.gather(row_counts(codes, shows), row_numbers(codes))
        is_end = shows & (counts_so_far(codes, shows) == total) & (ids.values == self.axis.eos_id)
        is_end &= (origin == int(Origin.SPECIAL)) & (codes.values // ORIGINS >= self.last_field)
        return counts_so_far(codes, is_end) > 0

    def opened_turn(self, tokens: Examples) -> tf.Tensor:
        """By row, the number of the turn that a chat's prompt opens."""
        turns = tokens[self.turn]
        is_said = is_of_field(tokens[self._own.unit])
        return row_maxima(turns, tf.where(is_said, turns.values, 0)) + 1


class FillTemplate(TemplateTokens):
    """Fills in a template of fields, or one with a text for each role, and tokenizes it."""

    def __init__(self, context: RowContext, name: str, template: Template) -> None:
        super().__init__(context, name, template.is_chat)
        tokenizer = self.tokenizer
        specials = SpecialTokens(tokenizer, self.feature.not_special)
        kind = ChatFilling if template.is_chat else TextFilling
        self.filling = filling = kind(name, template, context, specials)
        texts = [part.text for run in filling.runs for part in run]
        owner, shown = f"features.{name}.template", context.settings.constants_of(name)
        if not self.feature.is_jinja:
            specials.refuse_misspelt(texts, owner)
        constants = {given.get(each, "") for given in context.settings.constants for each in shown}
        specials.refuse_unknown(texts, constants, owner)

        splits_at_spaces = isinstance(tokenizer, LookupTokenizer | WordPieceTokenizer)
        if isinstance(tokenizer, LookupTokenizer) and not filling.parts_stand_apart:
            raise ConfigError(
                f"features.{name}.template has a field that touches other text, but its tokenizer "
                "gives no offsets to tell their tokens apart. Put a space on each side of a field."
            )
        by_part = splits_at_spaces and filling.parts_stand_apart
        self._tokenize_runs = RunTokenizer(filling.runs, tokenizer, by_part)
        self.last_field = max(len(filling.fields) - 1, 0)
        self._check_room()

    @property
    def has_own_marks(self) -> bool:
        """Whether the template holds the BOS or EOS that its feature asks for too."""
        runs = [[each for each in run if each.origin != Origin.SPACE] for run in self.filling.runs]
        return any(
            run[0].special_id == self.axis.bos_id or run[-1].special_id == self.axis.eos_id
            for run in filter(None, runs)
        )

    def tokenize(self, texts: Examples) -> Examples:
        filled = self.filling(texts)
        ids, codes, run = self._tokenize_runs(filled.runs, filled.values)
        tokens = {self._own.ids: ids, self._own.unit: codes}
        if self.turn:
            tokens[self.turn] = ids.with_values(tf.gather(filled.turns, run))
        tokens = self._without_frame(tokens)
        codes = tokens[self._own.unit]
        return tokens | {self._own.is_content: codes.with_values(is_of_field(codes))}

    def whole_text(self, name: str, texts: Examples) -> tf.Tensor:
        return self.filling.text(texts)

    def _without_frame(self, tokens: Examples) -> Examples:
        """Leaves out the template's own BOS and EOS, where the feature frames every row."""
        ids, codes, doubled = tokens[self._own.ids], tokens[self._own.unit], []
        if self.axis.bos_id is not None:
            is_first = ~previous_in_row(tf.ones_like(ids, tf.bool))
            is_special = codes.values % ORIGINS == int(Origin.SPECIAL)
            doubled.append(is_first & is_special & (ids.values == self.axis.bos_id))
        if self.axis.eos_id is not None and self.axis.eos_after_cut:
            doubled.append(self.own_end(tokens))
        if not doubled:
            return tokens
        kept = ~tf.reduce_any(doubled, 0)
        return {key: masked(each, kept) for key, each in tokens.items()}

    def _check_room(self) -> None:
        """Raises if no field would fit. It also finds a tokenizer that gives no offsets."""
        with tf.init_scope():
            ids, codes, _ = self._tokenize_runs(*self.filling.shortest()[:2])
            tokens = self._without_frame({self._own.ids: ids, self._own.unit: codes})
            codes = tokens[self._own.unit]
            own = row_counts(codes, ~is_of_field(codes)) + self.axis.frame_size
            if self.axis.closes:
                own += tf.cast(row_counts(codes, self.own_end(tokens)) == 0, tf.int32)
            needed, limit = int(tf.reduce_max(own)), self.axis.limit
        if limit and needed >= limit and not self.axis.has_parts:
            raise ConfigError(
                f"features.{self.name} may hold {limit} ids, but its template takes {needed}, and "
                "leaves no room for a field. Raise max_length, pad_to or max_tokens."
            )


class CloseTemplate(Stage):
    """Ends a whole text with EOS, unless the template has, and flags the tokens to train on."""

    def __init__(self, template: TemplateTokens) -> None:
        self._template, self._axis, name = template, template.axis, template.name
        own, writes = self._axis.columns, {}
        if self._axis.closes:
            self.axes = [dataclasses.replace(self._axis, eos_id=None)]
        if template.feature.train_on:
            writes[own.is_trained] = ColumnType(tf.bool, 1, axis=name)
            writes[_earns_eos(name)] = ColumnType(tf.float32, 1, axis=name)
        if self._axis.overflow == "split" and not self._axis.eos_after_cut:
            writes[own.ends_with_mark] = ColumnType(tf.bool)
        self.writes = writes

    def __call__(self, table: Table) -> Table:
        own = self._axis.columns
        if self._axis.closes:
            table = table.with_columns(self._closed(table))
        codes, columns = table[own.unit], {}
        if own.is_trained in self.writes:
            columns[own.is_trained] = trained_tokens(codes)
            is_last = tf.range(1, tf.size(codes.values, tf.int64) + 1) == tf.gather(
                codes.row_limits(), row_numbers(codes)
            )
            is_earned = is_last & (codes.values % ORIGINS == int(Origin.TRAINED_FIELD))
            columns[_earns_eos(self._axis.name)] = codes.with_values(tf.cast(is_earned, tf.float32))
        if own.ends_with_mark in self.writes:
            last = _last_of_rows(codes) % ORIGINS
            is_stop_token = last == int(Origin.TRAINED_SPECIAL)
            columns[own.ends_with_mark] = (last == int(Origin.SPECIAL)) | is_stop_token
        return table.with_columns(columns)

    def _closed(self, table: Table) -> Examples:
        own, tokens = self._axis.columns, table.on(self._axis.name)
        codes = tokens[own.unit]
        flat = {name: each.values for name, each in tokens.items()}
        type_id = tf.maximum(_last_of_rows(codes) // ORIGINS, self._template.least_type_of_eos)
        eos = {
            own.ids: tf.ones_like(type_id) * self._axis.eos_id,
            own.unit: type_id * ORIGINS + int(Origin.SPECIAL),
        }
        lacks = tf.cast(row_counts(codes, self._template.own_end(tokens)) == 0, tf.int32)
        places = tf.range(tf.size(type_id))
        text = Tokens.between(flat, codes.row_starts(), codes.row_limits())
        return joined_tokens([text, Tokens.between(eos, places, places + lacks)], {}).gathered()


class MaskTemplate(Stage):
    """Adds a template's type ids and, with `train_on`, its loss mask."""

    def __init__(self, template: TemplateTokens) -> None:
        self._name = name = template.name
        self._least = template.least_type_of_eos
        self._types, self._of_eos, self._mask = (
            f"{name}:{x}" for x in ("type", "eos_type", "mask")
        )
        numbers = ColumnType(tf.int32, 1, axis=name)
        writes = {
            self._types: dataclasses.replace(
                numbers, key=keys.type_ids(name), eos_from=self._of_eos
            ),
            self._of_eos: dataclasses.replace(numbers, fill=self._least),
        }
        if template.feature.train_on:
            writes[self._mask] = ColumnType(
                tf.float32,
                depth=1,
                axis=name,
                key=keys.loss_mask(name),
                eos_from=_earns_eos(name),
                total_key=keys.update_loss_tokens(name),
            )
        self.writes = writes

    def __call__(self, table: Table) -> Table:
        own = columns_on(self._name)
        codes = table[own.unit]
        types = codes.values // ORIGINS
        columns = {self._types: types, self._of_eos: tf.maximum(types, self._least)}
        if self._mask in self.writes:
            columns[self._mask] = tf.cast(table[own.is_trained].values, tf.float32)
        return table.with_columns({name: codes.with_values(x) for name, x in columns.items()})


def _earns_eos(name: str) -> str:
    """The column that is 1 on a text's last token if that is trained on, as its EOS then is."""
    return f"{name}:earns_eos"


def _last_of_rows(rows: tf.RaggedTensor) -> tf.Tensor:
    """The last value of each row, or 0 if it has none."""
    last = tf.gather(tf.pad(rows.values, [[1, 0]]), rows.row_limits())
    return tf.where(rows.row_lengths() > 0, last, 0)
