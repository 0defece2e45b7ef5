"""Makes a row of each example: drops, cuts or splits what is too long, and adds BOS and EOS."""

import functools
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfseq.errors import DataError, TemplateError
from tfseq.rows import keys, nested
from tfseq.rows.base import (
    BatchingLimits,
    Outcomes,
    RowJob,
    RowMaker,
    Rows,
    RowSettings,
    RowShapes,
    example_fields,
)
from tfseq.rows.features import check_tags, tags_of
from tfseq.rows.plain import Cuts, Finished, NestedIds, PlainSequence, TokenColumns
from tfseq.rows.splitting import split
from tfseq.rows.tags import TaggedWords
from tfseq.rows.templates.rules import check_templates
from tfseq.rows.templates.sequence import FilledChat, FilledFields, FilledTemplate
from tfseq.support.ragged import Examples, Field, take, where
from tfseq.support.settings import BadSetting


class SequenceRows(RowMaker):
    """The `RowMaker` wherever there are no windows. Only training drops anything."""

    def __init__(self, job: RowJob) -> None:
        super().__init__(job)
        features = job.settings.features
        self._sequences = {name: _sequence(name, job) for name in _held(job)}
        if not self._sequences:
            raise DataError(
                f"The {job.mode} data holds none of the features {', '.join(job.encoders)}. "
                "Add one of them."
            )
        self._scalars = [
            name
            for name, each in features.items()
            if name in job.columns and each.type in ("label", "number")
        ]
        # A key of tags or of a template gives way to a feature with that name or key.
        self._taken = {*self._scalars, *(keys.keys_of(name).ids for name in job.encoders)}
        self.token_columns = {
            key: name for name, each in self._sequences.items() for key in each.token_columns
        }
        sequences = self._sequences.values()
        self.has_marks_in_template = any(each.has_marks_in_template for each in sequences)
        paddings = {key: each.paddings[key] for each in sequences for key in each.paddings}
        limits = [each.feature.pad_to or each.encoder.limit for each in sequences]
        if job.nested and not job.fixed_shapes:
            limits.append(job.max_tokens)
        self.shapes = RowShapes(
            self._unclaimed(paddings)
            | {self.ids_key(each.name): each.padding for each in sequences},
            max(filter(None, limits)) if all(limits) else None,
            {each.name: each.feature.pad_to or each.feature.max_length or 0 for each in sequences},
        )

    @classmethod
    def check_features(cls, settings: RowSettings) -> None:
        super().check_features(settings)
        check_tags(settings.features)
        check_templates(settings)

    @classmethod
    def check_batching(cls, settings: RowSettings, batching: BatchingLimits) -> None:
        if batching.method != "packed" and not batching.fixed_shapes:
            return
        setting = "fixed_shapes" if batching.fixed_shapes else "method: packed"
        for name, feature in settings.features.items():
            if length := feature.pad_to or feature.max_length:
                batching.check_rows_fit(length, f"features.{name}, with {setting},")
            elif feature.is_sequence:
                raise BadSetting(
                    ["features", name],
                    f"{setting} needs the length of a row. Set features.{name}.max_length.",
                )

    def ids_of(self, examples: Examples, features: Collection[str]) -> Examples:
        composed: Examples = {}
        for name in features:
            composed |= self._sequences[name].tokenize(examples)
        others = [name for name in features if name not in composed]
        return super().ids_of(examples, others) | composed

    @property
    def features(self) -> list[str]:
        return list(self._sequences)

    def text_of(self, feature: str, examples: Examples) -> Field:
        return self._sequences[feature].text(examples)

    def field_tokens(self, feature: str, examples: Examples) -> tf.Tensor:
        sequence = self._sequences[feature]
        if isinstance(sequence, FilledTemplate):
            return sequence.field_tokens(examples)
        return super().field_tokens(feature, examples)

    def __call__(
        self, examples: Examples, is_gone: tf.Tensor, token_fields: Mapping[str, str]
    ) -> tuple[Rows, Outcomes]:
        owners = {**{name: name for name in self._sequences}, **self.token_columns, **token_fields}
        columns = {
            name: {key: examples[key] for key in owners if owners[key] == name}
            for name in self._sequences
        }
        # The lengths of these are known without a copy of their tokens.
        plain = [
            name
            for name, each in self._sequences.items()
            if type(each) is PlainSequence and not each.is_split
        ]
        cuts = _tightest(each.wanted_cuts(columns[name]) for name, each in self._sequences.items())
        for name, each in self._sequences.items():
            columns[name] = columns[name] if name in plain else each.fit(columns[name], cuts)
        verdicts = [each.judge(columns[name], examples) for name, each in self._sequences.items()]
        outcomes, is_gone = self._merged(verdicts, is_gone)
        # Each row's example.
        kept = where(~is_gone)
        fields: dict[str, Field] = {}
        fitted = {}
        for name, sequence in self._sequences.items():
            if sequence.is_split:
                pieces = split(take(columns[name], kept), sequence)
                kept, fitted[name] = tf.gather(kept, pieces.example), pieces.tokens
                fields |= {keys.PIECE: pieces.number, keys.PIECE_COUNT: pieces.count_in_example}
        fields |= take(example_fields(examples, self._scalars), kept)

        lengths, totals, sizes, axes = {}, dict[str, tf.Tensor](), [], {}
        for name, sequence in self._sequences.items():
            encoder, own = sequence.encoder, keys.keys_of(name)
            if name in plain:
                lengths[name] = encoder.lengths(tf.gather(examples[name].row_lengths(), kept))
            else:
                tokens = fitted[name] if name in fitted else take(columns[name], kept)
                finished = self._finished(name, sequence.framed(tokens), token_fields)
                fields, totals = fields | finished.fields, totals | finished.totals
                lengths[name] = tf.cast(fields[own.ids].row_lengths(), tf.int32)
            fields[own.length] = lengths[name]
            sizes.append(tf.maximum(lengths[name], sequence.feature.pad_to or 1))
            if isinstance(sequence, NestedIds):
                axes[name] = sequence.axes(fields[own.ids])
                sizes.append(nested.area(axes[name]))

        def deferred(rows: tf.Tensor) -> dict[str, Field]:
            chosen, made = tf.gather(kept, rows), dict[str, Field]()
            for name in plain:
                tokens = self._sequences[name].fit_and_frame(take(columns[name], chosen))
                made |= self._finished(name, tokens, token_fields).fields
            return made

        largest = functools.reduce(tf.maximum, sizes)
        return Rows(fields, lengths, largest, totals, deferred if plain else None, axes), outcomes

    def _finished(self, name: str, tokens: TokenColumns, added: Collection[str]) -> Finished:
        """A feature's part of the rows, from framed tokens. `added` are transforms' fields."""
        sequence, own = self._sequences[name], keys.keys_of(name)
        fields, totals = map(self._unclaimed, sequence.finish(tokens))
        fields |= {key: tokens[key] for key in added if key in tokens}
        fields[own.ids] = ids = tokens[name]
        if ids.shape.rank > 2:
            fields[own.counts] = tf.cast(ids.row_lengths(axis=2), tf.int32)
        return Finished(fields, totals)

    def _unclaimed(self, by_key: Mapping[str, Any]) -> dict[str, Any]:
        return {key: each for key, each in by_key.items() if key not in self._taken}

    def _merged(self, verdicts: list[Outcomes], is_gone: tf.Tensor) -> tuple[Outcomes, tf.Tensor]:
        """All features' verdicts as one, and the examples that are gone after it."""
        never = tf.zeros_like(is_gone)
        dropped = dict.fromkeys(("empty", "too_long"), never)
        noted = dict.fromkeys(("cut", "split"), never)
        for verdict in verdicts:
            for reason, mask in verdict.dropped.items() if self.job.training else ():
                dropped[reason] = dropped.get(reason, never) | mask
            for note, mask in verdict.noted.items():
                noted[note] = noted.get(note, never) | mask
        for reason, mask in dropped.items():
            dropped[reason], is_gone = mask & ~is_gone, mask | is_gone
        return Outcomes(dropped, {note: mask & ~is_gone for note, mask in noted.items()}), is_gone


