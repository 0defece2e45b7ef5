"""Vocabulary files: one token a line, whose id is its line number from 0."""

import json
import re
from collections.abc import Iterable

from tfseq.errors import DataError, VocabularyError
from tfseq.support.files import is_missing
from tfseq.support.lines import read_lines

# What separates the pieces of a tokenized line. A no-break space can be part of a token.
ASCII_SPACES = " \t\n\v\f\r"


def require_file(path: str) -> None:
    if is_missing(path):
        raise VocabularyError(
            f"{path} does not exist. Check the path, or build the file with `tfseq vocab`."
        )


def read_file(path: str) -> list[str]:
    require_file(path)
    try:
        return [line for chunk in read_lines(path) for line in chunk]
    except DataError as error:
        raise VocabularyError(str(error)) from None


def read_entries(path: str) -> list[list[str]]:
    """The fields of each line. The first is a token, which no other line may have."""
    lines = read_file(path)
    if _is_json(lines):
        raise VocabularyError(
            f"{path} is JSON, but a vocabulary has one token on each line. For a pretrained "
            "model, give its tokenizer.json to `type: huggingface`. Else write the tokens in the "
            "order of their ids."
        )
    entries = list(map(re.compile(f"[^{ASCII_SPACES}]+").findall, lines))
    if not entries:
        raise VocabularyError(f"{path} is empty. Delete it, and `tfseq vocab` builds it anew.")
    if blank := [number for number, entry in enumerate(entries, 1) if not entry]:
        others = f" (also on lines {', '.join(map(str, blank[1:6]))})" if blank[1:] else ""
        raise VocabularyError(
            f"{path}:{blank[0]}: a blank entry{others}. Remove it, or put a placeholder there "
            "if the ids of later lines must not change."
        )
    line_of: dict[str, int] = {}
    for number, (token, *_) in enumerate(entries, 1):
        if line_of.setdefault(token, number) != number:
            raise VocabularyError(
                f"{path}:{number}: {token[:80]!r} is a duplicate of line {line_of[token]}. Remove "
                "it, or put a placeholder there if the ids of later lines must not change."
            )
    return entries


def _is_json(lines: list[str]) -> bool:
    try:
        content = json.loads("\n".join(lines))
    except (ValueError, RecursionError):
        return False
    return isinstance(content, dict | list) and bool(content)


def read_tokens(path: str) -> list[str]:
    entries = read_entries(path)
    for number, entry in enumerate(entries, 1):
        if len(entry) > 1:
            raise VocabularyError(
                f"{path}:{number}: found {' '.join(entry)[:80]!r}, but no token holds a space or "
                "a tab. Write one token a line, without a count or a score."
            )
    return [token for (token,) in entries]


def id_of(token: str, tokens: list[str]) -> int | None:
    return tokens.index(token) if token in tokens else None


def ids_of(wanted: Iterable[str], tokens: list[str]) -> dict[str, int]:
    """Of those that the list has."""
    return {token: tokens.index(token) for token in wanted if token in tokens}
