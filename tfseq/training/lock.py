"""Keeps a second run out of a model's folder."""

import contextlib
import os

import filelock

from tfseq.errors import CheckpointError
from tfseq.support.log import logger
from tfseq.support.storage import is_local


def hold(model_dir: str, stack: contextlib.ExitStack) -> None:
    """Locks the folder until the stack closes, or the process dies."""
    try:
        if not is_local(model_dir):
            raise OSError("its file system has no locks")
        path = os.path.join(model_dir.removeprefix("file://"), ".lock")
        stack.enter_context(filelock.FileLock(path, blocking=False))
    except filelock.Timeout:
        raise CheckpointError(
            f"Another run is training in {model_dir}. Stop it, or use another --model_dir."
        ) from None
    except (OSError, NotImplementedError) as error:
        logger.warning(f"Cannot lock {model_dir}: {error}. Make sure that no other run uses it.")
