"""The rules that span a config's sections. Each names the key at fault, from the config's root."""

import contextlib
from collections.abc import Iterator

from tfseq.batching.settings import Batching
from tfseq.config.data import Mode, Split
from tfseq.errors import suggest
from tfseq.rows import keys
from tfseq.rows.base import RowMaker, RowSettings
from tfseq.rows.features import Feature, tags_of
from tfseq.rows.kinds import TEXTS_OF_TASK, TaskName
from tfseq.support.settings import BadSetting


def check_features(task: TaskName | None, maker: type[RowMaker], settings: RowSettings) -> None:
    features = settings.features
    sequences = [name for name, feature in features.items() if feature.is_sequence]
    if not sequences:
        raise BadSetting(
            ["features"], "features has nothing to batch. Add one of type text or ids."
        )
    for name in TEXTS_OF_TASK[task] if task else ():
        if name not in features or features[name].type != "text":
            raise BadSetting(
                ["task"],
                f"task: {task} needs a text feature named {name}, but found "
                f"{', '.join(features)}. Rename one, or remove `task`.",
            )
        if tags := tags_of(name, features):
            raise BadSetting(
                ["features", tags[0], "of"],
                f"task: {task} reads {name} as a text, not as tagged words. Remove either.",
            )
        if features[name].infer_padding == "left":
            raise BadSetting(
                ["features", name, "infer_padding"],
                f"the model of task: {task} expects padding on the right. Remove either.",
            )
    taken = maker.taken_names(settings)
    for name, feature in features.items():
        if name in taken or (name == keys.WEIGHT and feature.type != "number"):
            raise BadSetting(
                ["features", name], f"features.{name}: batches already use this name. Rename it."
            )
        if feature.overflow == "split" and (len(sequences) > 1 or feature.type != "text"):
            raise BadSetting(
                ["features", name, "overflow"],
                f"features.{name}: `overflow: split` needs a lone text feature, but found "
                f"{', '.join(sequences)}. Use drop or truncate.",
            )
        if feature.sampling and (maker.reads_questions or not settings.is_plain(name)):
            raise BadSetting(
                ["features", name, "sampling"],
                f"features.{name}: sampling needs a plain text. Tags, answers and the fields of a "
                "template are tied to its usual tokens. Remove the key.",
            )
    maker.check_features(settings)


def check_split(mode: Mode, split: Split, maker: type[RowMaker], settings: RowSettings) -> None:
    features = settings.columns
    what = (
        "feature or field"
        if any(each.template for each in settings.features.values())
        else "feature"
    )
    for number, corpus in enumerate(split.corpora):
        place = ["data", mode, "corpora", number]
        try:
            maker.check_corpus(corpus)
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
        if mode == "train" and (missing := features.keys() - {*named, keys.WEIGHT}):
            raise BadSetting(
                place,
                f"data.train has no {', '.join(sorted(missing))}. "
                f"Give it a file or a column, or remove the {what}.",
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


def check_transforms(mode: Mode, split: Split, settings: RowSettings) -> None:
    chains = {("corpora", number): each.transforms for number, each in enumerate(split.corpora)}
    for place, chain in [*chains.items(), ((), split.transforms)]:
        for number, transform in enumerate(chain):
            try:
                if transform.is_built_in:
                    on_ids = transform.stage == "ids"
                    transform.check_built_in(
                        mode, settings.features if on_ids else settings.columns
                    )
                    if transform.name == "mask_tokens":
                        _check_masked(transform.settings()["feature"], settings)
            except BadSetting as error:
                error.keys = ("data", mode, *place, "transforms", number, *error.keys)
                raise


def check_batching(batching: Batching, maker: type[RowMaker], settings: RowSettings) -> None:
    sequences = {name: each for name, each in settings.features.items() if each.is_sequence}
    for name, feature in sequences.items():
        _check_room(name, feature, batching)
    maker.check_batching(settings, batching)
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


def _check_masked(name: str, settings: RowSettings) -> None:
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
