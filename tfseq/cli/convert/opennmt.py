"""OpenNMT-tf's YAML, as version 2.32 reads it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pydantic

from tfseq.cli.convert.conversion import Conversion
from tfseq.cli.convert.opennmt_tokenization import tokenizer
from tfseq.cli.convert.opennmt_training import model, training
from tfseq.cli.convert.settings import Settings
from tfseq.errors import ConfigError
from tfseq.support.lines import read_lines
from tfseq.support.settings import Count, Natural

_SECTIONS = ("data", "train", "eval", "infer", "params")
_OLDER_NAMES = {
    "data.source_words_vocabulary": "data.source_vocabulary",
    "data.target_words_vocabulary": "data.target_vocabulary",
    "train.train_steps": "train.max_step",
    "eval.external_evaluators": "eval.scorers",
    "params.optimizer_params.beta1": "params.optimizer_params.beta_1",
    "params.optimizer_params.beta2": "params.optimizer_params.beta_2",
}
_DEFAULTS = {
    "train.batch_type": "examples",
    "train.save_summary_steps": 100,
    "train.save_checkpoints_steps": 5000,
    "train.keep_checkpoint_max": 8,
    "eval.steps": 5000,
    "eval.batch_size": 32,
    "params.beam_width": 1,
    "params.length_penalty": 0,
    "params.label_smoothing": 0,
    "params.maximum_decoding_length": 250,
}
_AUTO_CONFIG = {
    "train.batch_size": 3072,
    "train.batch_type": "tokens",
    "train.effective_batch_size": 25_000,
    "train.maximum_features_length": 100,
    "train.maximum_labels_length": 100,
    "train.max_step": 500_000,
    "train.average_last_checkpoints": 8,
    "params.beam_width": 4,
    "params.label_smoothing": 0.1,
    "params.optimizer": "LazyAdam",
    "params.optimizer_params.beta_2": 0.998,
    "params.learning_rate": 2.0,
    "params.decay_type": "NoamDecay",
    "params.decay_params.warmup_steps": 8000,
}
_REASONS = {
    "model_dir": "pass --model_dir to `tfseq train`; checkpoints are not converted",
    "train.sample_buffer_size": "the whole corpus is always shuffled, without a buffer",
    "train.length_bucket_width": "boundaries are fitted to the corpus, or set batching.boundaries",
    "train.pad_to_bucket_boundary": "see batching.fixed_shapes",
    "eval.early_stopping": "it needs data.eval, and the metric loss, perplexity, bleu or chrf",
    "train.average_last_checkpoints": "pass --average to evaluate, predict or export",
    "eval.scorers": "evaluation reports the loss, BLEU and chrF",
    "params.optimizer": "the reference model trains with Adam",
    "params.maximum_decoding_length": "see decoding.max_length_ratio, and the target's max_length",
}
_Paths = str | list[str]


def is_opennmt(given: Mapping[str, Any]) -> bool:
    return any(isinstance(given.get(section), dict) for section in _SECTIONS)


def from_opennmt(
    given: Mapping[str, Any],
    output: str,
    folders: Sequence[str],
    devices: int | None = None,
    model_type: str | None = None,
    auto_config: bool | None = None,
) -> Conversion:
    """The last three arguments stand for OpenNMT-tf's command line, which its YAML leaves out."""
    settings = Settings(given, _OLDER_NAMES)
    flags = {"--devices": devices, "--model_type": model_type, "auto_config": auto_config}
    settings.add({key: value for key, value in flags.items() if value is not None})
    settings.defaults = {"--devices": 1, "--model_type": "Transformer", "auto_config": True}
    settings.defaults |= _DEFAULTS | (_AUTO_CONFIG if settings.take("auto_config", bool) else {})
    if isinstance(model_dir := given.get("model_dir"), str):
        folders = [model_dir, *folders]  # OpenNMT-tf looks there too.
    conversion = Conversion(settings, output, folders)
    conversion.reasons |= _REASONS
    for step in (_features, _training_data, _other_data, _batching, model, training):
        step(conversion)
    return conversion


def _features(conversion: Conversion) -> None:
    settings = conversion.settings
    for side, name in (("source", "features"), ("target", "labels")):
        conversion.set(f"features.{side}.tokenizer", tokenizer(conversion, side))
        if longest := settings.take(f"train.maximum_{name}_length", Count):
            conversion.set(f"features.{side}.max_length", longest)
            conversion.notes.append(
                "max_length also cuts longer lines in evaluation and prediction, with a notice. "
                "OpenNMT-tf limits only training."
            )
    for theirs, ours in (("start", "bos"), ("end", "eos")):
        marked = settings.take(f"data.source_sequence_controls.{theirs}", bool)
        conversion.set(f"features.source.{ours}", marked or None)
        if settings.peek(key := f"data.target_sequence_controls.{theirs}"):
            settings.take(key, bool)
    # The ids are OpenNMT-tf's `ids_out`, of the same length. The decoder adds its own BOS.
    conversion.set("features.target.eos", True)


