"""Records which position each update of a run had, so that its examples can be found again.

Each checkpoint adds a file to `positions/`. It lists the first update since the last checkpoint,
and the first of each pool, with their positions. Those of the others follow by counting.
"""

import json
import os
import re

from tfseq.config import Config
from tfseq.corpus import Location
from tfseq.errors import CheckpointError
from tfseq.pipeline.input_fn import InputFn
from tfseq.support import files
from tfseq.support.log import logger
from tfseq.support.writing import remove, write_atomically, writing_to
from tfseq.training import checkpoints

FORMAT_VERSION = 1
_FOLDER = "positions"


class History:
    """The updates since the last checkpoint."""

    def __init__(self) -> None:
        self._marks: list[tuple[int, list[int]]] = []

    def note(self, update: int, position: list[int]) -> None:
        if not self._marks or self._marks[-1][1][:2] != position[:2]:
            self._marks.append((update, position))

    def save(self, model_dir: str) -> None:
        if not self._marks:
            return
        folder, first = os.path.join(model_dir, _FOLDER), self._marks[0][0]
        content = json.dumps({"version": FORMAT_VERSION, "updates": self._marks})
        write_atomically(os.path.join(folder, f"from-{first:08d}.json"), content.encode())
        with writing_to(folder):
            # These are from a run that got further, and was lost.
            for start, path in _records(model_dir).items():
                if start > first:
                    remove(path)
        self._marks = []


def examples_of(model_dir: str, config: Config, update: int) -> list[Location]:
    """It rebuilds one pool or, for an update that no record covers, those that lead up to it."""
    saved = [checkpoints.read_state(each) for each in checkpoints.complete(model_dir)]
    marks = [(each.update, each.position) for each in saved if each.position]
    if update > (reached := saved[-1].update if saved else 0):
        logger.warning(f"The last checkpoint is of update {reached:,}. This is planned from there.")
    records = _records(model_dir)
    if start := max((each for each in records if each <= update), default=0):
        marks += _read(records[start])
    if known := max((each for each in marks if each[0] <= update), default=None):
        return InputFn(config, "train", None, known[1]).examples_after(known[1], update - known[0])
    since = saved[-1].data_since if saved else 0
    if update <= since:
        raise CheckpointError(
            f"{model_dir} read its data anew after update {since:,}, and has no record of the "
            "updates before that. Name a later one."
        )
    input_fn = InputFn(config, "train", None, saved[-1].position if saved else None)
    return input_fn.examples_after(None, update - since)


def _records(model_dir: str) -> dict[int, str]:
    """By its first update, the path of each."""
    folder = os.path.join(model_dir, _FOLDER)
    found = (re.fullmatch(r"from-(\d+)\.json", name) for name in files.listing(folder))
    return {int(each[1]): os.path.join(folder, each[0]) for each in found if each}


def _read(path: str) -> list[tuple[int, list[int]]]:
    try:
        record = json.loads(files.read_bytes(path))
        if record["version"] != FORMAT_VERSION:
            raise CheckpointError(
                f"{path} has format version {record['version']}, but this tfseq reads version "
                f"{FORMAT_VERSION}. Use the release that wrote it."
            )
        return [(int(update), list(position)) for update, position in record["updates"]]
    except (ValueError, KeyError, TypeError) as error:
        raise CheckpointError(f"{path} is damaged ({error}). Delete it.") from None
