"""Nematus's training flags, and the JSON config that it saves beside a model."""

import contextlib
import json
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from tfseq.cli.convert.conversion import Conversion
from tfseq.cli.convert.nematus_dictionaries import vocabulary
from tfseq.cli.convert.settings import Settings
from tfseq.errors import ConfigError
from tfseq.support.settings import Count, Natural

_OLDER_NAMES = {
    "n_words": "target_vocab_size",
    "n_words_src": "source_vocab_sizes",
    "dim": "state_size",
    "lrate": "learning_rate",
    "saveFreq": "save_freq",
    "validFreq": "valid_freq",
    "dispFreq": "disp_freq",
    "transformer_encoder_layers": "transformer_enc_depth",
    "transformer_decoder_layers": "transformer_dec_depth",
}
_DEFAULTS = {
    "--devices": 1,
    "maxlen": 100,
    "batch_size": 80,
    "valid_batch_size": 80,
    "valid_freq": 10_000,
    "state_size": 1000,
    "transformer_enc_depth": 6,
    "transformer_ffn_hidden_size": 2048,
    "transformer_num_heads": 8,
    "transformer_dec_depth": 6,
    "transformer_dropout_residual": 0.1,
    "transformer_dropout_relu": 0.1,
    "transformer_dropout_attn": 0.1,
    "learning_schedule": "constant",
    "learning_rate": 0.0001,
    "warmup_steps": 8000,
    "label_smoothing": 0.0,
    "clip_c": 1.0,
    "finish_after": 10_000_000,
    "save_freq": 30_000,
    "disp_freq": 1000,
    "beam_size": 12,
    "normalization_alpha": 0.0,
    "translation_maxlen": 200,
    "patience": 10,
    "max_epochs": 5000,
    "loss_function": "cross-entropy",
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
}
_TRANSFORMER = {
    "transformer_enc_depth": ("model.layers", Count),
    "state_size": ("model.width", Count),
    "transformer_ffn_hidden_size": ("model.feed_forward", Count),
    "transformer_num_heads": ("model.heads", Count),
    "transformer_dropout_residual": ("model.dropout", float),
}
_RENAMED = {
    "finish_after": ("training.updates", Count),
    "max_epochs": ("training.epochs", Count),
    "label_smoothing": ("training.label_smoothing", float),
    "beam_size": ("decoding.beam_size", Count),
    "normalization_alpha": ("decoding.length_penalty", float),
    **{key: (f"training.{key}", float) for key in ("adam_beta1", "adam_beta2", "adam_epsilon")},
}
_REASONS = {
    "maxibatch_size": "a whole pool is sorted; see batching.pool_size",
    "batch_size": "beside token_batch_size it only sized the sort window",
    "valid_batch_size": "beside valid_token_batch_size it only sized the sort window",
    "model_type": "the reference model is a Transformer; set `model`",
    "loss_function": "the loss is always a mean over the update's tokens",
    "translation_maxlen": "see decoding.max_length_ratio; the target's max_length limits it too",
    "patience": "it needs validation data, and valid_freq",
    "transformer_dec_depth": "the decoder has as many layers as the encoder",
    "transformer_dropout": "model.dropout acts on the embeddings and each sublayer's output",
    "saveto": "pass --model_dir to `tfseq train`; checkpoints are not converted",
}
_CONTINUATION_OR_COMMENT = re.compile(r"\\\r?\n|(?<!\S)#.*")
_LIST_FLAGS = ("datasets", "valid_datasets", "dictionaries", "source_vocab_sizes", "n_words_src")


def is_nematus(given: Mapping[str, Any]) -> bool:
    return bool(given.keys() & {"dictionaries", "maxlen", "batch_size", "token_batch_size"})