def _files(conversion: Conversion, keys: Mapping[str, str]) -> dict[str, list[str]]:
    found = {name: conversion.settings.take(f"data.{key}", _Paths) for name, key in keys.items()}
    return {
        name: [paths] if isinstance(paths, str) else paths for name, paths in found.items() if paths
    }


def _corpus(conversion: Conversion, files: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    rebased = {name: list(map(conversion.rebase, paths)) for name, paths in files.items()}
    return {"files": {name: paths if paths[1:] else paths[0] for name, paths in rebased.items()}}


def _training_data(conversion: Conversion) -> None:
    keys = {"source": "train_features_file", "target": "train_labels_file"}
    files = _files(conversion, keys | {"weight": "example_weights"})
    if not files:
        return
    if "weight" in files:
        conversion.set("features.weight.type", "number")
    weights = conversion.settings.take("data.train_files_weights", list[pydantic.PositiveFloat])
    counts = {name: len(paths) for name, paths in files.items()}
    counts |= {"train_files_weights": len(weights)} if weights else {}
    if len(set(counts.values())) > 1:
        raise ConfigError(f"The lists of training files must be equally long, but found {counts}.")
    if len(set(weights or ())) < 2:
        conversion.set("data.train", _corpus(conversion, files))
        return
    corpora = []
    for place, weight in enumerate(weights):
        one = {name: [paths[place]] for name, paths in files.items()}
        # OpenNMT-tf draws in proportion to weight x lines; our weights are the shares themselves.
        lines = sum(map(len, read_lines(conversion.find(next(iter(one.values()))[0]))))
        corpora.append({**_corpus(conversion, one), "weight": weight * lines})
    conversion.set("data.train.corpora", corpora)
    conversion.notes.append("Each corpus's weight is OpenNMT-tf's times its number of lines today.")


def _other_data(conversion: Conversion) -> None:
    settings = conversion.settings
    files = _files(conversion, {"source": "eval_features_file", "target": "eval_labels_file"})
    if "source" not in files:
        conversion.reasons["infer.batch_size"] = "set data.infer.batching, beside its files"
        return
    conversion.set("data.eval", _corpus(conversion, files))
    conversion.set("data.eval.batching", _plain_batching(settings, "eval"))
    conversion.set("training.eval_every", settings.take("eval.steps", Count))
    if str(settings.peek("eval.scorers")).lower() in ("bleu", "['bleu']", "sacrebleu", "chrf"):
        settings.take("eval.scorers", Any)
    if settings.is_given("infer.batch_size"):
        conversion.set("data.infer", _corpus(conversion, {"source": files["source"]}))
        conversion.set("data.infer.batching", _plain_batching(settings, "infer"))
        conversion.notes.append(
            "data.infer needs a file to hold infer.batch_size, and names the eval source. "
            "`tfseq predict --input` replaces it."
        )


def _unit(settings: Settings, section: str) -> str:
    unit = settings.take(f"{section}.batch_type", Literal["examples", "tokens"])
    return "tokens" if unit == "tokens" else "sentences"


def _plain_batching(settings: Settings, section: str) -> dict[str, int] | None:
    size = settings.take(f"{section}.batch_size", Count)
    return {f"max_{_unit(settings, section)}": size} if size else None


def _batching(conversion: Conversion) -> None:
    settings = conversion.settings
    unit, size = _unit(settings, "train"), settings.take("train.batch_size", Natural)
    if not size:
        size = 3072 if unit == "tokens" else 64
        conversion.notes.append(
            f"OpenNMT-tf would search for a batch size. {size} {unit} a device stands in for it."
        )
    step = size * settings.take("--devices", Count)
    update = step * math.ceil((settings.take("train.effective_batch_size", Count) or step) / step)
    conversion.set(f"batching.max_{unit}", update)
    if update > size:
        conversion.set(f"batching.max_{unit}_per_device", size)
    for side in ("source", "target"):
        feature = conversion.config["features"][side]
        if unit == "tokens" and update > size and feature.get("max_length", update) > size:
            feature["max_length"] = size
            conversion.notes.append(f"max_length is {size}, since a row must fit on a device.")
