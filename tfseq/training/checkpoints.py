"""Checkpoints: `checkpoints/update-N/` holds tensors by name, and `state.json`.

The state is written last and removed first, so a folder without it is no checkpoint. Nothing
in either depends on the devices.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pydantic
import tensorflow as tf

from tfseq.errors import CheckpointError
from tfseq.support.writing import write_atomically, writing_to

FORMAT_VERSION = 1
_STATE, _TENSORS = "state.json", "variables"
# These say nothing about the checkpoint itself.
_UNREACHABLE = (
    tf.errors.AbortedError,
    tf.errors.DeadlineExceededError,
    tf.errors.PermissionDeniedError,
    tf.errors.ResourceExhaustedError,
    tf.errors.UnauthenticatedError,
    tf.errors.UnavailableError,
)

Variables = Mapping[str, tf.Variable]


class Best(pydantic.BaseModel):
    """The checkpoint with the best score so far. `measure` is a hash of the metric and its data."""

    measure: str
    value: float
    update: int


class State(pydantic.BaseModel):
    """With the config's seed, `update` is the random state too: masks are drawn from the two."""

    version: int = FORMAT_VERSION
    update: int = 0
    seconds: float = 0.0
    position: list[int] | None = None
    # For float16 only.
    loss_scale: float = 128.0
    architecture: dict[str, int | str | bool]
    tokenizers: dict[str, str]
    data: dict[str, str] = {}
    # The whole passes over the data, which the run has read since this update.
    epochs: int = 0
    data_since: int = 0
    # The last update that was evaluated.
    scored: int = 0
    best: Best | None = None
    # For a user's task: the config's `model`, and the type and shape of each key of a batch.
    model: dict[str, Any] = {}
    batch: dict[str, tuple[str, list[int | None]]] = {}


def exists(path: str) -> bool:
    """`gfile.exists` and `isdir` say no when the storage fails, so a run would start anew."""
    try:
        tf.io.gfile.stat(path)
    except tf.errors.NotFoundError:
        return False
    except tf.errors.OpError as error:
        raise _unreachable(path, error) from None
    return True


def is_checkpoint(folder: str) -> bool:
    return exists(f"{folder}/{_STATE}")


def complete(model_dir: str) -> list[str]:
    """The folders of the checkpoints, oldest first."""
    return list(filter(is_checkpoint, _folders(model_dir)))


def latest(model_dir: str) -> str | None:
    return next(reversed(complete(model_dir)), None)


def folder_of(model_dir: str, update: int) -> str:
    return os.path.join(model_dir, "checkpoints", f"update-{update:08d}")


def save(model_dir: str, state: State, variables: Variables, keep: int) -> str:
    folder = folder_of(model_dir, state.update)
    with writing_to(folder), tf.device("CPU:0"):
        tf.io.gfile.makedirs(folder)
        tf.raw_ops.SaveV2(
            prefix=f"{folder}/{_TENSORS}",
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            tensors=[tf.identity(each) for each in variables.values()],
        )
    save_state(model_dir, state, keep)
    return folder


def save_state(model_dir: str, state: State, keep: int) -> None:
    """Completes or amends the last checkpoint. Then removes all but `keep` and the best."""
    folder = folder_of(model_dir, state.update)
    best = state.best and folder_of(model_dir, state.best.update)
    with writing_to(folder):
        write_atomically(f"{folder}/{_STATE}", state.model_dump_json(indent=2).encode())
        for old in complete(model_dir)[:-keep]:
            if old != best:
                tf.io.gfile.remove(f"{old}/{_STATE}")
        for leftover in set(_folders(model_dir)) - set(complete(model_dir)):
            tf.io.gfile.rmtree(leftover)


