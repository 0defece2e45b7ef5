"""The rules that span a config's sections. Each names the key at fault, from the config's root."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfseq.batching.settings import Batching
from tfseq.config.data import Mode, Split
from tfseq.config.phases import TrainingPhase
from tfseq.corpus.questions.token_features import SIDES
from tfseq.errors import suggest
from tfseq.rows import rules as of_rows
from tfseq.rows.features import Feature, tags_of
from tfseq.rows.questions import rules as of_questions
from tfseq.rows.settings import RowSettings, TaskName
from tfseq.support.settings import BadSetting
from tfseq.tables import keys
from tfseq.tables.table import MALFORMED
from tfseq.transforms.settings import TransformPlugin

# The text features that each task needs.
TEXTS_OF_TASK: dict[TaskName, tuple[str, ...]] = {"translation": ("source", "target"), "qa": SIDES}


def taken_names(task: TaskName | None, settings: RowSettings) -> set[str]:
    """The batch keys and columns that no feature may have as its name, whatever the split."""
    sequences = map(keys.keys_of, settings.sequences)
    taken = {key for each in sequences for key in (each.ids, each.length, each.update_tokens)}
    taken |= {*keys.BOOKKEEPING, MALFORMED, *(keys.OF_WINDOWS if settings.windows else ())}
    return taken - {keys.WEIGHT} | (of_questions.TAKEN_NAMES if task == "qa" else set())


def check_features(task: TaskName | None, settings: RowSettings) -> None:
    features = settings.features
    if not settings.sequences:
        raise BadSetting(
            ["features"], "features has nothing to batch. Add one of type text, ids or frames."
        )
    for name in TEXTS_OF_TASK[task] if task else ():
        if name not in features or features[name].type != "text" or features[name].rank:
            raise BadSetting(
                ["task"],
                f"task: {task} needs a text feature named {name}, but found "
                f"{', '.join(features)}. Rename one, or remove `task`.",
            )
        for tags in tags_of(name, features):
            if name != "source" or not features[tags].is_input:
                raise BadSetting(
                    ["features", tags, "of"],
                    f"task: {task} reads {name} as a text, not as tagged words. Remove either; "
                    "the factors of a source need `pieces: all`.",
                )
        if features[name].infer_padding == "left":
            raise BadSetting(
                ["features", name, "infer_padding"],
                f"the model of task: {task} expects padding on the right. Remove either.",
            )
    if task == "translation" and (settings.windows or _has_split(settings)):
        raise BadSetting(
            ["task"],
            "a part of one side is no translation of the other. Remove `windows` and `overflow: "
            "split`, or `task`.",
        )
    taken = taken_names(task, settings)
    for name, feature in features.items():
        if name in taken or (name == keys.WEIGHT and feature.type != "number"):
            raise BadSetting(
                ["features", name], f"features.{name}: batches already use this name. Rename it."
            )
    (of_questions if task == "qa" else of_rows).check_features(settings)


def _has_split(settings: RowSettings) -> bool:
    return any(each.overflow == "split" for each in settings.features.values())


def check_split(mode: Mode, split: Split, task: TaskName | None, settings: RowSettings) -> None:
    features = settings.columns
    what = (
        "feature or field"
        if any(each.template for each in settings.features.values())
        else "feature"
    )
    needed = {name for name, each in features.items() if each.default is None}
    for number, corpus in enumerate(split.corpora):
        place = ["data", mode, "corpora", number]
        try:
            if task == "qa":
                of_questions.check_corpus(corpus)
            elif corpus.side_file:
                raise BadSetting(
                    ["side_file"], "side_file applies only with `task: qa`. Remove it."
                )
        except BadSetting as error:
            raise BadSetting([*place, *error.keys], f"data.{mode}: {error}") from None
        if corpus.extra_references and mode != "eval":
            raise BadSetting(
                [*place, "extra_references"], "extra_references are for data.eval. Remove them."
            )
        place.append("files" if corpus.files else "columns")
        named = corpus.named_features(features) or list(features)
        for name in named:
            if name not in features:
                raise BadSetting(
                    [*place, name],
                    f"data.{mode} names {name!r}, which is not a {what}. {suggest(name, features)}",
                )
        if mode == "train" and (missing := needed - {*named, keys.WEIGHT}):
            raise BadSetting(
                place,
                f"data.train has no {', '.join(sorted(missing))}. "
                f"Give it a file, a column or a `default`, or remove the {what}.",
            )


def check_constants(mode: Mode, split: Split, settings: RowSettings) -> None:
    templates = filter(None, (each.parsed_template for each in settings.features.values()))
    fields = [name for template in templates for name in template.names]
    for number, constants in enumerate(split.all_constants):
        place = ["data", mode, "corpora", number, "constants"]
        for name in sorted(constants.keys() - {*fields}):
            raise BadSetting(
                [*place, name],
                f"data.{mode} has the constant {name!r}, which is in no template. "
                f"{suggest(name, fields) if fields else 'Remove it.'}",
            )
        for name in sorted(settings.constant_names - constants.keys()) if split.corpora else ():
            if name in fields:
                raise BadSetting(
                    place,
                    f"a corpus of data.{mode} lacks the constant {name!r}, which others have. "
                    "Add it to its `constants`.",
                )


def check_transforms(
    mode: Mode, split: Split, task: TaskName | None, settings: RowSettings
) -> None:
    chains: dict[tuple[Any, ...], Sequence[TransformPlugin]] = {(): split.transforms}
    chains |= {("corpora", number): each.transforms for number, each in enumerate(split.corpora)}
    chains |= {("phases", number): each.transforms for number, each in enumerate(split.phases)}
    for place, chain in chains.items():
        for number, transform in enumerate(chain):
            try:
                if transform.is_built_in:
                    on_text = transform.stage == "text"
                    transform.check_built_in(
                        mode, settings.columns if on_text else settings.features
                    )
                    if transform.name == "mask_tokens":
                        _check_masked(transform.settings()["feature"], settings)
                    if transform.stage == "pieces":
                        _check_rewritten(transform, place[:1] == ("corpora",), task, settings)
            except BadSetting as error:
                error.keys = ("data", mode, *place, "transforms", number, *error.keys)
                raise


def check_phases(
    split: Split, batching: Batching, task: TaskName | None, settings: RowSettings
) -> None:
    names = split.corpus_names
    for number, phase in enumerate(split.phases):
        try:
            _check_phase(phase, names, is_last=number == len(split.phases) - 1)
            own = batching.changed(phase.batching)
            check_batching(own, task, settings)
            if "max_tokens_per_device" in phase.batching and (own.finds_cap or batching.finds_cap):
                raise BadSetting(
                    ["batching"],
                    "max_tokens_per_device is auto in all phases or in none. Remove it here.",
                )
            if own.order != "shuffled":
                raise BadSetting(["batching"], "phases need `order: shuffled`. Remove either.")
            forms = ((x.joins_examples and x.method, x.fixed_shapes) for x in (own, batching))
            if len(set(forms)) > 1:
                raise BadSetting(
                    ["batching"],
                    "all phases must have rows of one form, so none can change fixed_shapes or "
                    "how examples are joined. Set that in `batching` itself.",
                )
        except BadSetting as error:
            raise BadSetting(
                ["data", "train", "phases", number, *error.keys], f"phase {number}: {error}"
            ) from None
    for number, name in enumerate(names):
        if all(phase.weight_of(name) == 0 for phase in split.phases):
            raise BadSetting(
                ["data", "train", "corpora", number],
                f"no phase draws the corpus {name!r}. Name it in one, or remove it.",
            )


def _check_phase(phase: TrainingPhase, names: Sequence[str], is_last: bool) -> None:
    for key, given in (("weights", phase.weights), ("corpora", phase.corpora)):
        for name in (each for each in given or () if each not in names):
            raise BadSetting([key], f"there is no corpus {name!r}. {suggest(name, names)}")
    if is_last == bool(phase.until):
        remedy = "Remove it." if is_last else "Add one, such as {examples: 1000000}."
        raise BadSetting(["until"], f"every phase but the last has an `until`. {remedy}")
    for name in (phase.until and phase.until.passes) or ():
        if name not in names or phase.weight_of(name) == 0:
            drawn = [each for each in names if phase.weight_of(each) != 0]
            raise BadSetting(["until"], f"it draws no corpus {name!r}. {suggest(name, drawn)}")


def check_batching(batching: Batching, task: TaskName | None, settings: RowSettings) -> None:
    sequences = settings.sequences
    for name, feature in sequences.items():
        _check_room(name, feature, batching)
    if task == "qa":
        of_questions.check_batching(batching.joins_examples, batching.sort_by)
    if settings.windows:
        batching.check_rows_fit(settings.windows.length, "windows.length")
    if batching.method == "concatenated":
        _check_concatenated(settings)
    if batching.joins_examples or batching.fixed_shapes:
        _check_fixed_rows(batching, settings, {} if task == "qa" else sequences)
    if batching.sort_by is not None and batching.sort_by not in sequences:
        raise BadSetting(
            ["batching", "sort_by"],
            f"batching.sort_by is {batching.sort_by!r}, which is no feature with a length. "
            f"{suggest(batching.sort_by, sequences)}",
        )


def check_order(split: Split, batching: Batching) -> None:
    if split.is_resampled and batching.order != "shuffled":
        raise BadSetting(
            ["batching", "order"],
            "a length curriculum orders one fixed epoch, but weights or a temperature draw a new "
            "one each time. Remove batching.order, or the mixing.",
        )


@contextlib.contextmanager
def placed_in(mode: Mode, split: Split | None) -> Iterator[None]:
    """Points a fault of batching at the split's own, if it has one."""
    try:
        yield
    except BadSetting as error:
        if split and split.batching and error.keys[0] == "batching":
            error.keys = ("data", mode, *error.keys)
        raise


