"""How one feature becomes the tokens of a row. Tags and templates refine it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import tensorflow as tf

from tfseq.rows import keys, nested
from tfseq.rows.base import Outcomes, Padding, RowJob
from tfseq.support.ragged import Examples, Field, first_of_rows

# A feature's ids, under its name, and the other columns with a value for each of them.
TokenColumns = dict[str, tf.RaggedTensor]
# By a thing that several features show, a number for each example. A lower one keeps less of it.
Cuts = Mapping[Hashable, tf.Tensor]


class Finished(NamedTuple):
    """A feature's part of `Rows`, by batch key."""

    fields: dict[str, Field]
    totals: dict[str, tf.Tensor]


class PlainSequence:
    """A text or ids feature that is one column as it stands."""

    # The columns that `tokenize` adds with a value for each token.
    token_columns: tuple[str, ...] = ()
    has_marks_in_template = False

    def __init__(self, name: str, job: RowJob) -> None:
        self.name, self.job = name, job
        self.feature, self.encoder = job.settings.features[name], job.encoders[name]
        is_left = job.mode == "infer" and self.feature.infer_padding == "left"
        self.padding = Padding(self.encoder.pad_id, (self.feature.pad_to,), name, is_left)
        # By batch key.
        self.paddings = {keys.keys_of(name).ids: self.padding}
        if is_left:
            self.paddings[keys.padding_mask(name)] = self.padding.of_zeros()

    def tokenize(self, examples: Examples) -> Examples:
        """Its ids and `token_columns`, or nothing where the tokenizer alone makes them."""
        return {}

    def text(self, examples: Examples) -> Field:
        """What each raw example gives to this feature, as one value."""
        return examples[self.name]

    def overflows(self, examples: Examples) -> tf.Tensor:
        """Whether each tokenized example is too long for one row."""
        lengths, room = examples[self.name].row_lengths(), self.encoder.room
        return lengths < 0 if room is None else lengths > room

    def judge(self, tokens: TokenColumns, examples: Examples) -> Outcomes:
        """What training would drop, and what is worth a note. `tokens` are those of `fit`."""
        overflows = self.overflows(examples)
        dropped = {"empty": examples[self.name].row_lengths() == 0}
        if self._drops_overflow:
            return Outcomes({**dropped, "too_long": overflows}, {})
        return Outcomes(dropped, {"split" if self.is_split else "cut": overflows})

    def wanted_cuts(self, tokens: TokenColumns) -> Cuts:
        """How it would cut what other features show too."""
        return {}

    def fit(self, tokens: TokenColumns, cuts: Cuts) -> TokenColumns:
        """Closes the texts, and cuts those that are too long, unless they are dropped or split.

        `cuts` are the tightest of all features' `wanted_cuts`.
        """
        tokens = self._closed(tokens)
        if not self._truncates:
            return tokens
        room = self.encoder.room_in_frame
        return {key: first_of_rows(each, room) for key, each in tokens.items()}

    def framed(self, tokens: TokenColumns) -> TokenColumns:
        """The rows of tokens that fit."""
        return {key: self.encoder.frame(each, key != self.name) for key, each in tokens.items()}

    def fit_and_frame(self, tokens: TokenColumns) -> TokenColumns:
        """Both steps at once, for a feature that is plain and not split."""
        step = self.encoder.fit_and_mark if self._truncates else self.encoder.mark
        return {key: step(each, key != self.name) for key, each in tokens.items()}

    def ends_with_mark(self, tokens: TokenColumns) -> tf.Tensor | bool:
        """Whether each closed text ends with a special token, which no piece may hold alone."""
        return self.encoder.closes

    def trained(self, tokens: TokenColumns) -> tf.Tensor | None:
        """A flag for each token that counts in the loss, if only some do."""
        return None

    def finish(self, tokens: Mapping[str, tf.RaggedTensor]) -> Finished:
        """What rows hold beside the ids. Its `token_columns` are 0 for BOS and EOS."""
        ids, finished = tokens[self.name], Finished({}, {})
        if self.padding.is_left:
            finished.fields[keys.padding_mask(self.name)] = tf.ones_like(ids, tf.bool)
        return finished

    @property
    def is_split(self) -> bool:
        return self.feature.overflow == "split" and bool(self.encoder.room)

    @property
    def _drops_overflow(self) -> bool:
        return self.job.training and self.feature.overflow == "drop"

    @property
    def _truncates(self) -> bool:
        return self.encoder.room is not None and not (self._drops_overflow or self.is_split)

    def _closed(self, tokens: TokenColumns) -> TokenColumns:
        return {key: self.encoder.close(each, key != self.name) for key, each in tokens.items()}


class NestedIds(PlainSequence):
    """Ids with further axes. A row is too long, too, if it outgrows `max_tokens` once padded."""

    def axes(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """The shape of each row when padded alone."""
        return nested.padded_axes(ids, self._fixed_length)

    def overflows(self, examples: Examples) -> tf.Tensor:
        overflows = super().overflows(examples)
        if not self.job.max_tokens:
            return overflows
        return overflows | (nested.area(self.axes(examples[self.name])) > self.job.max_tokens)

    def fit(self, tokens: TokenColumns, cuts: Cuts) -> TokenColumns:
        tokens = super().fit(tokens, cuts)
        if not (self._truncates and self.job.max_tokens):
            return tokens
        axes = self.axes(tokens[self.name])
        axes = nested.fitting_axes(axes, self.job.max_tokens, self._fixed_length)
        return {key: nested.cut_to(each, axes) for key, each in tokens.items()}

    @property
    def _fixed_length(self) -> int | None:
        return self.feature.pad_to or (self.feature.max_length if self.job.is_packed else None)
