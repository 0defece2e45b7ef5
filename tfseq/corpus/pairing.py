"""Pairs the files of line-aligned features, shard by shard."""

import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence

from tfseq.errors import DataError
from tfseq.support import files

_WORDS_AND_NUMBERS = re.compile(r"\d+|[^\W\d_]+")

# By feature, its files.
Paths = Mapping[str, Sequence[str]]


def paired_files(patterns: Paths) -> list[dict[str, str]]:
    """Returns each shard's file for each feature, given each feature's paths and globs.

    Files that are named one by one pair in that order, and a glob's matches by their names.
    """
    found = {name: [files.matches(each) for each in given] for name, given in patterns.items()}
    shapes = {tuple(map(len, each)) for each in found.values()}
    shards: list[tuple[tuple[str, ...], bool]] = []
    if len(shapes) == 1:
        for place in range(len(shapes.pop())):
            paths = {name: each[place] for name, each in found.items()}
            globs = [name for name in paths if paths[name] != [patterns[name][place]]]
            shards += [(each, bool(globs)) for each in paired(paths)]
    else:
        paths = {name: files.expand(given) for name, given in patterns.items()}
        shards = [(each, False) for each in paired(paths)]
    return [dict(zip(patterns, each, strict=True)) for each in files.each_once(shards)]


def paired(paths: Paths) -> list[tuple[str, ...]]:
    """Each shard's files, found by their names, in the order of the first feature's."""
    if len(set(map(len, paths.values()))) > 1:
        raise DataError(f"Line-aligned features need equally many files, but {_listed(paths)}.")
    sides = list(paths.values())
    if len(sides) == 1 or len(sides[0]) == 1:
        return list(zip(*sides, strict=True))
    telling: tuple[Callable[[list[Sequence[str]]], list[list[Hashable]]], ...] = _middles, _words
    for keys_of in telling:
        by_key = [dict(zip(*each, strict=True)) for each in zip(keys_of(sides), sides, strict=True)]
        if all(len(each) == len(sides[0]) and each.keys() == by_key[0].keys() for each in by_key):
            return [tuple(each[key] for each in by_key) for key in by_key[0]]
    raise DataError(
        f"The names do not show which files belong together: {_listed(paths)}. Name them alike, "
        "or list them one by one, in the same order for each feature."
    )


def _middles(sides: list[Sequence[str]]) -> list[list[Hashable]]:
    """Each path without the start and the end that all of its feature's have."""
    keys: list[list[Hashable]] = []
    for paths in sides:
        start = os.path.commonprefix(list(paths))
        reversed_rests = [path.removeprefix(start)[::-1] for path in paths]
        end = os.path.commonprefix(reversed_rests)
        keys.append([rest.removeprefix(end) for rest in reversed_rests])
    return keys


def _words(sides: list[Sequence[str]]) -> list[list[Hashable]]:
    """Each path's words and numbers, without those that mark a feature, such as its language."""
    words = []
    for paths in sides:
        # A number in the folder that they share is no mark.
        folder = os.path.dirname(os.path.commonprefix(list(paths)))
        found = (_WORDS_AND_NUMBERS.findall(path.removeprefix(folder)) for path in paths)
        words.append([[each.lstrip("0") for each in own] for own in found])
    marks = {word for side in words for word in set(side[0]).intersection(*side)}
    return [[tuple(each for each in path if each not in marks) for path in side] for side in words]


def _listed(paths: Paths) -> str:
    return "; ".join(
        f"{name} has {len(each)} ({', '.join(each[:3])}{', ...' * (len(each) > 3)})"
        for name, each in paths.items()
    )
