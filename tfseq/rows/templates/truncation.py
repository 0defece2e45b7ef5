"""The stage that chooses the tokens that stay when a filled-in template or a chat is too long."""

import abc
import functools
from collections.abc import Hashable, Mapping, Sequence

import tensorflow as tf

from tfseq.rows.settings import RowContext
from tfseq.rows.templates.parts import ORIGINS, Origin, Run, is_of_field, trained_tokens
from tfseq.rows.templates.stages import FillTemplate, TemplateTokens
from tfseq.support.ragged import (
    Examples,
    counts_so_far,
    masked,
    opens_run,
    row_counts,
    row_maxima,
    row_numbers,
    row_sums,
    runs_of_equals,
    sorted_by,
    take,
    where,
)
from tfseq.tables.table import Stage, Table
from tfseq.tokenizers.words import replace_rows

NO_LIMIT = 2**30
# By a thing that several features show, a number for each example. A lower one keeps less of it.
Cuts = Mapping[Hashable, tf.Tensor]


class TruncateTemplates(Stage):
    """Cuts all templates at once, so that what several of them show is cut alike in each."""

    def __init__(self, context: RowContext, templates: Sequence[TemplateTokens]) -> None:
        self._cutters = [
            _FieldCutter(each, context)
            if isinstance(each, FillTemplate) and not each.is_chat
            else _ChatCutter(each)
            for each in templates
        ]

    def __call__(self, table: Table) -> Table:
        tightest: dict[Hashable, tf.Tensor] = {}
        for cutter in self._cutters:
            for key, limits in cutter.wanted_cuts(table.columns).items():
                tightest[key] = tf.minimum(tightest.get(key, limits), limits)
        for cutter in self._cutters:
            if cutter.room < NO_LIMIT or tightest:
                table = table.with_columns(cutter.cut(table.on(cutter.template.name), tightest))
        return table


class _Cutter(abc.ABC):
    """Cuts the closed texts of one template to `room` tokens."""

    def __init__(self, template: TemplateTokens) -> None:
        self.template, self._own, axis = template, template.axis.columns, template.axis
        self.room = axis.room if axis.overflow == "truncate" and axis.room else NO_LIMIT

    @abc.abstractmethod
    def wanted_cuts(self, tokens: Examples) -> Cuts:
        """How it would cut what other features show too."""

    @abc.abstractmethod
    def _is_cut_for_others(self, cuts: Cuts) -> tf.Tensor | bool:
        """By row, whether it must be cut as another feature is."""

    @abc.abstractmethod
    def _kept(self, tokens: Examples, cuts: Cuts) -> tf.Tensor:
        """A flag for each token that stays, of texts that must be cut."""

    def cut(self, tokens: Examples, cuts: Cuts) -> Examples:
        is_cut = (tokens[self._own.ids].row_lengths() > self.room) | self._is_cut_for_others(cuts)
        rows = where(is_cut)
        long = take(tokens, rows)
        kept = self._kept(long, {key: tf.gather(each, rows) for key, each in cuts.items()})
        if self._own.is_trained in tokens:
            long[self._own.is_trained] = trained_tokens(long[self._own.unit], kept)
        return {key: replace_rows(tokens[key], is_cut, masked(long[key], kept)) for key in tokens}


class _FieldCutter(_Cutter):
    """The longest fields are cut first. A column that other templates show is cut as in those."""

    template: FillTemplate

    def __init__(self, template: FillTemplate, context: RowContext) -> None:
        super().__init__(template)
        # Only the same tokenizer counts a column's tokens alike.
        tokenizer = template.feature.tokenizer
        elsewhere = {
            column
            for other, each in context.settings.features.items()
            if other != template.name and each.template and each.tokenizer == tokenizer
            for column in context.settings.needs_of(other, context.mode)
        }
        # By a shared column and its tokenizer, the numbers of its fields.
        self._shared: dict[Hashable, list[int]] = {}
        for number, column in enumerate(template.filling.fields):
            if column in elsewhere:
                self._shared.setdefault((column, tokenizer), []).append(number)

    def wanted_cuts(self, tokens: Examples) -> Cuts:
        shared = self._shared.items() if self.room < NO_LIMIT else ()
        return {key: field_limits(tokens[self._own.unit], self.room, own) for key, own in shared}

    def _limits(self, cuts: Cuts) -> dict[int, tf.Tensor]:
        return {number: cuts[key] for key in cuts for number in self._shared.get(key, ())}

    def _is_cut_for_others(self, cuts: Cuts) -> tf.Tensor | bool:
        limits = list(self._limits(cuts).values())
        return tf.reduce_min(limits, 0) < NO_LIMIT if limits else False

    def _kept(self, tokens: Examples, cuts: Cuts) -> tf.Tensor:
        codes, limits = tokens[self._own.unit], self._limits(cuts)
        kept = longest_first(codes, self.room, limits)
        if self.template.is_prompt:
            return from_end(codes, kept, self.room)
        if self._ends_where_it_is_cut:
            last = self.template.last_field
            kept = ending_in_field(codes, kept, last, grows=last not in limits)
        return from_start(codes, kept, self.room)

    @property
    def _ends_where_it_is_cut(self) -> bool:
        """Whether what follows the last field would teach that a cut text has ended."""
        template, feature = self.template, self.template.feature
        if template.axis.eos_after_cut:
            return False
        ends = [_after_last_field(run) for run in template.filling.runs]
        has_eos = any(part.special_id == template.tokenizer.eos_id for end in ends for part in end)
        return has_eos or feature.eos or template.filling.fields[-1] in feature.train_on