def _check_fixed_rows(
    batching: Batching, settings: RowSettings, sequences: Mapping[str, Feature]
) -> None:
    setting = "fixed_shapes" if batching.fixed_shapes else f"method: {batching.method}"
    if settings.windows and settings.windows.layout == "stacked":
        raise BadSetting(
            ["batching", "fixed_shapes" if batching.fixed_shapes else "method"],
            f"{setting} cannot fix the number of stacked windows. Remove it, or set "
            "`layout: flat`.",
        )
    for name, feature in sequences.items():
        if feature.type == "text" and feature.rank:
            raise BadSetting(
                ["features", name, "rank"],
                f"{setting} cannot fix the number of texts in {name}. Remove it, or give each text "
                "a feature of its own.",
            )
        if length := feature.pad_to or feature.max_length:
            batching.check_rows_fit(length, f"features.{name}, with {setting},")
        elif name != settings.windowed:
            raise BadSetting(
                ["features", name],
                f"{setting} needs the length of a row. Set features.{name}.max_length.",
            )


def _check_concatenated(settings: RowSettings) -> None:
    (name, feature), *others = settings.sequences.items()
    if others or settings.windows or (feature.rank or 1) > 1:
        raise BadSetting(
            ["batching", "method"],
            "method: concatenated cuts one plain sequence wherever a row fills, which would part "
            "it from another feature, a window or a list. Set `method: packed`.",
        )
    if settings.is_plain(name) and feature.type == "text" and not feature.eos:
        raise BadSetting(
            ["features", name],
            f"method: concatenated needs an EOS between the texts. Give {name} `eos: true`.",
        )


