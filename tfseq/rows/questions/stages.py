"""The stages of `task: qa`. A row is, say, `[CLS] question [SEP] a window of the context [SEP]`."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfseq.corpus.questions.reader import MISPLACED
from tfseq.corpus.questions.token_features import SIDES
from tfseq.errors import ConfigError, DataError
from tfseq.rows.cutting import spanned_tokens
from tfseq.rows.questions.offsets import TokenOffsets, offset_columns
from tfseq.rows.questions.rules import QUESTION_LENGTH, check_room
from tfseq.rows.settings import RowContext
from tfseq.rows.tokenizing import Tokenizing
from tfseq.rows.windows import SlideWindows
from tfseq.support.ragged import Examples
from tfseq.support.settings import BadSetting
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema, TokenAxis, columns_on
from tfseq.tables.table import Stage, Table
from tfseq.tables.tokens import Tokens, joined_tokens
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.pairs import Mark, PairLayout

JOINED = "input"
# The offsets of a token that is not from the context.
OUTSIDE = -1
_IDS, _TYPES, _OFFSETS = "input_ids", "token_type_ids", "offsets"


class TokenizeSides(Tokenizing):
    """Tokenizes questions and contexts with offsets, and each distinct text only once."""

    def __init__(self, context: RowContext, schema: Schema) -> None:
        for side in SIDES:
            if side not in schema.columns:
                raise DataError(f"The {context.mode} data has no {side}. Add it to each example.")
        super().__init__(context, SIDES)
        longest = context.settings.features["question"].max_length or QUESTION_LENGTH
        self.axes = [TokenAxis("question", limit=longest), TokenAxis("context", overflow="windows")]
        writes = {name: dataclasses.replace(each, key=_IDS) for name, each in self.writes.items()}
        for side in SIDES:
            writes |= dict.fromkeys(offset_columns(side), ColumnType(tf.int32, 1, axis=side))
        self.writes = writes

    def tokenize(self, texts: Examples) -> Examples:
        distinct, which = tf.unique(tf.concat([texts[side] for side in SIDES], 0))
        found = self.tokenizer.encode_with_offsets(distinct)
        columns: Examples = {}
        for side, own in zip(SIDES, tf.split(which, len(SIDES)), strict=True):
            names = columns_on(side).ids, *offset_columns(side)
            columns |= {name: tf.gather(x, own) for name, x in zip(names, found, strict=True)}
        return columns


def window_stages(context: RowContext) -> list[Stage]:
    """Those that go from a row for each question to a labelled row for each window."""
    tokenizer, windows = context.encoders["context"].tokenizer, context.settings.windows
    assert tokenizer and windows, "the config gives qa a text as its context, and windows"
    pair = tokenizer.pair_layout or _plain_layout(tokenizer)
    try:
        check_room(context.settings, len(pair.marks))
    except BadSetting as error:
        raise ConfigError(str(error)) from None
    pad_to = windows.length if windows.pad_to_length else None
    joined = TokenAxis(
        JOINED, limit=windows.length, pad_to=pad_to, mask_key="attention_mask", mask_dtype=tf.int32
    )
    return [
        SlideWindows("context", windows, beside="question", marks=len(pair.marks)),
        LabelAnswers(len(pair.before + pair.between), context.training),
        JoinSides(pair, joined),
    ]


class LabelAnswers(Stage):
    """Gives each window the places of the answer's first and last token, or 0 if it lacks one."""

    writes = {f"row:{x}": ColumnType(tf.int32, key=x) for x in ("start_positions", "end_positions")}

    def __init__(self, marks_before_context: int, training: bool) -> None:
        self._marks, self._training = marks_before_context, training

    def __call__(self, table: Table) -> Table:
        rows, count = table.rows, tf.size(table[keys.INDEX])
        none = tf.zeros([count], tf.int32)
        given = [table.columns.get(key, none) for key in ("answer_start", "answer_end")]
        characters = [tf.maximum(each, 0) for each in given]
        edges = TokenOffsets(table, "context").covering(tf.range(count), *characters)
        start, stop = (tf.gather(each, rows.example) for each in edges)

        window = rows.spans["context"]
        holds = (window.start <= start) & (start < stop) & (stop <= window.stop)
        shift = rows.spans["question"].stop + self._marks - window.start
        labels = [tf.where(holds, each + shift, 0) for each in (start, stop - 1)]
        columns = rows.columns | dict(zip(self.writes, labels, strict=True))
        table = table.with_rows(rows._replace(columns=columns))

        holders = tf.math.unsorted_segment_sum(tf.cast(holds, tf.int32), rows.example, count)
        table = table.noting(
            "answer_fits_no_window", (characters[0] < characters[1]) & (holders == 0)
        )
        if self._training or "answer_start" not in table.columns:
            return table
        is_misplaced = given[0] == MISPLACED
        weights = tf.where(is_misplaced, 0.0, table[keys.WEIGHT])
        return table.noting("answer_misplaced", is_misplaced).with_columns({keys.WEIGHT: weights})


class JoinSides(Stage):
    """Puts each question and its window on one token axis, between the model's special tokens."""

    def __init__(self, pair: PairLayout, joined: TokenAxis) -> None:
        self._pair, self._joined = pair, joined

    def schema_after(self, schema: Schema) -> Schema:
        return schema.without(SIDES).updated(self._joined_columns(schema), [self._joined])

    def __call__(self, table: Table) -> Table:
        rows, pair, sides = table.rows, self._pair, []
        for side, type_id in zip(SIDES, pair.types, strict=True):
            tokens = spanned_tokens(table, table.schema.axes[side])
            fields = {**tokens.fields, _TYPES: tf.ones_like(tokens.fields[_IDS]) * type_id}
            if side == "context":
                fields[_OFFSETS] = tf.stack([table[x].values for x in offset_columns(side)], 1)
            sides.append(tokens._replace(fields=fields))
        before, between, after = (
            _marks(x, rows.example) for x in (pair.before, pair.between, pair.after)
        )
        fills = {x.key: x.fill for x in self._joined_columns(table.schema).values() if x.key}
        joined = joined_tokens([before, sides[0], between, sides[1], after], fills)
        return table.with_rows(rows._replace(spans={}, tokens={JOINED: joined}))

    def _joined_columns(self, schema: Schema) -> dict[str, ColumnType]:
        """The columns of both sides that have one batch key become one."""
        own = [each for side in SIDES for each in schema.on(side).values() if each.key]
        own += [
            ColumnType(tf.int32, 1, key=_TYPES),
            ColumnType(tf.int32, 1, 2, key=_OFFSETS, fill=OUTSIDE),
        ]
        names = {_IDS: columns_on(JOINED).ids}
        return {
            names.get(each.key or "", f"{JOINED}:{each.key}:joined"): dataclasses.replace(
                each, axis=JOINED
            )
            for each in own
        }


def _marks(marks: Sequence[Mark], rows: tf.Tensor) -> Tokens:
    ids, types = (tf.constant([mark[at] for mark in marks], tf.int32) for at in (0, 1))
    return Tokens.marks({_IDS: ids, _TYPES: types}, tf.ones_like(rows) * len(marks))


def _plain_layout(tokenizer: Tokenizer) -> PairLayout:
    """BERT's. Place 0 means "no answer", so something stands there even if there is no BOS."""
    separator = tokenizer.pad_id if tokenizer.eos_id is None else tokenizer.eos_id
    opener = separator if tokenizer.bos_id is None else tokenizer.bos_id
    return PairLayout(((opener, 0),), ((separator, 0),), ((separator, 1),))