class _ChatCutter(_Cutter):
    """A chat is cut at its end. Where only its end matters, its first turns go before that."""

    # The sides of a preference pair lose the same turns.
    _TURNS = "turns before the last answer"

    def wanted_cuts(self, tokens: Examples) -> Cuts:
        is_side = self.template.feature.trains_last_turn and self.room < NO_LIMIT
        return {self._TURNS: -self._last_to_go(tokens)} if is_side else {}

    def _is_cut_for_others(self, cuts: Cuts) -> tf.Tensor | bool:
        is_side = self.template.feature.trains_last_turn and self._TURNS in cuts
        return cuts[self._TURNS] < 0 if is_side else False

    def _kept(self, tokens: Examples, cuts: Cuts) -> tf.Tensor:
        codes, is_prompt = tokens[self._own.unit], self.template.is_prompt
        kept = tf.ones_like(codes.values, tf.bool)
        if self._own.row in tokens:
            return from_start(runs_of_equals(tokens[self._own.row]).values, kept, self.room)
        if self.template.feature.trains_last_turn and self._TURNS in cuts:
            kept = self._early_turns(tokens).without(-cuts[self._TURNS])
        elif is_prompt:
            kept = self._early_turns(tokens).without(self._last_to_go(tokens))
        if not is_prompt:
            return from_start(codes, kept, self.room)
        return from_end(codes, longest_first(codes, self.room, among=kept), self.room)

    def _last_to_go(self, tokens: Examples) -> tf.Tensor:
        """By row, the turn up to which all must go. What follows the answer is cut off anyway."""
        turns = tokens[self.template.turn]
        counts = turns.values <= tf.gather(self._answer(tokens), row_numbers(turns))
        return self._early_turns(tokens).last_to_go(row_counts(turns, counts), self.room)

    def _early_turns(self, tokens: Examples) -> "EarlyTurns":
        return EarlyTurns(tokens[self.template.turn], self._answer(tokens) - 1)

    def _answer(self, tokens: Examples) -> tf.Tensor:
        """By row, the number of the turn that is trained on, or that a prompt opens."""
        if self.template.is_prompt:
            return self.template.opened_turn(tokens)
        turns, codes = tokens[self.template.turn], tokens[self._own.unit]
        is_trained = codes.values % ORIGINS == int(Origin.TRAINED_FIELD)
        return row_maxima(turns, tf.where(is_trained, turns.values, 0))


def field_limits(codes: tf.RaggedTensor, room: int, numbers: Sequence[int]) -> tf.Tensor:
    """By row, the tokens that `longest_first` leaves to these fields, if it cuts any of them."""
    kept, limits = longest_first(codes, room), []
    for number in numbers:
        own = is_of_field(codes, [number])
        is_cut = row_counts(codes, own & ~kept) > 0
        limits.append(tf.where(is_cut, row_counts(codes, own & kept), NO_LIMIT))
    return functools.reduce(tf.minimum, limits)


