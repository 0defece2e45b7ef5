"""What a run settles before its first update: its data, its fellow workers and its folder."""

import contextlib

import tensorflow as tf

from tfseq.config import Config
from tfseq.errors import CheckpointError
from tfseq.pipeline.input_fn import InputFn, make_input_fn
from tfseq.training import checkpoints, lock, strategies
from tfseq.training.checkpoints import State
from tfseq.training.model_dir import save_config

DATA_CHANGES = {"corpus": "training data", "plan": "seed, batching or length limits"}


def open_data(config: Config, saved: State | None) -> tuple[InputFn, str | None]:
    """The training data and, if it could not go on from the checkpoint, the reason."""
    try:
        return make_input_fn(config, "train", start=saved.position if saved else None), None
    except CheckpointError as error:
        input_fn = make_input_fn(config, "train")
        found, before = input_fn.fingerprints, saved.data if saved else {}
        changed = [what for key, what in DATA_CHANGES.items() if found[key] != before.get(key)]
        return input_fn, f"the {' and the '.join(changed)} changed." if changed else str(error)


def compare_workers(
    strategy: tf.distribute.Strategy, input_fn: InputFn, saved: State | None, precision: str
) -> None:
    config, fingerprints = input_fn.config, input_fn.fingerprints
    training = config.training
    facts = {
        "training data": fingerprints["corpus"],
        "vocabularies": {key: fingerprints[key] for key in fingerprints.keys() - DATA_CHANGES},
        "seed, batching or length limits": [
            fingerprints["plan"],
            config.batching_for("train").model_dump(mode="json"),
        ],
        "model or training settings": [
            config.model_dump(mode="json", include={"task", "model"}),
            # Workers may mount one folder in different places.
            training.model_dump(mode="json") | {"init_from": bool(training.init_from)},
            precision,
        ],
    }
    strategies.require_agreement(strategy, facts)
    updates = strategies.gather(strategy, saved.update if saved else 0)
    if len(set(updates)) > 1:
        raise CheckpointError(
            f"The workers would resume after different updates: {updates}. Give them all "
            "the same --model_dir, on a file system that they share."
        )


def claim_folder(
    strategy: tf.distribute.Strategy,
    model_dir: str,
    config: Config,
    latest: str | None,
    stack: contextlib.ExitStack,
) -> None:
    """The chief locks it and saves the config. If that fails, every worker stops."""
    failed = True
    try:
        if strategies.is_chief(strategy):
            lock.hold(model_dir, stack)
            if checkpoints.latest(model_dir) != latest:
                raise CheckpointError(
                    f"Another run has trained in {model_dir} since this one began. "
                    "Start again to go on from its last checkpoint."
                )
            save_config(model_dir, config)
        failed = False
    finally:
        failures = strategies.gather(strategy, int(failed))
    if any(failures):
        raise CheckpointError(f"The chief cannot use {model_dir}. Its log says why.")