def parse_flags(command: str) -> dict[str, Any]:
    """`--name value ...` as settings. The words before the first flag are the program's name."""
    try:
        words = shlex.split(_CONTINUATION_OR_COMMENT.sub(" ", command))
    except ValueError as error:
        raise ConfigError(f"--nematus_flags: {error}. Balance the quotes.") from None
    values: dict[str, list[Any]] = {}
    current: list[Any] = []
    for word in words:
        if word.startswith("--"):
            name, _, word = word[2:].partition("=")
            current = values[name] = []
        if word:
            current.append(_number_or_text(word))
    if not values:
        raise ConfigError(f"--nematus_flags is {command!r}. Give flags such as '--batch_size 80'.")
    return {
        name: given if name in _LIST_FLAGS or given[1:] else given[0] if given else True
        for name, given in values.items()
    }


def _number_or_text(word: str) -> Any:
    with contextlib.suppress(ValueError):
        if isinstance(number := json.loads(word), int | float):
            return number
    return word


def from_nematus(
    given: Mapping[str, Any],
    output: str,
    folders: Sequence[str],
    devices: int | None = None,
    codes: str | None = None,
) -> Conversion:
    settings = Settings({**given, **({"--devices": devices} if devices else {})}, _OLDER_NAMES)
    settings.defaults = dict(_DEFAULTS)
    conversion = Conversion(settings, output, folders)
    conversion.reasons |= _REASONS
    for step in (_features, _data, _batching, _model, _training):
        step(conversion)
    if codes:
        for feature in conversion.config["features"].values():
            feature["tokenizer"] |= {"type": "subword_nmt", "codes": conversion.rebase(codes)}
        conversion.notes.append(
            "tfseq applies the BPE codes itself. Under `data`, name the files as they were before "
            "BPE. If they were cut with --vocabulary, add `counts` and `vocabulary_threshold`."
        )
    return conversion


def _features(conversion: Conversion) -> None:
    settings = conversion.settings
    paths = settings.take("dictionaries", list[str]) or []
    if len(paths) not in (0, 2) or settings.take("factors", Count) not in (None, 1):
        raise ConfigError(
            f"dictionaries is {paths}. Only models without factors convert: give one dictionary "
            "for the source and one for the target."
        )
    for derived in ("source_dicts", "target_dict"):
        settings.take(derived, Any)
    sizes = settings.take("source_vocab_sizes", list[int | None] | int)
    limits = [sizes[0] if isinstance(sizes, list) and sizes else sizes]
    limits.append(settings.take("target_vocab_size", int))
    for place, side in enumerate(("source", "target")):
        listed = vocabulary(conversion, side, paths[place] if paths else None, limits[place])
        conversion.set(f"features.{side}.tokenizer", {"type": "whitespace", "vocabulary": listed})
        conversion.set(f"features.{side}.eos", True)
        # Nematus applies maxlen before it adds EOS.
        conversion.set(f"features.{side}.max_length", (settings.take("maxlen", Count) or 100) + 1)


def _files(conversion: Conversion, prefix: str) -> dict[str, str] | None:
    settings = conversion.settings
    pair = settings.take(f"{prefix}datasets", tuple[str, str]) or (None, None)
    files = {
        side: settings.take(f"{prefix}{side}_dataset", str) or paired
        for side, paired in zip(("source", "target"), pair, strict=True)
    }
    return {side: conversion.rebase(path) for side, path in files.items() if path} or None


def _data(conversion: Conversion) -> None:
    files = _files(conversion, "")
    if not files:
        files = {"source": "train.source", "target": "train.target"}
        conversion.notes.append("No corpus was given. Put its paths into data.train.files.")
    conversion.set("data.train.files", files)
    if files := _files(conversion, "valid_"):
        conversion.set("data.eval.files", files)
        conversion.set("data.eval.batching", _budget(conversion.settings, "valid_"))
        if every := conversion.settings.take("valid_freq", Natural):
            # Nematus stops when more than `patience` evaluations have brought nothing.
            patience = (conversion.settings.take("patience", Natural) or 0) + 1
            stopping = {"eval_every": every, "best_metric": "loss", "patience": patience}
            conversion.set("training", stopping)
        conversion.notes.append("Evaluation cuts pairs over max_length, where Nematus drops them.")


