"""Tells from their names which files are for training."""

import os
import re
from collections.abc import Sequence

from tfseq.errors import ConfigError

_DEV = re.compile(r"(?<![a-z])(news)?(dev|val|valid|validation|eval)(?![a-z])")
_TEST = re.compile(r"(?<![a-z])(news)?test[ab]?(?![a-z])")


def by_split(paths: Sequence[str]) -> dict[str, list[str]]:
    """A test set serves for evaluation unless there is a development set."""
    names = {path: os.path.basename(path).lower() for path in paths}
    if len(set(names.values())) < len(names):
        # As in train/0.parquet and test/0.parquet.
        names = {path: "/".join(os.path.abspath(path).lower().split("/")[-2:]) for path in paths}
    marked = [path for path, name in names.items() if "train" in name]
    others = [path for path in names if path not in marked]
    test = [path for path in others if _TEST.search(names[path])]
    dev = [path for path in others if path not in test and (marked or _DEV.search(names[path]))]
    train = [path for path in names if path not in dev + test]
    if not train:
        return {"train": list(names)}
    splits = {"train": train, "eval": dev or test, "infer": test if dev else []}
    return {mode: own for mode, own in splits.items() if own}


def sides(paths: Sequence[str], first: str) -> tuple[list[str], list[str]]:
    """Sources and targets: by their endings if those are two, and else taken in turn."""
    endings = [_ending(path) for path in paths]
    sources, targets = list(paths[::2]), list(paths[1::2])
    if len(set(endings)) == 2 and _ending(first) in endings:
        sources = sorted(path for path in paths if _ending(path) == _ending(first))
        targets = sorted(path for path in paths if path not in sources)
    if len(sources) != len(targets):
        raise ConfigError(
            f"Translation needs a target file for each source, but found {', '.join(paths)}. "
            "Give them in pairs, or give a table."
        )
    return sources, targets


def _ending(path: str) -> str:
    """de for train.de and train.de.txt.gz, and src for src-train.txt."""
    parts = re.split(r"[-_.]", os.path.basename(path).lower())
    known = {"src", "tgt", "source", "target"}.intersection(parts)
    rest = [part for part in parts if part not in ("txt", "gz", "bz2", "xz", "zst")]
    return min(known) if known else "".join(rest[-1:])