def _held(job: RowJob) -> list[str]:
    """The sequences whose columns the examples have. None may have only some of them."""
    needs = {name: job.settings.needs_of(name, job.mode) for name in job.encoders}
    held = [name for name in needs if {*needs[name]} <= {*job.columns}]
    unused = {*job.columns} - {column for name in held for column in needs[name]}
    for name in needs:
        if name not in held and unused & job.settings.columns_of(name).keys():
            missing = next(each for each in needs[name] if each not in job.columns)
            remedy = "Give it a file or a column."
            if missing in job.settings.constant_names:
                remedy = f"Set data.{job.mode}.constants.{missing}."
            raise TemplateError(
                f"The {job.mode} data has no {missing}, for features.{name}.template. {remedy}"
            )
    return held


def _sequence(name: str, job: RowJob) -> PlainSequence:
    if template := job.settings.features[name].parsed_template:
        return (FilledChat if template.is_chat else FilledFields)(name, job)
    if name in job.nested:
        return NestedIds(name, job)
    return (TaggedWords if tags_of(name, job.settings.features) else PlainSequence)(name, job)


def _tightest(wanted: Iterable[Cuts]) -> Cuts:
    tightest: dict[Hashable, tf.Tensor] = {}
    for cuts in wanted:
        for key, limits in cuts.items():
            tightest[key] = tf.minimum(tightest.get(key, limits), limits)
    return tightest