def _budget(settings: Settings, prefix: str) -> dict[str, Any]:
    if tokens := settings.take(f"{prefix}token_batch_size", Natural):
        return {"method": "sorted", "max_tokens": tokens}
    return {"method": "sorted", "max_sentences": settings.take(f"{prefix}batch_size", Count) or 80}


def _batching(conversion: Conversion) -> None:
    settings = conversion.settings
    batching = _budget(settings, "")
    unit = "tokens" if "max_tokens" in batching else "sentences"
    if unit == "tokens":
        conversion.notes.append(
            "max_tokens counts EOS, which token_batch_size does not, so a batch of length n has "
            "n / (n + 1) of the rows."
        )
    keys = ("max_tokens_per_device", "max_sentences_per_device")
    caps = {key: cap for key in keys if (cap := settings.take(key, Natural))}
    steps = settings.take("gradient_aggregation_steps", Count) or 1
    if steps > 1 and caps:
        raise ConfigError(f"Found both gradient_aggregation_steps and {', '.join(caps)}. Keep one.")
    if steps > 1:
        # Aggregation divides Nematus's batch. It does not enlarge it.
        parts = steps * settings.take("--devices", Count)
        caps[f"max_{unit}_per_device"] = math.ceil(batching[f"max_{unit}"] / parts)
    longest = conversion.config["features"]["source"]["max_length"]
    if caps.get("max_tokens_per_device", longest) < longest:
        caps["max_tokens_per_device"] = longest
        conversion.notes.append(f"max_tokens_per_device is {longest}, so that any row fits.")
    for always in ("sort_by_length", "shuffle_each_epoch"):
        if settings.peek(always):
            settings.take(always, bool)
    conversion.set("batching", batching | caps)


def _model(conversion: Conversion) -> None:
    settings = conversion.settings
    if settings.peek("model_type") == "transformer":
        settings.take("model_type", str)
        conversion.carry(_TRANSFORMER)
        if settings.peek("transformer_dec_depth") == settings.peek("transformer_enc_depth"):
            settings.take("transformer_dec_depth", Count)
        settings.leave(
            "transformer_dec_depth", "transformer_dropout_relu", "transformer_dropout_attn"
        )
    else:
        conversion.notes.append("The model is tfseq's default Transformer, not Nematus's RNN.")
    if not settings.take("tie_decoder_embeddings", bool):
        conversion.note_tied_output()


def _training(conversion: Conversion) -> None:
    settings = conversion.settings
    conversion.carry(_RENAMED)
    settings.leave("translation_maxlen", "loss_function")
    if settings.peek("loss_function") == "per-token-cross-entropy":
        settings.take("loss_function", str)
    training = conversion.config["training"]
    for theirs, ours in (("save_freq", "checkpoint_every"), ("disp_freq", "log_every")):
        # 0 means never, and so only after the last update.
        training[ours] = settings.take(theirs, Natural) or training.get("updates", 2**31 - 1)
    conversion.notes.append("Nematus keeps every checkpoint. See training.keep_checkpoints.")
    training["clip_norm"] = settings.take("clip_c", float) or None
    schedule = settings.peek("learning_schedule")
    if schedule == "constant":
        rate = settings.take("learning_rate", float)
        training |= {"learning_rate": rate, "schedule": "constant", "warmup_updates": 0}
    elif schedule == "transformer":
        warmup = settings.take("warmup_steps", Count) or 1
        rate = ((settings.take("state_size", Count) or 1) * warmup) ** -0.5
        training |= {"learning_rate": float(f"{rate:.6g}"), "warmup_updates": warmup}
    else:
        conversion.notes.append("The learning rate and its schedule are tfseq's defaults.")
        return
    settings.take("learning_schedule", str)
