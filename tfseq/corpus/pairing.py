"""Pairs the files of line-aligned features, shard by shard."""

from collections.abc import Mapping, Sequence

from tfseq.errors import DataError
from tfseq.support import files


def paired_files(patterns: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    """Returns each shard's file for each feature, given each feature's paths and globs."""
    named = {name: files.expand(each) for name, each in patterns.items()}
    if len(set(map(len, named.values()))) > 1:
        found = "; ".join(
            f"{name} has {len(paths)} ({', '.join(paths[:3])}{', ...' * (len(paths) > 3)})"
            for name, paths in named.items()
        )
        raise DataError(f"Line-aligned features need equally many files, but {found}.")
    return [dict(zip(named, paths, strict=True)) for paths in zip(*named.values(), strict=True)]
