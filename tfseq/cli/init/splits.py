"""Tells from their names which files are for training."""

import contextlib
import os
import re
from collections.abc import Sequence

from tfseq.corpus.pairing import paired
from tfseq.errors import ConfigError, DataError

_TRAIN = re.compile(r"train(ing|set|data)?|trn")
_DEV = re.compile(
    r"(news)?(dev(elopment|test)?|val(id|idation)?|eval(uation)?|heldout|holdout)(set)?"
)
_TEST = re.compile(r"(news)?(test(a|b|ing|set|data)?|tst)")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def by_split(paths: Sequence[str]) -> dict[str, list[str]]:
    """A test set serves for evaluation unless there is a development set."""
    names = {path: os.path.basename(path) for path in paths}
    if len(set(names.values())) < len(names) or not any(map(is_marked, paths)):
        # As in train/0.parquet and test/0.parquet.
        names = {path: "/".join(os.path.abspath(path).split("/")[-2:]) for path in paths}
    words = {path: _words(name) for path, name in names.items()}
    # What all names have tells them apart in nothing.
    shared = set.intersection(*words.values())

    def named(kind: re.Pattern[str], among: Sequence[str]) -> list[str]:
        return [path for path in among if any(map(kind.fullmatch, words[path] - shared))]

    marked = named(_TRAIN, paths)
    others = [path for path in names if path not in marked]
    test = named(_TEST, others)
    dev = named(_DEV, [path for path in others if path not in test])
    if (
        len(marked) == len(others) == 1
        and not (dev or test)
        and words[others[0]] < words[marked[0]]
    ):
        # As in bank-train.csv and bank.csv.
        dev = others
    train = [path for path in names if path not in dev + test]
    if not train:
        raise ConfigError(
            f"By their names, none of {', '.join(paths)} is for training. Add that file, or give "
            "only the one to train on."
        )
    splits = {"train": train, "eval": dev or test, "infer": test if dev else []}
    return {mode: own for mode, own in splits.items() if own}


def is_marked(path: str) -> bool:
    """Whether a file's name says which split it is for."""
    words = _words(os.path.basename(path))
    return any(kind.fullmatch(word) for kind in (_TRAIN, _DEV, _TEST) for word in words)


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORDS.findall(name)}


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
    if {*sources} == {*paths[::2]}:
        with contextlib.suppress(DataError):
            return _by_name(sources, targets)
        return list(paths[::2]), list(paths[1::2])
    return _by_name(sources, targets)


def _by_name(sources: list[str], targets: list[str]) -> tuple[list[str], list[str]]:
    return sources, [target for _, target in paired({"source": sources, "target": targets})]


def _ending(path: str) -> str:
    """de for train.de and train.de.txt.gz, and src for src-train.txt."""
    parts = re.split(r"[-_.]", os.path.basename(path).lower())
    known = {"src", "tgt", "source", "target"}.intersection(parts)
    rest = [part for part in parts if part not in ("txt", "gz", "bz2", "xz", "zst")]
    return min(known) if known else "".join(rest[-1:])