def read_state(folder: str) -> State:
    try:
        with tf.io.gfile.GFile(f"{folder}/{_STATE}", "rb") as file:
            fields = json.loads(file.read())
        if fields["version"] != FORMAT_VERSION:
            raise CheckpointError(
                f"{folder} has format version {fields['version']}, but this tfseq reads version "
                f"{FORMAT_VERSION}. Use the release that wrote it."
            )
        return State.model_validate(fields)
    except _UNREACHABLE as error:
        raise _unreachable(folder, error) from None
    except (tf.errors.OpError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{_STATE}: {error}") from None


def compare(folder: str, variables: Variables, prefix: str = "") -> tuple[list[str], list[str]]:
    """The names that only `variables` has, and those with this prefix that only the folder has."""
    with _reading(folder):
        shapes = tf.train.load_checkpoint(f"{folder}/{_TENSORS}").get_variable_to_shape_map()
    for name, variable in variables.items():
        if name in shapes and shapes[name] != list(variable.shape):
            raise CheckpointError(
                f"{name} has the shape {list(variable.shape)}, but {shapes[name]} in {folder}. "
                "Build the model as it was then. To train one layer anew, give it another name."
            )
    unused = [name for name in sorted(shapes) if name.startswith(prefix) and name not in variables]
    return [name for name in variables if name not in shapes], unused


def require_same_variables(folder: str, variables: Variables, prefix: str = "") -> None:
    new, unused = compare(folder, variables, prefix)
    if new or unused:
        raise CheckpointError(
            f"{folder} {f'lacks {new[0]}' if new else f'has {unused[0]}, which this run lacks'}, "
            "so the model, its frozen weights or its optimizer changed. Undo the change, or use "
            "another --model_dir with training.init_from."
        )


def restore(folders: Sequence[str], variables: Variables) -> None:
    """Gives each variable its mean over these checkpoints or, if it is no float, its last value."""
    sums = _read_tensors(folders[-1], variables)
    floats = {name: each for name, each in variables.items() if each.dtype.is_floating}
    for folder in folders[:-1]:
        sums |= {name: sums[name] + each for name, each in _read_tensors(folder, floats).items()}
    for name, variable in variables.items():
        variable.assign(sums[name] / len(folders) if name in floats else sums[name])


def _read_tensors(folder: str, variables: Variables) -> dict[str, tf.Tensor]:
    with _reading(folder), tf.device("CPU:0"):
        tensors = tf.raw_ops.RestoreV2(
            prefix=f"{folder}/{_TENSORS}",
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            dtypes=[each.dtype for each in variables.values()],
        )
    return dict(zip(variables, tensors, strict=True))


@contextlib.contextmanager
def _reading(folder: str) -> Iterator[None]:
    try:
        yield
    except _UNREACHABLE as error:
        raise _unreachable(folder, error) from None
    except (tf.errors.OpError, RuntimeError) as error:
        cause = getattr(error, "message", str(error))
        raise _damaged(folder, re.sub(r"\{\{.*?\}\} *| *\[Op:.*", "", cause)) from None


def _folders(model_dir: str) -> list[str]:
    if "[" in model_dir:
        raise CheckpointError(
            f"{model_dir} has a [, which TensorFlow takes for a pattern when it reads a "
            "checkpoint. Rename the folder."
        )
    parent = os.path.join(model_dir, "checkpoints")
    try:
        names = tf.io.gfile.listdir(parent) if exists(parent) else []
    except tf.errors.OpError as error:
        raise _unreachable(parent, error) from None
    matches = filter(None, (re.fullmatch(r"update-(\d+)", name.rstrip("/")) for name in names))
    return [os.path.join(parent, each[0]) for each in sorted(matches, key=lambda m: int(m[1]))]


def _damaged(folder: str, cause: str) -> CheckpointError:
    return CheckpointError(
        f"{folder} is damaged ({cause}). Move that folder away to use the checkpoint before it."
    )


def _unreachable(folder: str, error: tf.errors.OpError) -> CheckpointError:
    return CheckpointError(f"Cannot read {folder}: {error.message}. Check access to it, and retry.")
