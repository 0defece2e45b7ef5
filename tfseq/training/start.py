"""What a run settles before its first update: its data, its fellow workers and its folder."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tfseq.config import Config
from tfseq.errors import CheckpointError, Error
from tfseq.pipeline.input_fn import InputFn, make_input_fn
from tfseq.pipeline.resuming import OtherStreamError
from tfseq.support.log import logger
from tfseq.training import checkpoints, lock, new_phase, strategies
from tfseq.training.checkpoints import State
from tfseq.training.model_dir import save_config, saved_config

DATA_CHANGES = {"corpus": "training data", "plan": "seed, batching or length limits"}


class OpenData(NamedTuple):
    """The training data, and what became of the checkpoint's position."""

    input_fn: InputFn
    # What was changed in `data.train` so that it goes on from there.
    changes: new_phase.Changes = {}
    # If it cannot go on: the reason, and the lines of the config with which it could.
    refusal: str | None = None
    lines: str | None = None


def open_data(
    config: Config, saved: State | None, model_dir: str | None, adds_phase: bool
) -> OpenData:
    if not (saved and saved.position and model_dir):
        return OpenData(make_input_fn(config, "train"))
    try:
        return OpenData(make_input_fn(config, "train", start=saved.position))
    except CheckpointError as error:
        found = error.fingerprints if isinstance(error, OtherStreamError) else saved.data
        changed = [
            what for key, what in DATA_CHANGES.items() if found.get(key) != saved.data.get(key)
        ]
        refusal = f"the {' and the '.join(changed)} changed." if changed else str(error)
    lines = None
    for is_new, changes in _ways_to_go_on(config, model_dir, saved):
        with contextlib.suppress(Error):
            input_fn = make_input_fn(
                new_phase.applied(config, changes), "train", start=saved.position
            )
            lines = new_phase.as_lines(config, changes)
            if adds_phase or not is_new:
                logger.info(f"Going on with these lines in data.train:\n{lines}")
                return OpenData(input_fn, changes)
            break
    return OpenData(make_input_fn(config, "train"), {}, refusal, lines)


def _ways_to_go_on(
    config: Config, model_dir: str, saved: State
) -> Iterator[tuple[bool, new_phase.Changes]]:
    """Each with whether it begins a new phase. Any may turn out not to fit the position."""
    with contextlib.suppress(Error):
        before = saved_config(model_dir)
        yield from ((False, each) for each in new_phase.kept_phases(config, before))
        added = new_phase.added_phase(config, before, saved.position or [], saved.phase)
        yield from ((True, each) for each in added)


def compare_workers(
    strategy: tf.distribute.Strategy, input_fn: InputFn, saved: State | None, precision: str
) -> None:
    config, fingerprints = input_fn.config, input_fn.fingerprints
    training = config.training
    facts = {
        "training data": fingerprints["corpus"],
        "vocabularies": {key: each for key, each in fingerprints.items() if ":" in key},
        "seed, batching or length limits": [
            fingerprints["plan"],
            config.batching_for("train").model_dump(mode="json"),
        ],
        "phases": input_fn.phases[-1].checks.fingerprints if input_fn.phases[1:] else None,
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
