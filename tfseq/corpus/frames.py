"""Turns frames of floats, as a file holds them, into one flat array."""

import io
import json
import os
import reprlib
from typing import Any

import numpy as np

from tfseq.errors import DataError
from tfseq.support import files
from tfseq.support.storage import is_local


def linked_file(folder: str, value: Any) -> str | None:
    """The .npy file that a value names, if any. A relative path starts from the corpus's folder."""
    name = value.decode() if isinstance(value, bytes) else value
    if not (isinstance(name, str) and name.strip().lower().endswith(".npy")):
        return None
    return os.path.join(folder, name.strip()) if is_local(name) else name.strip()


def frames_of(width: int, folder: str, value: Any) -> np.ndarray:
    """Reads a list of frames or a flat list, also as JSON in a cell, or the path of an .npy."""
    shown = reprlib.repr(value.decode() if isinstance(value, bytes) else value)
    try:
        if path := linked_file(folder, value):
            array = np.load(io.BytesIO(files.read_bytes(path)), allow_pickle=False)
        else:
            array = np.array(json.loads(value) if isinstance(value, str | bytes) else value)
    except DataError as error:
        raise ValueError(str(error)) from None
    except (ValueError, EOFError, RecursionError):
        array = None
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "fiu" and array.ndim):
        raise ValueError(
            f"found {shown}, but frames are lists of {width} numbers each, or the path of an .npy "
            "file that holds those."
        )
    if array.shape[1:] != (width,) and (array.ndim > 1 or array.size % width):
        raise ValueError(
            f"{shown} has the shape {list(array.shape)}, but `width` is {width}. Give a row of "
            "that many numbers for each frame."
        )
    if not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise ValueError(f"{shown} holds a number that is no finite float32. Correct it.")
    return array.astype(np.float32).ravel()