def _check_rewritten(
    transform: TransformPlugin, is_of_corpus: bool, task: TaskName | None, settings: RowSettings
) -> None:
    own = transform.make()
    name, feature = own.feature, settings.features[own.feature]
    if task or settings.windows or feature.type != "text" or not settings.is_plain(name):
        raise BadSetting(
            ["feature"], f"{transform.name} needs a plain text: no task, windows, template or tags."
        )
    if not (feature.max_length or feature.pad_to):
        raise BadSetting(
            ["feature"], f"{transform.name} needs the length of a row. Set {name}'s max_length."
        )
    for added in own.adds:
        if added in settings.features:
            raise BadSetting(["target"], f"{added} is a feature already. Name another `target`.")
        if is_of_corpus:
            raise BadSetting(
                ["type"], f"{transform.name} adds {added} to the batches. Give it to the split."
            )


def _check_masked(name: str, settings: RowSettings) -> None:
    if settings.features[name].rank:
        raise BadSetting(["feature"], f"mask_tokens needs one text, but {name} is a list.")
    if settings.features[name].train_on:
        raise BadSetting(
            ["feature"],
            f"mask_tokens and train_on would both decide {keys.loss_mask(name)}. Remove either.",
        )


def _check_room(name: str, feature: Feature, batching: Batching) -> None:
    for key in ("max_tokens", "max_tokens_per_device"):
        budget = getattr(batching, key)
        if budget and feature.pad_to and feature.pad_to > budget:
            raise BadSetting(
                ["features", name, "pad_to"],
                f"features.{name}.pad_to is {feature.pad_to}, so not one row fits {key} "
                f"{budget}. Raise {key} or lower pad_to.",
            )
    limit = feature.length_limit(batching.max_tokens)
    if limit is not None and limit <= feature.bos + feature.eos:
        raise BadSetting(
            ["features", name, "max_length"],
            f"features.{name} may hold {limit} ids, which BOS and EOS use up. "
            "Raise max_length, pad_to or max_tokens.",
        )
