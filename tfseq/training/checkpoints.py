"""Checkpoints: `checkpoints/update-N/` holds tensors by name, and `state.json`.

The state is written last and removed first, so a folder without it is no checkpoint. Nothing
in either depends on the devices.
"""

import collections
import contextlib
import functools
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pydantic
import tensorflow as tf

from tfseq.errors import CheckpointError
from tfseq.support import files
from tfseq.support.storage import is_local, local_path
from tfseq.support.writing import WrittenLocally, remove, write_atomically, writing_to

# Version 1 took every number out of the names of a user's weights.
FORMAT_VERSION = 2
# A tensor whose name begins so belongs to no variable of a run.
APART = "callbacks/"
_NUMBER_IN_NAME = re.compile(r"_\d+(?=[/_]|$)")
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

# How TensorFlow reports a bad path or a full disk.
FILE_ERRORS = (
    tf.errors.AlreadyExistsError,
    tf.errors.FailedPreconditionError,
    tf.errors.NotFoundError,
    tf.errors.PermissionDeniedError,
    tf.errors.ResourceExhaustedError,
    tf.errors.UnimplementedError,
)

# Variables of TensorFlow or of Keras or, to be saved, arrays.
Variables = Mapping[str, Any]


class Best(pydantic.BaseModel):
    """The checkpoint with the best score so far. `measure` is a hash of the metric and its data."""

    measure: str
    value: float
    update: int


class Fitted(pydantic.BaseModel):
    """What `fit` needs beside the variables to go on exactly."""

    model_config = pydantic.ConfigDict(ser_json_inf_nan="constants")

    # Of the epoch that is under way: its updates so far, and the sums of its loss and metrics.
    updates: int = 0
    sums: list[float] = []
    # Those of Keras's `History`.
    epochs: list[int] = []
    history: dict[str, list[Any]] = {}
    callbacks: dict[str, int | float] = {}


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
    # The whole passes over the data; and those, and the updates, before the data last changed.
    epochs: int = 0
    epochs_before: int = 0
    data_since: int = 0
    # The number of the phase that the position lies in.
    phase: int = 0
    # What `max_tokens_per_device: auto` has come to, for the commands that use the model.
    found_cap: int | None = None
    # The last update that was evaluated.
    scored: int = 0
    best: Best | None = None
    # For a user's task: the config's `model`, and the type and shape of each key of a batch.
    model: dict[str, Any] = {}
    batch: dict[str, tuple[str, list[int | None]]] = {}
    fitted: Fitted | None = None


def exists(path: str) -> bool:
    """It raises when the storage fails, or a run would start anew."""
    with _reaching(path):
        return files.exists(path)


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
    folder, state.version = folder_of(model_dir, state.update), FORMAT_VERSION
    written = WrittenLocally(folder)
    with writing_to(folder, *FILE_ERRORS), tf.device("CPU:0"):
        os.makedirs(written.local, exist_ok=True)
        tf.raw_ops.SaveV2(
            prefix=f"{written.local}/{_TENSORS}",
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            tensors=list(map(_as_tensor, variables.values())),
        )
    written.copy()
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
                remove(f"{old}/{_STATE}")
        for leftover in set(_folders(model_dir)) - set(complete(model_dir)):
            remove(leftover)


def read_state(folder: str) -> State:
    try:
        with _reaching(folder):
            content = files.read_stored(f"{folder}/{_STATE}")
        fields = json.loads(content)
        if fields["version"] not in range(1, FORMAT_VERSION + 1):
            raise CheckpointError(
                f"{folder} has format version {fields['version']}, but this tfseq reads versions "
                f"1 to {FORMAT_VERSION}. Use the release that wrote it."
            )
        return State.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{_STATE}: {error}") from None


def reader(folder: str) -> Any:
    with _reading(folder):
        return tf.train.load_checkpoint(_local_tensors(folder))


