"""Turns a config and a mode into the list of stages from a pool's raw examples to its rows."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import tensorflow as tf

from tfseq.config import Config, Mode, Split
from tfseq.corpus.chats.rendering import part_columns
from tfseq.corpus.questions.token_features import SIDES
from tfseq.corpus.records import Column
from tfseq.errors import ConfigError
from tfseq.rows import cutting, labels, raw, tags, tokenizing, windows
from tfseq.rows.concatenating import CutWhereRowsFill
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.features import tags_of
from tfseq.rows.frames import ShapeFrames
from tfseq.rows.nested import FitNested
from tfseq.rows.questions import stages as questions
from tfseq.rows.questions.token_features import SpreadOverTokens, token_features_in
from tfseq.rows.rewriting import ChangeAxis, RewritePieces
from tfseq.rows.settings import RowContext
from tfseq.rows.templates.by_role import template_by_role
from tfseq.rows.templates.jinja import TokenizeRendered
from tfseq.rows.templates.stages import CloseTemplate, FillTemplate, MaskTemplate, TemplateTokens
from tfseq.rows.templates.truncation import TruncateTemplates
from tfseq.rows.text_lists import FrameListedTexts, TokenizeList
from tfseq.support.ragged import Examples
from tfseq.tables import keys
from tfseq.tables.rows import RowShapes, shapes_of
from tfseq.tables.schema import Schema
from tfseq.tables.table import MALFORMED, Phase, Stage, Table
from tfseq.tokenizers.sampling.settings import Sampler
from tfseq.transforms.step import PlacedTransform, Step, placed_transforms


class Stages:
    """A list of stages, and the schema of the table before and after each."""

    def __init__(self, context: RowContext, raw_schema: Schema, may_be_malformed: bool) -> None:
        self.context, self.raw_schema, self._may_be_malformed = (
            context,
            raw_schema,
            may_be_malformed,
        )
        self._schemas: dict[Stage, Schema] = {}

    def __iter__(self) -> Iterator[Stage]:
        return iter(self._schemas)

    def add(self, *stages: Stage) -> None:
        for stage in stages:
            self._schemas[stage] = stage.schema_after(self.schema)

    @property
    def schema(self) -> Schema:
        """That of the last table."""
        return next(reversed(self._schemas.values()), self.raw_schema)

    @property
    def shapes(self) -> RowShapes:
        return shapes_of(self.schema, self.context.is_packed)

    @property
    def steps(self) -> list[Step]:
        """The stages that run transforms."""
        return [each for each in self if isinstance(each, Step)]

    @property
    def features(self) -> dict[str, str]:
        """The features with tokens that the examples hold, each with the batch key of those."""
        shown = (each for stage in self for each in stage.writes.values() if each.shown_as)
        return {each.shown_as: each.key for each in shown if each.shown_as and each.key}

    def __call__(self, examples: Examples, steady: bool = False) -> Table:
        """The last table. `steady` leaves out sampling and random transforms."""
        return self.run(self.table_of(examples), steady=steady)

    def table_of(self, examples: Examples, dropped: Mapping[str, tf.Tensor] = {}) -> Table:
        """The first table of these raw examples, some of which a cache may know to be dropped."""
        malformed = examples[MALFORMED]
        columns = {keys.WEIGHT: tf.ones_like(malformed, tf.float32), **examples}
        is_gone = malformed if self._may_be_malformed else None
        table = Table(self.raw_schema, columns, {MALFORMED: malformed}, is_gone)
        for reason, flags in dropped.items():
            table = table.dropping(reason, flags)
        return table

    def run(
        self, table: Table, only: Collection[Stage] | None = None, steady: bool = False
    ) -> Table:
        """Runs the stages on a first table, or only some of them."""
        *_, (_, table) = self.tables(table, only, steady)
        return table

    def tables(
        self, table: Table, only: Collection[Stage] | None = None, steady: bool = False
    ) -> Iterator[tuple[Phase, Table]]:
        """As `run`, but yields the table after each stage, with that stage's phase."""
        yield "text", table
        for stage, schema in self._schemas.items():
            # A stage may need a field that a random one adds.
            is_unsteady = stage.is_random or not table.columns.keys() >= {*stage.reads}
            if (only is None or stage in only) and not (steady and is_unsteady):
                table = stage(table)
            table = dataclasses.replace(table, schema=schema)
            yield stage.phase, table


