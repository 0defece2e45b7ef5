"""How one feature becomes the tokens of a row. Tags and templates refine it."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from tfseq.rows import keys
from tfseq.rows.base import Outcomes, Padding, RowJob
from tfseq.support.ragged import Examples, Field

# A feature's ids, under its name, and the other columns with a value for each of them.
TokenColumns = dict[str, tf.RaggedTensor]


class Finished(NamedTuple):
    """A feature's part of `Rows`, by batch key."""

    fields: dict[str, Field]
    totals: dict[str, tf.Tensor]


class PlainSequence:
    """A text or ids feature that is one column as it stands."""

    # The columns that `tokenize` adds with a value for each token.
    token_columns: tuple[str, ...] = ()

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

    def judge(self, tokens: TokenColumns, examples: Examples) -> Outcomes:
        """What training would drop, and what is worth a note. `tokens` are those of `fit`."""
        lengths, room = examples[self.name].row_lengths(), self.encoder.room
        overflows = lengths < 0 if room is None else lengths > room
        dropped = {"empty": lengths == 0}
        if self._drops_overflow:
            return Outcomes({**dropped, "too_long": overflows}, {})
        return Outcomes(dropped, {"split" if self.is_split else "cut": overflows})

    def fit(self, tokens: TokenColumns) -> TokenColumns:
        """Cuts the rows that are too long, unless they are to be dropped or split."""
        return tokens if self._drops_overflow or self.is_split else self.truncate(tokens)

    def truncate(self, tokens: TokenColumns) -> TokenColumns:
        return {key: self.encoder.truncate(each) for key, each in tokens.items()}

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
