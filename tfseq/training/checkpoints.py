"""Checkpoints: `checkpoints/update-N/` holds tensors by name, and `state.json`.

The state is written last and removed first, so a folder without it is no checkpoint. Nothing
in either depends on the devices.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence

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


def exists(path: str) -> bool:
    """`gfile.exists` and `isdir` say no when the storage fails, so a run would start anew."""
    try:
        tf.io.gfile.stat(path)
    except tf.errors.NotFoundError:
        return False
    except tf.errors.OpError as error:
        raise _unreachable(path, error) from None
    return True


def complete(model_dir: str) -> list[str]:
    """The folders of the checkpoints, oldest first."""
    return [each for each in _folders(model_dir) if exists(f"{each}/{_STATE}")]


def save(model_dir: str, state: State, variables: Variables, keep: int) -> str:
    folder = os.path.join(model_dir, "checkpoints", f"update-{state.update:08d}")
    with writing_to(folder), tf.device("CPU:0"):
        tf.io.gfile.makedirs(folder)
        tf.raw_ops.SaveV2(
            prefix=f"{folder}/{_TENSORS}",
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            tensors=[tf.identity(each) for each in variables.values()],
        )
        write_atomically(f"{folder}/{_STATE}", state.model_dump_json(indent=2).encode())
        for old in complete(model_dir)[:-keep]:
            tf.io.gfile.remove(f"{old}/{_STATE}")
        for leftover in set(_folders(model_dir)) - set(complete(model_dir)):
            tf.io.gfile.rmtree(leftover)
    return folder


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


def restore(folders: Sequence[str], variables: Variables) -> None:
    """Gives each variable its mean over these checkpoints."""
    sums = _read_tensors(folders[0], list(variables))
    for folder in folders[1:]:
        sums = list(map(tf.add, sums, _read_tensors(folder, list(variables))))
    for variable, total in zip(variables.values(), sums, strict=True):
        variable.assign(total / len(folders))


def _read_tensors(folder: str, names: list[str]) -> list[tf.Tensor]:
    try:
        with tf.device("CPU:0"):
            return tf.raw_ops.RestoreV2(
                prefix=f"{folder}/{_TENSORS}",
                tensor_names=names,
                shape_and_slices=[""] * len(names),
                dtypes=[tf.float32] * len(names),
            )
    except _UNREACHABLE as error:
        raise _unreachable(folder, error) from None
    except tf.errors.OpError as error:
        raise _damaged(folder, re.sub(r"\{\{.*?\}\} *| *\[Op:.*", "", error.message)) from None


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
