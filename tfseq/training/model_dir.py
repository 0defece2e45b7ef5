"""A model's folder: checkpoints, the config they were trained with, and its vocabularies."""

import os

import tensorflow as tf
import yaml

from tfseq.config import Config, ConfigLike, load_config, parse_config
from tfseq.config.names import unnamed_features, with_names
from tfseq.config.overrides import Overrides
from tfseq.errors import CheckpointError
from tfseq.support.compression import compression_suffix
from tfseq.support.writing import write_atomically
from tfseq.training import checkpoints
from tfseq.training.checkpoints import State
from tfseq.training.tasks import Task, make_task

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
    for original, copy in copies.items():
        with tf.io.gfile.GFile(original, "rb") as file:
            write_atomically(os.path.join(model_dir, copy), file.read())
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    write_atomically(os.path.join(model_dir, _CONFIG), text.encode())


def read_config(
    model_dir: str, path: str | None = None, overrides: Overrides | None = None
) -> Config:
    """The config at `path`, or else the one that the model was last trained with."""
    saved = os.path.join(model_dir, _CONFIG)
    if path is None and not checkpoints.exists(saved):
        raise CheckpointError(
            f"{model_dir} holds no model. Check --model_dir, or train one there with "
            "`tfseq train --config`."
        )
    return config_for(
        model_dir, parse_config(path or saved, overrides, None if path else model_dir)
    )


def config_for(model_dir: str, given: ConfigLike) -> Config:
    """Loads a config, in which `names: auto` means those of the model, once there is one."""
    config, saved = parse_config(given), os.path.join(model_dir, _CONFIG)
    if unnamed_features(config) and checkpoints.complete(model_dir) and checkpoints.exists(saved):
        features = parse_config(saved, model_dir=model_dir).features
        config = with_names(
            config, {key: each.names for key, each in features.items() if each.names}
        )
    return load_config(config)


def load_trained(model_dir: str, config: Config, average: int = 1) -> Task:
    """The task, with the mean weights of the last `average` checkpoints."""
    folders = checkpoints.complete(model_dir)[-average:]
    if not folders:
        raise CheckpointError(f"{model_dir} has no checkpoint. Check --model_dir, or train first.")
    if len(folders) < average:
        raise CheckpointError(
            f"Cannot average {average} checkpoints: {model_dir} has {len(folders)}. Lower "
            "--average, or train with a higher training.keep_checkpoints."
        )
    task = make_task(config)
    for folder in folders:
        check_same_model(folder, checkpoints.read_state(folder), initial_state(task))
    checkpoints.restore(folders, model_variables(task))
    return task


def model_variables(task: Task) -> dict[str, tf.Variable]:
    return {f"model/{name}": each for name, each in task.model.named_weights().items()}


def initial_state(task: Task) -> State:
    config = task.config
    sizes = config.model.model_dump(exclude={"dropout"})
    tokenizers = {name: each.tokenizer for name, each in task.encoders.items() if each.tokenizer}
    architecture = {"task": str(config.task), **{f"model.{key}": sizes[key] for key in sizes}}
    if config.task == "translation":
        # The target always has EOS, and its BOS makes no difference.
        marks = config.features["source"].model_dump(include={"bos", "eos"})
        architecture |= {f"features.source.{key}": marks[key] for key in marks}
    return State(
        architecture=architecture,
        tokenizers={name: each.fingerprint for name, each in tokenizers.items()},
    )


def check_same_model(folder: str, saved: State, wanted: State) -> None:
    for key, value in saved.architecture.items():
        if wanted.architecture.get(key) != value:
            raise CheckpointError(
                f"{key} is {wanted.architecture.get(key)}, but {folder} was trained with {value}. "
                "Set it back, or use another --model_dir."
            )
    changed = [
        name for name, each in saved.tokenizers.items() if wanted.tokenizers.get(name) != each
    ]
    if changed:
        raise CheckpointError(
            f"The vocabulary or tokenizer of {' and '.join(changed)} is not the one that {folder} "
            "was trained with, so its ids would mean other tokens. Use the original, of which "
            "the model's vocabularies/ folder has a copy, or train in another --model_dir."
        )
