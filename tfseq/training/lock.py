"""Keeps a second run out of a model's folder."""

import contextlib
import fcntl
import os

from tfseq.errors import CheckpointError
from tfseq.support.files import is_local
from tfseq.support.log import logger


def hold(model_dir: str, stack: contextlib.ExitStack) -> None:
    """Locks the folder until the stack closes, or the process dies."""
    try:
        if not is_local(model_dir):
            raise OSError("its file system has no locks")
        folder = model_dir.removeprefix("file://")
        os.makedirs(folder, exist_ok=True)
        file = stack.enter_context(open(os.path.join(folder, ".lock"), "ab"))  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CheckpointError(
            f"Another run is training in {model_dir}. Stop it, or use another --model_dir."
        ) from None
    except OSError as error:
        logger.warning(f"Cannot lock {model_dir}: {error}. Make sure that no other run uses it.")
