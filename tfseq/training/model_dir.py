"""A model's folder: checkpoints, the config they were trained with, and its vocabularies."""

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import yaml

from tfseq.config import Config, ConfigLike, load_config, parse_config
from tfseq.config.loading import reach_storage
from tfseq.config.names import unnamed_features, with_names
from tfseq.config.overrides import Overrides
from tfseq.config.training import ModelPlugin
from tfseq.errors import CheckpointError, ConfigError
from tfseq.rows.templates.syntax import JINJA_SUFFIX, names_jinja_file
from tfseq.support.compression import compression_suffix
from tfseq.support.files import stored_pieces
from tfseq.support.log import logger
from tfseq.support.writing import write_atomically
from tfseq.training import checkpoints
from tfseq.training.checkpoints import State
from tfseq.training.task import Task
from tfseq.training.tasks import make_task, require_tensorflow, with_task
from tfseq.training.weights import model_variables

_CONFIG = "resolved_config.yaml"


def save_config(model_dir: str, config: Config) -> None:
    """Copies the vocabularies too, so that the folder can be moved and outlives the corpus."""
    settings = config.as_written()
    settings |= config.model_dump(mode="json", include={"seed", "model", "training", "decoding"})
    copies: dict[str, str] = {}
    for name, own in config.tokenizers.items():
        local = own.with_local_files()
        tokenizer = local.model_dump(mode="json", exclude_defaults=True)
        settings["features"][name]["tokenizer"] = tokenizer
        for key in sorted(local.files()):
            suffix = compression_suffix(tokenizer[key])
            tokenizer[key] = copies.setdefault(tokenizer[key], f"vocabularies/{name}.{key}{suffix}")
        if names_jinja_file(template := config.features[name].template):
            copy = copies.setdefault(template, f"vocabularies/{name}{JINJA_SUFFIX}")
            settings["features"][name]["template"] = copy
    for original, copy in copies.items():
        write_atomically(os.path.join(model_dir, copy), b"".join(stored_pieces(original)))
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    write_atomically(os.path.join(model_dir, _CONFIG), text.encode())


def read_config(
    model_dir: str, path: str | None = None, overrides: Overrides | None = None
) -> Config:
    """The config at `path`, or else the one that the model was last trained with."""
    saved = os.path.join(model_dir, _CONFIG)
    reach_storage(overrides or {})
    if path is None and not checkpoints.exists(saved):
        raise CheckpointError(
            f"{model_dir} holds no model. Check --model_dir, or train one there with "
            "`tfseq train --config`."
        )
    return config_for(
        model_dir, parse_config(path or saved, overrides, None if path else model_dir)
    )


def saved_config(model_dir: str) -> Config:
    """The config that the model was last trained with. None of its files need be there."""
    return parse_config(os.path.join(model_dir, _CONFIG), model_dir=model_dir)


def config_for(model_dir: str, given: ConfigLike) -> Config:
    """Loads a config, in which `names: auto` means those of the model, once there is one."""
    config, saved = parse_config(given), os.path.join(model_dir, _CONFIG)
    if unnamed_features(config) and checkpoints.complete(model_dir) and checkpoints.exists(saved):
        features = saved_config(model_dir).features
        config = with_names(
            config, {key: each.names for key, each in features.items() if each.names}
        )
    return load_config(_with_trained_tokenizers(model_dir, config))


def _with_trained_tokenizers(model_dir: str, config: Config) -> Config:
    """A model keeps its ids, even where an earlier release read its tokenizer's files otherwise."""
    earlier = {name: each.as_released() for name, each in config.tokenizers.items()}
    if earlier == config.tokenizers or not (latest := checkpoints.latest(model_dir)):
        return config
    trained = checkpoints.read_state(latest).tokenizers
    kept = {
        name: earlier[name]
        for name, own in config.tokenizers.items()
        if own.load().fingerprint != trained.get(name) == earlier[name].load().fingerprint
    }
    return config.with_tokenizers(kept)