def stages_for(
    config: Config,
    mode: Mode,
    split: Split,
    encoders: Mapping[str, SequenceEncoder],
    held: Sequence[Column],
    sizes: Sequence[int] = (),
    prepare_filters: Callable[[Sequence[Step]], None] | None = None,
    held_out: Stage | None = None,
) -> Stages:
    """The same stages serve files, a user's dataset and an export.

    Args:
      config: The whole config.
      mode: What the rows are for.
      split: The transforms and constants to apply.
      encoders: The loaded tokenizers.
      held: The columns of the raw examples.
      sizes: The examples in each of the split's corpora, if they come from there.
      prepare_filters: Shows the whole split to the filters that need it.
      held_out: What drops the examples that evaluation has taken.
    """
    context, is_qa = config.row_context(mode, encoders), config.task == "qa"
    per_token = token_features_in(context, [each.name for each in held]) if is_qa else []
    anchored = (SIDES if per_token else ["context"]) if is_qa else []
    may_be_malformed = any(corpus.on_error == "skip" for corpus in split.corpora)
    stages = Stages(context, raw.raw_schema(context, held, anchored), may_be_malformed)

    def placed(stage: str) -> list[PlacedTransform]:
        of_corpora = [corpus.transforms for corpus in split.corpora]
        return placed_transforms(of_corpora, sizes, split.transforms, stage)

    def steps(stage: str) -> Iterator[Step]:
        return (Step(each, stages.schema, mode, config.seed) for each in placed(stage))

    # Raw texts: constants, filters and noise.
    stages.add(*([held_out] if held_out else []))
    names = [name for name in split.all_constants[0] if name not in stages.schema.columns]
    if constants := {name: [each[name] for each in split.all_constants] for name in names}:
        stages.add(raw.AddConstants(constants, sizes))
    on_text = list(steps("text"))
    _prepare([step for step in on_text if step.needs_split], prepare_filters)
    stages.add(*(step.inspect(config.taken_names) for step in on_text))

    # Ids: fill templates and tokenize, sample, align tags, mask.
    if is_qa:
        stages.add(questions.TokenizeSides(context, stages.schema))
    else:
        stages.add(*_token_axes(context, stages.schema, on_text))
    features = {name: config.features[name] for name in stages.schema.axes}
    samplers: dict[object, Sampler] = {}
    sampled = [name for name in features if features[name].sampling and context.training]
    stages.add(*(tokenizing.SampleSubwords(context, name, samplers) for name in sampled))
    tagged = [name for name in features if tags_of(name, config.features)]
    stages.add(*(tags.AlignTags(context, name, stages.schema) for name in tagged))
    for step in steps("ids"):
        stages.add(step.inspect(config.taken_names))

    # What else a batch holds: labels, and fields for each token.
    stages.add(*_labels(context, stages.schema))
    stages.add(*(tags.MaskTags(context, name, stages.schema) for name in tagged))
    stages.add(*(SpreadOverTokens(context, name) for name in per_token))
    stages.add(*([raw.NumberCorpora(sizes)] if sizes else []))

    # Lengths: drop what training cannot use, and cut what is too long.
    rewriting = _rewriting(context, stages.schema, placed("pieces"))
    stages.add(*(each.before for each in rewriting.values()))
    stages.add(*([cutting.DropEmpty()] if context.training else []))
    listed = [each.name for each in stages if isinstance(each, TokenizeList)]
    stages.add(*(FrameListedTexts(context, name) for name in listed))
    templates = [each for each in stages if isinstance(each, TemplateTokens)]
    if config.task == "translation" and not context.training:
        stages.add(*(cutting.FlagBlank(x.name) for x in templates if x.name == "source"))
    stages.add(*map(CloseTemplate, templates))
    stages.add(*_uncut(context, stages.schema, rewriting), cutting.CheckLengths())
    stages.add(TruncateTemplates(context, templates), *map(MaskTemplate, templates))
    for axis in stages.schema.axes.values():
        if stages.schema.columns[axis.columns.ids].depth > 1:
            stages.add(FitNested(context, axis))
    stages.add(*([cutting.DropUntrained()] if context.training else []))

    # Rows: one for each example, piece or window, with BOS and EOS.
    stages.add(cutting.ChooseRows())
    if is_qa:
        stages.add(*questions.window_stages(context))
    else:
        stages.add(*_parts(context, stages.schema))
        stages.add(*[rewriting.get(name) or cutting.Frame(name) for name in stages.schema.axes])
    for name, axis in stages.schema.axes.items() if context.is_concatenated else ():
        # Cut in two, a middle would lose its prefix, and an answer its prompt.
        if name not in rewriting and not config.features[name].train_on:
            stages.add(CutWhereRowsFill(axis, config.seed if context.training else None))
    windowed = questions.JOINED if is_qa else context.settings.windowed
    if config.windows and config.windows.layout == "stacked" and windowed in stages.schema.axes:
        stages.add(windows.StackWindows(windowed))
    return stages