def longest_first(
    codes: tf.RaggedTensor,
    room: int,
    limits: Mapping[int, tf.Tensor] | None = None,
    among: tf.Tensor | None = None,
) -> tf.Tensor:
    """A flag for each token that stays, when the longest fields lose tokens from their ends.

    Args:
      codes: The codes of the rows' tokens.
      room: The most tokens in a row.
      limits: By a field's number, its most tokens in each row. The others share what is left.
      among: Flags for the only tokens that may stay.
    """
    row = row_numbers(codes)
    kept = tf.ones_like(row, tf.bool) if among is None else among
    is_free = is_of_field(codes) & kept
    for number, limit in (limits or {}).items():
        own = is_of_field(codes, [number])
        kept &= ~own | (counts_so_far(codes, own) <= tf.gather(limit, row))
        is_free &= ~own
    budget = room - row_counts(codes, kept & ~is_free)
    opens = opens_run(codes)
    # Each field is a span, and so is the template's text between two.
    starts = where(opens)
    span = tf.cumsum(tf.cast(opens, tf.int32)) - 1
    lengths = tf.concat([starts, [tf.size(span)]], 0)[1:] - starts
    of_fields = tf.where(tf.gather(is_free, starts), lengths, 0)
    allowed = _shares(of_fields, tf.cast(tf.gather(row, starts), tf.int32), budget)
    return kept & (~is_free | (tf.range(tf.size(span)) < tf.gather(starts + allowed, span)))


def ending_in_field(codes: tf.RaggedTensor, kept: tf.Tensor, number: int, grows: bool) -> tf.Tensor:
    """`kept`, with no token of the template after a cut in this field, which is the last.

    With `grows`, the field keeps all its tokens, for `from_start` to cut.
    """
    has_begun = counts_so_far(codes, is_of_field(codes, [number])) > 0
    if grows:
        return kept | has_begun
    return kept & (counts_so_far(codes, has_begun & ~kept) == 0)


def from_start(codes: tf.RaggedTensor, kept: tf.Tensor, room: int) -> tf.Tensor:
    """The first `room` of each row's kept tokens."""
    return kept & (counts_so_far(codes, kept) <= room)


def from_end(codes: tf.RaggedTensor, kept: tf.Tensor, room: int) -> tf.Tensor:
    """The last `room` of each row's kept tokens."""
    excess = tf.gather(row_counts(codes, kept), row_numbers(codes)) - room
    return kept & (counts_so_far(codes, kept) > excess)


class EarlyTurns:
    """The turns of chats that may go to make room: all before the last question.

    `turns` has the number of each token's turn, which is 0 for the opening and the system message.
    `question` has that of the last question, by row.
    """

    def __init__(self, turns: tf.RaggedTensor, question: tf.Tensor) -> None:
        self._turns, self._row = turns, row_numbers(turns)
        self._may_go = (turns.values > 0) & (turns.values < tf.gather(question, self._row))

    def last_to_go(self, lengths: tf.Tensor, room: int) -> tf.Tensor:
        """By row, the turn up to which all must go for these lengths to fit, or else 0."""
        excess = tf.gather(lengths - room, self._row)
        goes = self._may_go & (counts_so_far(self._turns, self._may_go) <= excess)
        return row_maxima(self._turns, tf.where(goes, self._turns.values, 0))

    def without(self, last: tf.Tensor) -> tf.Tensor:
        """A flag for each token that stays when the turns up to `last` go."""
        return ~self._may_go | (self._turns.values > tf.gather(last, self._row))


def _after_last_field(run: Run) -> Run:
    fields = [place for place, part in enumerate(run) if part.origin >= Origin.FIELD]
    return run[fields[-1] + 1 :]


def _shares(lengths: tf.Tensor, row: tf.Tensor, budget: tf.Tensor) -> tf.Tensor:
    """Equal shares of its row's budget for all that cannot stay whole.

    What is left over goes to the longest, and among equals to the last.
    """
    order = sorted_by(tf.range(tf.size(row)), row, lengths)
    rows = tf.RaggedTensor.from_value_rowids(
        tf.cast(tf.gather(lengths, order), tf.int64),
        tf.cast(row, tf.int64),
        tf.size(budget, tf.int64),
        validate=False,
    )
    lengths, budget = rows.values, tf.cast(tf.maximum(budget, 0), tf.int64)
    before = tf.cumsum(lengths, exclusive=True)
    before -= tf.gather(before, tf.gather(rows.row_splits, row))
    from_end = tf.gather(rows.row_limits(), row) - tf.range(tf.size(row, tf.int64))
    is_whole = before + lengths * from_end <= tf.gather(budget, row)
    rest = tf.gather(budget - row_sums(rows.with_values(tf.where(is_whole, lengths, 0))), row)
    sharers = tf.cast(tf.gather(tf.maximum(row_counts(rows, ~is_whole), 1), row), tf.int64)
    shares = tf.where(
        is_whole, lengths, rest // sharers + tf.cast(from_end <= rest % sharers, tf.int64)
    )
    return tf.gather(tf.cast(shares, tf.int32), tf.math.invert_permutation(order))