def load_trained(
    model_dir: str | os.PathLike[str],
    config: ConfigLike | None = None,
    task: type[Task] | None = None,
    *,
    average: int = 1,
    best: bool = False,
) -> Task:
    """Loads a trained model, and returns a `Task` whose `model` has the weights.

    It reads no corpus.

    Args:
      model_dir: The folder that training wrote.
      config: A config to use in place of the one that the model was trained with.
      task: A subclass of `tfseq.Task`, in place of the model that the config names.
      average: Averages the weights of this many of the newest checkpoints.
      best: Takes the checkpoint with the best `training.best_metric`, and not the last.
    """
    model_dir = os.fspath(model_dir)
    require_tensorflow("load_trained")
    config = with_task(config_for(model_dir, config) if config else read_config(model_dir), task)
    folders = _chosen(model_dir, average, best)
    states = list(map(checkpoints.read_state, folders))
    spec = {key: tf.TensorSpec(shape, dtype) for key, (dtype, shape) in states[-1].batch.items()}
    loaded = make_task(config.with_found_cap(states[-1].found_cap), batch_spec=spec)
    variables = model_variables(loaded)
    for folder, state in zip(folders, states, strict=True):
        _require_same_options(folder, state, loaded)
        check_same_model(folder, state, initial_state(loaded))
        checkpoints.require_same_variables(folder, variables, "model/")
    checkpoints.restore(folders, variables)
    return loaded


def initial_state(task: Task, batch_spec: Mapping[str, tf.TensorSpec] | None = None) -> State:
    tokenizers = {name: each.tokenizer for name, each in task.encoders.items() if each.tokenizer}
    state = State(
        architecture=task.architecture(),
        tokenizers={name: each.fingerprint for name, each in tokenizers.items()},
    )
    if isinstance(task.config.model, ModelPlugin):
        state.model = _as_json(task.defaults or {}) | task.config.model.settings()
        for key, spec in (batch_spec or {}).items():
            state.batch[key] = spec.dtype.name, spec.shape.as_list()
    return state


def check_same_model(
    folder: str, saved: State, wanted: State, remedy: str = "use another --model_dir"
) -> None:
    for key, value in saved.architecture.items():
        if wanted.architecture.get(key, value) != value:
            raise CheckpointError(
                f"{key} is {wanted.architecture[key]}, but {folder} was trained with {value}. "
                f"Set it back, or {remedy}."
            )
    changed = [
        name for name, each in saved.tokenizers.items() if wanted.tokenizers.get(name, each) != each
    ]
    if not set(wanted.tokenizers.values()) & set(saved.tokenizers.values()):
        changed = list(wanted.tokenizers)
    if changed:
        raise CheckpointError(
            f"The vocabulary or tokenizer of {' and '.join(changed)} is not the one that {folder} "
            "was trained with, so its ids would mean other tokens. Use the original, of which "
            f"the model's vocabularies/ folder has a copy, or {remedy}."
        )
    # An option may be a rate of dropout, or may change what the weights mean.
    for key in sorted((saved.model.keys() & wanted.model.keys()) - {"type"}):
        if (now := wanted.model[key]) != (then := saved.model[key]):
            logger.warning(f"model.{key} is {now}, but {folder} was trained with {then}.")


def _require_same_options(folder: str, saved: State, task: Task) -> None:
    """Without further training, another option gives the scores of no model that was trained."""
    if not isinstance(plugin := task.config.model, ModelPlugin):
        return
    defaults = _as_json(task.defaults or {})
    wanted, trained = defaults | plugin.settings(), defaults | saved.model
    paths = plugin.files()
    for key in sorted((wanted.keys() | trained.keys()) - {"type", *task.free_options, *paths}):
        if wanted.get(key) != trained.get(key):
            raise CheckpointError(
                f"model.{key} is {wanted.get(key)}, but {folder} was trained with "
                f"{trained.get(key)}. Set it back or, if it may differ after training, list it in "
                "the task's `free_options`."
            )


def _as_json(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those options that a checkpoint can record."""
    plain = {}
    for key, value in options.items():
        with contextlib.suppress(TypeError, ValueError):
            plain[key] = json.loads(json.dumps(value, allow_nan=False))
    return plain


def _chosen(model_dir: str, average: int, best: bool) -> list[str]:
    folders = checkpoints.complete(model_dir)
    if not folders:
        raise CheckpointError(f"{model_dir} has no checkpoint. Check --model_dir, or train first.")
    if best and average != 1:
        raise ConfigError("--best is one checkpoint, and --average the last few. Give one of them.")
    if best:
        if not (found := checkpoints.read_state(folders[-1]).best):
            raise CheckpointError(
                f"{model_dir} has no best checkpoint. Train with training.best_metric, or leave "
                "out --best."
            )
        return [checkpoints.folder_of(model_dir, found.update)]
    if not 0 < average <= len(folders):
        raise CheckpointError(
            f"Cannot average {average} checkpoints: {model_dir} has {len(folders)}. Lower "
            "--average, or train with a higher training.keep_checkpoints."
        )
    return folders[-average:]