def _prepare(filters: Sequence[Step], prepare: Callable[[Sequence[Step]], None] | None) -> None:
    if filters and not prepare:
        raise filters[0].fault(
            "must read the whole split first, which a dataset of your own does not allow. Use "
            "make_input_fn, or remove it."
        )
    if filters and prepare:
        prepare(filters)


def _token_axes(context: RowContext, schema: Schema, before: Sequence[Step]) -> Iterator[Stage]:
    """For each feature with tokens that the examples hold, the stage that gives it its axis."""
    features = context.settings.features
    for name in context.held_in(schema.columns):
        feature = features[name]
        if feature.type == "ids":
            yield tokenizing.UseIds(context, name, schema)
        elif feature.type == "frames":
            yield ShapeFrames(context, name, schema)
        elif feature.template:
            yield _template_tokens(context, name, schema, before)
        elif feature.rank:
            yield TokenizeList(context, name)
        elif tags_of(name, features):
            yield tags.TokenizeWords(context, name)
        else:
            yield tokenizing.TokenizeText(context, [name])


def _template_tokens(
    context: RowContext, name: str, schema: Schema, before: Sequence[Step]
) -> TemplateTokens:
    feature, tokenizer = context.settings.features[name], context.encoders[name].tokenizer
    if part_columns(name)[0].name in schema.columns:
        for step in (each for each in before if name in each.writes):
            raise step.fault(
                f"changes {name}, whose Jinja template has been rendered by then. Change the "
                "chats in a format of your own, or work on their ids."
            )
        return TokenizeRendered(context, name)
    template = feature.parsed_template
    if feature.is_jinja and tokenizer:
        template = template_by_role(name, feature, tokenizer)
    if not template:
        raise ConfigError(
            f"features.{name}.template is more than a text for each role, so only Python can "
            "render it. Use make_input_fn, with the chats in a file or in `records`."
        )
    return FillTemplate(context, name, template)


def _labels(context: RowContext, schema: Schema) -> Iterator[Stage]:
    features = context.settings.features
    own = {k: x for k, x in features.items() if x.type == "label" and k in schema.columns}
    if ignoring := [name for name in own if own[name].ignore and context.mode != "infer"]:
        yield labels.SkipUnlabelled(ignoring, context.training)
    for name, feature in own.items():
        if feature.rank:
            yield labels.MultiHot(name, len(feature.names or ()))


def _rewriting(
    context: RowContext, schema: Schema, transforms: Sequence[PlacedTransform]
) -> dict[str, RewritePieces]:
    """By feature, the stage of the transform that rewrites its pieces."""
    found: dict[str, RewritePieces] = {}
    for placed in transforms:
        stage = RewritePieces(placed, schema, context.seed if context.training else None)
        if stage.name in found:
            raise placed.plugin.fault(
                f"is the second to rewrite the pieces of {stage.name}. Keep one or, to give it to "
                "several corpora, give them equal transforms."
            )
        if stage.writes and context.is_concatenated:
            raise placed.plugin.fault("gives rows of two sequences. Set `method: packed`.")
        found[stage.name] = stage
    return found


def _uncut(context: RowContext, schema: Schema, rewritten: Collection[str]) -> Iterator[Stage]:
    """Concatenating keeps a text of any length, unless it has `train_on` or is to be truncated."""
    for name, axis in schema.axes.items() if context.is_concatenated else ():
        feature = context.settings.features[name]
        if feature.train_on or feature.overflow == "truncate":
            continue
        if name in rewritten:
            yield ChangeAxis(dataclasses.replace(axis, overflow="split"))
        else:
            yield ChangeAxis(dataclasses.replace(axis, limit=None, overflow="truncate"))


def _parts(context: RowContext, schema: Schema) -> Iterator[Stage]:
    """The stage that gives a long text several rows, if a feature asks for that."""
    for axis in schema.axes.values():
        if axis.overflow == "split" or axis.columns.row in schema.columns:
            yield cutting.SplitIntoPieces(axis, shows_numbers=not context.is_concatenated)
        elif axis.overflow == "windows" and context.settings.windows:
            yield windows.SlideWindows(axis.name, context.settings.windows)
