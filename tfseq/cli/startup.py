"""Imports TensorFlow as a command needs it. These settings have no effect after the import."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from tfseq.support.log import logger

_TRAINING = ("demo", "train")
_WITH_A_MODEL = (*_TRAINING, "evaluate", "predict", "export")


def import_tensorflow(command: str) -> None:
    if "tensorflow" in sys.modules:
        return
    if command in _TRAINING:
        # TensorFlow leaves these faster kernels off on many CPUs.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if command not in _WITH_A_MODEL:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # The lines of the import ignore this level, since they are written before it is read.
    verbose = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2") == "0"
    with contextlib.nullcontext() if verbose else _without_stderr():
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
    if not gpus and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and _has_gpu():
        logger.warning(
            "nvidia-smi lists a GPU, but TensorFlow finds none, so this runs on the CPU. Install "
            "CUDA with `pip install 'tensorflow[and-cuda]'`. TF_CPP_MIN_LOG_LEVEL=0 shows what is "
            "missing."
        )


def _has_gpu() -> bool:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.stdout.startswith(b"GPU ")


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """C++ writes to the descriptor, not to `sys.stderr`."""
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as original:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