def stored_names(folder: str, names: Iterable[str]) -> dict[str, str]:
    """For each of a run's names, in their order, the one that its tensor has in this checkpoint."""
    state = read_state(folder)
    if state.version > 1 or not state.model:
        return {name: name for name in names}
    stored, seen = dict[str, str](), collections.Counter[str]()
    for name in names:
        moment, model, weight = name.partition("model/")
        if moment.startswith("adam_"):
            stored[name] = moment + stored[model + weight]
            continue
        bare = _NUMBER_IN_NAME.sub("", name.partition(":")[0])
        stored[name] = f"{bare}:{seen[bare]}" if seen[bare] else bare
        seen[bare] += 1
    return stored


def compare(folder: str, variables: Variables, prefix: str = "") -> tuple[list[str], list[str]]:
    """The names that only `variables` has, and those with this prefix that only the folder has."""
    own = {stored: name for name, stored in stored_names(folder, variables).items()}
    found = reader(folder).get_variable_to_shape_map().items()
    shapes = {own.get(name, name): shape for name, shape in found if not name.startswith(APART)}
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


def restore(folders: Sequence[str], variables: Variables, left_out: Collection[str] = ()) -> None:
    """Gives each variable its mean over these checkpoints or, if it is no float, its last value."""
    sums = _read_tensors(folders[-1], variables, left_out)
    others = [name for name, each in sums.items() if not each.dtype.is_floating]
    for folder in folders[:-1]:
        more = _read_tensors(folder, variables, [*left_out, *others])
        sums |= {name: sums[name] + each for name, each in more.items()}
    for name, total in sums.items():
        variables[name].assign((total if name in others else total / len(folders)).numpy())


def _read_tensors(
    folder: str, variables: Variables, left_out: Collection[str]
) -> dict[str, tf.Tensor]:
    stored = stored_names(folder, variables)
    names = [name for name in variables if name not in left_out]
    with _reading(folder), tf.device("CPU:0"):
        tensors = tf.raw_ops.RestoreV2(
            prefix=_local_tensors(folder),
            tensor_names=[stored[name] for name in names],
            shape_and_slices=[""] * len(names),
            dtypes=[tf.as_dtype(variables[name].dtype) for name in names],
        )
    return dict(zip(names, tensors, strict=True))


def _local_tensors(folder: str) -> str:
    if is_local(folder):
        return f"{local_path(folder)}/{_TENSORS}"
    with _reaching(folder):
        return f"{_downloaded(folder, files.stamp(f'{folder}/{_STATE}')).name}/{_TENSORS}"


@functools.lru_cache(maxsize=1)
def _downloaded(folder: str, _stamp: files.Stamp) -> tempfile.TemporaryDirectory[str]:
    copy = tempfile.TemporaryDirectory(prefix="tfseq-")
    files.download(folder, copy.name)
    return copy


def _as_tensor(variable: Any) -> tf.Tensor:
    value = (
        getattr(variable, "value", variable) if not isinstance(variable, tf.Variable) else variable
    )
    return tf.identity(value if isinstance(value, tf.Variable) else np.asarray(value))


@contextlib.contextmanager
def _reading(folder: str) -> Iterator[None]:
    try:
        yield
    except _UNREACHABLE as error:
        raise _unreachable(folder, error.message) from None
    except (tf.errors.OpError, RuntimeError) as error:
        cause = getattr(error, "message", str(error))
        raise _damaged(folder, re.sub(r"\{\{.*?\}\} *| *\[Op:.*", "", cause)) from None


def _folders(model_dir: str) -> list[str]:
    if "[" in model_dir and is_local(model_dir):
        raise CheckpointError(
            f"{model_dir} has a [, which TensorFlow takes for a pattern when it reads a "
            "checkpoint. Rename the folder."
        )
    parent = os.path.join(model_dir, "checkpoints")
    with _reaching(parent):
        names = files.listing(parent)
    matches = filter(None, (re.fullmatch(r"update-(\d+)", name) for name in names))
    return [os.path.join(parent, each[0]) for each in sorted(matches, key=lambda m: int(m[1]))]


def _damaged(folder: str, cause: str) -> CheckpointError:
    return CheckpointError(
        f"{folder} is damaged ({cause}). Move that folder away to use the checkpoint before it."
    )


@contextlib.contextmanager
def _reaching(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unreachable(path, str(error)) from None


def _unreachable(path: str, cause: str) -> CheckpointError:
    return CheckpointError(f"Cannot read {path}: {cause}. Check access to it, and retry.")
