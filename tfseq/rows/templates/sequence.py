"""A feature with a `template`: its ids, its type ids and its loss mask, and how it is cut."""

import abc
from collections.abc import Hashable, Mapping
from typing import ClassVar

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.rows import keys
from tfseq.rows.base import Outcomes, RowJob
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.plain import Cuts, Finished, PlainSequence, TokenColumns
from tfseq.rows.templates import truncation
from tfseq.rows.templates.filling import ChatFilling, TextFilling
from tfseq.rows.templates.parts import ORIGINS, Origin, Run, RunTokenizer
from tfseq.rows.templates.specials import SpecialTokens
from tfseq.support.ragged import (
    Examples,
    counts_so_far,
    first_of_rows,
    masked,
    previous_in_row,
    row_counts,
    row_maxima,
    row_numbers,
    take,
    where,
)
from tfseq.tokenizers.whitespace import LookupTokenizer
from tfseq.tokenizers.wordpiece import WordPieceTokenizer
from tfseq.tokenizers.words import replace_rows


class FilledTemplate(PlainSequence, abc.ABC):
    """What a template of fields and a chat have in common. They differ in how they are cut."""

    filling_kind: ClassVar[type[TextFilling]]

    def __init__(self, name: str, job: RowJob) -> None:
        super().__init__(name, job)
        feature, tokenizer = self.feature, self.encoder.tokenizer
        template = feature.parsed_template
        assert tokenizer and template, "the config allows a template only on a text"
        specials = SpecialTokens(tokenizer, feature.not_special)
        self._filling = filling = self.filling_kind(name, template, job, specials)
        texts = [part.text for run in filling.runs for part in run]
        owner, shown = f"features.{name}.template", job.settings.constants_of(name)
        specials.refuse_misspelt(texts, owner)
        constants = {given.get(each, "") for given in job.settings.constants for each in shown}
        specials.refuse_unknown(texts, constants, owner)
        self._bos_id, self._eos_id = tokenizer.bos_id, tokenizer.eos_id
        if filling.is_prompt:
            self.feature = feature.model_copy(update={"eos": False})
            self.encoder = SequenceEncoder(self.feature, tokenizer, self.encoder.limit)

        splits_at_spaces = isinstance(tokenizer, LookupTokenizer | WordPieceTokenizer)
        if isinstance(tokenizer, LookupTokenizer) and not filling.parts_stand_apart:
            raise ConfigError(
                f"features.{name}.template has a field that touches other text, but its tokenizer "
                "gives no offsets to tell their tokens apart. Put a space on each side of a field."
            )
        by_part = splits_at_spaces and filling.parts_stand_apart
        self._tokenize = RunTokenizer(filling.runs, tokenizer, by_part)
        self._last_field = max(len(filling.fields) - 1, 0)

        self._codes, self._trained, self._turn = f"{name}:parts", f"{name}:trained", f"{name}:turn"
        # Flags a text's last token if it is trained on, as the EOS after it then is.
        self._earns_eos = f"{name}:earns_eos"
        self._frames_with_eos = self.feature.eos and self.encoder.eos_after_cut
        self.token_columns = (self._codes,)
        own = [keys.type_ids(name), *([keys.loss_mask(name)] if feature.train_on else [])]
        self.paddings |= dict.fromkeys(own, self.padding.of_zeros())
        self._check_room()
        runs = [[each for each in run if each.origin != Origin.SPACE] for run in filling.runs]
        self.has_marks_in_template = any(
            (self.feature.bos and run[0].special_id == self._bos_id)
            or (self.feature.eos and run[-1].special_id == self._eos_id)
            for run in filter(None, runs)
        )

    @abc.abstractmethod
    def _kept(self, tokens: TokenColumns, cuts: Cuts, room: int) -> tf.Tensor:
        """A flag for each token that stays, of closed texts that must be cut."""

    @abc.abstractmethod
    def _is_cut_for_others(self, tokens: TokenColumns, cuts: Cuts) -> tf.Tensor | bool:
        """By row, whether it must be cut as another feature is."""

    @property
    def is_split(self) -> bool:
        # A model can continue only the whole of a prompt.
        return super().is_split and not self._filling.is_prompt

    def tokenize(self, examples: Examples) -> Examples:
        filled = self._filling(examples)
        ids, codes, run = self._tokenize(filled.runs, filled.values)
        tokens = {self.name: ids, self._codes: codes}
        if self._turn in self.token_columns:
            tokens[self._turn] = ids.with_values(tf.gather(filled.turns, run))
        return self._without_frame(tokens)

    def text(self, examples: Examples) -> tf.Tensor:
        return self._filling.text(examples)

    def field_tokens(self, examples: Examples) -> tf.Tensor:
        """How many tokens of each example are not the template's own."""
        codes = examples[self._codes]
        return row_counts(codes, truncation.is_of_field(codes))

    def overflows(self, examples: Examples) -> tf.Tensor:
        lengths, room = self._closed_lengths(examples), self.encoder.room_in_frame
        return lengths < 0 if room is None else lengths > room

    def fit(self, tokens: TokenColumns, cuts: Cuts) -> TokenColumns:
        tokens = self._closed(tokens)
        if self.feature.train_on:
            tokens[self._trained] = _trained_tokens(codes := tokens[self._codes])
            if self._frames_with_eos:
                is_last = _with_last(tf.zeros_like(codes, tf.bool), True)
                is_trained = codes.values % ORIGINS == int(Origin.TRAINED_FIELD)
                tokens[self._earns_eos] = codes.with_values(is_last.values & is_trained)
        if not (self._truncates or cuts):
            return tokens
        room = self.encoder.room_in_frame if self._truncates else None
        room = room or truncation.NO_LIMIT
        is_cut = (tokens[self.name].row_lengths() > room) | self._is_cut_for_others(tokens, cuts)
        rows = where(is_cut)
        long = take(tokens, rows)
        kept = self._kept(long, {key: tf.gather(each, rows) for key, each in cuts.items()}, room)
        if self.feature.train_on:
            long[self._trained] = _trained_tokens(long[self._codes], kept)
        return {key: replace_rows(tokens[key], is_cut, masked(long[key], kept)) for key in tokens}

    def judge(self, tokens: TokenColumns, examples: Examples) -> Outcomes:
        outcomes = super().judge(tokens, examples)
        outcomes.dropped["empty"] = self.field_tokens(examples) == 0
        if self.feature.train_on:
            trained = tokens[self._trained]
            outcomes.dropped["nothing_to_train_on"] = row_counts(trained, trained.values) == 0
        return outcomes

    def ends_with_mark(self, tokens: TokenColumns) -> tf.Tensor | bool:
        if self.encoder.eos_after_cut:
            return False
        return _last_of_rows(tokens[self._codes]) % ORIGINS == int(Origin.SPECIAL)

    def trained(self, tokens: TokenColumns) -> tf.Tensor | None:
        return tokens[self._trained].values if self.feature.train_on else None

    def framed(self, tokens: TokenColumns) -> TokenColumns:
        rows = super().framed(tokens)
        if self._frames_with_eos:
            rows[self._codes] = _with_last(rows[self._codes], self._code_of_eos(tokens))
        if self._earns_eos in tokens:
            is_earned = _last_of_rows(tokens[self._earns_eos])
            rows[self._trained] = _with_last(rows[self._trained], is_earned)
        return rows

    def finish(self, tokens: Mapping[str, tf.RaggedTensor]) -> Finished:
        codes, finished = tokens[self._codes], super().finish(tokens)
        finished.fields[keys.type_ids(self.name)] = codes.with_values(codes.values // ORIGINS)
        if self.feature.train_on:
            trained = tokens[self._trained]
            finished.fields[keys.loss_mask(self.name)] = tf.cast(trained, tf.float32)
            finished.totals[keys.update_loss_tokens(self.name)] = row_counts(codes, trained.values)
        return finished

    def _closed(self, tokens: TokenColumns) -> TokenColumns:
        """With the feature's EOS, unless the template has put it there."""
        closed = super()._closed(tokens)
        if not self.encoder.closes:
            return closed
        closed[self._codes] = _with_last(closed[self._codes], self._code_of_eos(tokens))
        lengths = self._closed_lengths(tokens)
        return {key: first_of_rows(each, lengths) for key, each in closed.items()}

    def _closed_lengths(self, tokens: Examples) -> tf.Tensor:
        ids = tokens[self.name]
        if not self.encoder.closes:
            return ids.row_lengths()
        return ids.row_lengths() + tf.cast(row_counts(ids, self._own_end(tokens)) == 0, tf.int64)

    def _code_of_eos(self, tokens: TokenColumns) -> tf.Tensor:
        """EOS belongs to the last field, even if that is empty."""
        least = 0 if self.is_split else self._last_field
        type_id = tf.maximum(_last_of_rows(tokens[self._codes]) // ORIGINS, least)
        return type_id * ORIGINS + int(Origin.SPECIAL)

    def _own_end(self, tokens: Examples) -> tf.Tensor:
        """Flags the EOS with which the template ends a text, and the whitespace after that."""
        ids, codes = tokens[self.name], tokens[self._codes]
        origin = codes.values % ORIGINS
        shows = origin != int(Origin.SPACE)
        total = tf.gather(row_counts(codes, shows), row_numbers(codes))
        is_end = shows & (counts_so_far(codes, shows) == total) & (ids.values == self._eos_id)
        is_end &= (origin == int(Origin.SPECIAL)) & (codes.values // ORIGINS >= self._last_field)
        return counts_so_far(codes, is_end) > 0

    def _without_frame(self, tokens: TokenColumns) -> TokenColumns:
        """Less the template's own BOS and EOS, where `framed` puts them around every row."""
        ids, codes, doubled = tokens[self.name], tokens[self._codes], []
        if self.feature.bos:
            is_first = ~previous_in_row(tf.ones_like(ids, tf.bool))
            is_special = codes.values % ORIGINS == int(Origin.SPECIAL)
            doubled.append(is_first & is_special & (ids.values == self._bos_id))
        if self._frames_with_eos:
            doubled.append(self._own_end(tokens))
        if not doubled:
            return tokens
        kept = ~tf.reduce_any(doubled, 0)
        return {key: masked(each, kept) for key, each in tokens.items()}

    def _check_room(self) -> None:
        """It also finds a tokenizer that gives no offsets."""
        with tf.init_scope():
            ids, codes, _ = self._tokenize(*self._filling.shortest()[:2])
            tokens = self._without_frame({self.name: ids, self._codes: codes})
            codes = self.framed(self._closed(tokens))[self._codes]
            needed = int(tf.reduce_max(row_counts(codes, ~truncation.is_of_field(codes))))
        if self.encoder.limit and needed >= self.encoder.limit and not self.is_split:
            raise ConfigError(
                f"features.{self.name} may hold {self.encoder.limit} ids, but its template takes "
                f"{needed}, and leaves no room for a field. Raise max_length, pad_to or max_tokens."
            )


class FilledFields(FilledTemplate):
    """The longest fields are cut first. A column that other templates show is cut as in those."""

    filling_kind = TextFilling

    def __init__(self, name: str, job: RowJob) -> None:
        super().__init__(name, job)
        # Only the same tokenizer counts a column's tokens alike.
        elsewhere = {
            column
            for other, each in job.settings.features.items()
            if other != name and each.template and each.tokenizer == self.feature.tokenizer
            for column in job.settings.needs_of(other, job.mode)
        }
        # By a shared column and its tokenizer, the numbers of its fields.
        self._shared: dict[Hashable, list[int]] = {}
        for number, column in enumerate(self._filling.fields):
            if column in elsewhere:
                self._shared.setdefault((column, self.feature.tokenizer), []).append(number)

    def wanted_cuts(self, tokens: TokenColumns) -> Cuts:
        room = self.encoder.room_in_frame
        if not (self._shared and self._truncates and room):
            return {}
        codes = self._closed(tokens)[self._codes]
        return {
            key: truncation.field_limits(codes, room, numbers)
            for key, numbers in self._shared.items()
        }

    def _limits(self, cuts: Cuts) -> dict[int, tf.Tensor]:
        return {number: cuts[key] for key in cuts for number in self._shared.get(key, ())}

    def _is_cut_for_others(self, tokens: TokenColumns, cuts: Cuts) -> tf.Tensor | bool:
        limits = list(self._limits(cuts).values())
        return tf.reduce_min(limits, 0) < truncation.NO_LIMIT if limits else False

    def _kept(self, tokens: TokenColumns, cuts: Cuts, room: int) -> tf.Tensor:
        codes, limits = tokens[self._codes], self._limits(cuts)
        kept = truncation.longest_first(codes, room, limits)
        if self._filling.is_prompt:
            return truncation.from_end(codes, kept, room)
        if self._ends_where_it_is_cut:
            last = self._last_field
            kept = truncation.ending_in_field(codes, kept, last, grows=last not in limits)
        return truncation.from_start(codes, kept, room)

    @property
    def _ends_where_it_is_cut(self) -> bool:
        """Whether what follows the last field would teach that a cut text has ended."""
        if self.encoder.eos_after_cut:
            return False
        ends = [_after_last_field(run) for run in self._filling.runs]
        has_eos = any(part.special_id == self._eos_id for end in ends for part in end)
        return has_eos or self.feature.eos or self._filling.fields[-1] in self.feature.train_on


class FilledChat(FilledTemplate):
    """A chat is cut at its end. Where only its end matters, its first turns go before that."""

    filling_kind = ChatFilling
    # The sides of a preference pair lose the same turns.
    _TURNS = "turns before the last answer"

    def __init__(self, name: str, job: RowJob) -> None:
        super().__init__(name, job)
        self._loses_turns = self._filling.is_prompt or self.feature.trains_last_turn
        if self._loses_turns:
            self.token_columns = (self._codes, self._turn)

    def wanted_cuts(self, tokens: TokenColumns) -> Cuts:
        if not (self.feature.trains_last_turn and self._truncates):
            return {}
        return {self._TURNS: -self._last_to_go(self._closed(tokens))}

    def _is_cut_for_others(self, tokens: TokenColumns, cuts: Cuts) -> tf.Tensor | bool:
        is_side = self.feature.trains_last_turn and self._TURNS in cuts
        return cuts[self._TURNS] < 0 if is_side else False

    def _kept(self, tokens: TokenColumns, cuts: Cuts, room: int) -> tf.Tensor:
        codes = tokens[self._codes]
        kept = tf.ones_like(codes.values, tf.bool)
        if self.feature.trains_last_turn and self._TURNS in cuts:
            kept = self._early_turns(tokens).without(-cuts[self._TURNS])
        elif self._filling.is_prompt:
            kept = self._early_turns(tokens).without(self._last_to_go(tokens))
        if not self._filling.is_prompt:
            return truncation.from_start(codes, kept, room)
        return truncation.from_end(codes, truncation.longest_first(codes, room, among=kept), room)

    def _last_to_go(self, tokens: TokenColumns) -> tf.Tensor:
        """By row, the turn up to which all must go. What follows the answer is cut off anyway."""
        turns = tokens[self._turn]
        counts = turns.values <= tf.gather(self._answer(tokens), row_numbers(turns))
        room = self.encoder.room_in_frame or truncation.NO_LIMIT
        return self._early_turns(tokens).last_to_go(row_counts(turns, counts), room)

    def _early_turns(self, tokens: TokenColumns) -> truncation.EarlyTurns:
        return truncation.EarlyTurns(tokens[self._turn], self._answer(tokens) - 1)

    def _answer(self, tokens: TokenColumns) -> tf.Tensor:
        """By row, the number of the turn that is trained on, or that a prompt opens."""
        turns, codes = tokens[self._turn], tokens[self._codes]
        if not self._filling.is_prompt:
            is_trained = codes.values % ORIGINS == int(Origin.TRAINED_FIELD)
            return row_maxima(turns, tf.where(is_trained, turns.values, 0))
        return row_maxima(turns, tf.where(truncation.is_of_field(codes), turns.values, 0)) + 1


def _after_last_field(run: Run) -> Run:
    fields = [place for place, part in enumerate(run) if part.origin >= Origin.FIELD]
    return run[fields[-1] + 1 :]


def _trained_tokens(codes: tf.RaggedTensor, kept: tf.Tensor | bool = True) -> tf.RaggedTensor:
    """Flags the trained fields, and the special token after each that keeps its last token."""
    origin = codes.values % ORIGINS
    is_trained = origin == int(Origin.TRAINED_FIELD)
    follows = previous_in_row(codes.with_values(is_trained & kept))
    return codes.with_values(is_trained | (follows & (origin == int(Origin.SPECIAL))))


def _last_of_rows(rows: tf.RaggedTensor) -> tf.Tensor:
    """The last value of each row, or 0 if it has none."""
    last = tf.gather(tf.pad(rows.values, [[1, 0]]), rows.row_limits())
    return tf.where(rows.row_lengths() > 0, last, tf.zeros_like(last))


def _with_last(rows: tf.RaggedTensor, last: tf.Tensor | bool) -> tf.RaggedTensor:
    """With another last value in each row that has one."""
    filled = where(rows.row_lengths() > 0)
    places = tf.gather(rows.row_limits(), filled)[:, None] - 1
    last = tf.gather(tf.broadcast_to(last, [rows.nrows()]), filled)
    return rows.with_values(tf.tensor_scatter_nd_update(rows.values, places, last))
