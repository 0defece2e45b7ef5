"""Reads a file of BPE codes, and the list of counts that restricts its pieces."""

from typing import NamedTuple

from tfseq.errors import VocabularyError
from tfseq.support.files import is_missing
from tfseq.tokenizers.vocabulary import read_file

END = "</w>"
_VERSIONS = {"#version: 0.1": False, "#version: 0.2": True}


class Codes(NamedTuple):
    """The pairs to merge, the first to merge first."""

    pairs: list[tuple[str, str]]
    # Whether `END` is part of a word's last letter from the start, as in version 0.2.
    joins_end: bool


def read_codes(path: str) -> Codes:
    if is_missing(path):
        raise VocabularyError(
            f"{path} does not exist. Check the path, or learn the codes with `subword-nmt "
            "learn-bpe`."
        )
    lines = [line.strip(" ") for line in read_file(path)]
    header = lines[0] if lines and lines[0].startswith(("#version:", "v3;")) else None
    if header and header not in _VERSIONS:
        raise VocabularyError(
            f"{path}:1: found {header[:80]!r}, but tfseq reads the versions 0.1 and 0.2 of "
            "subword-nmt's codes. Tokenize the files beforehand, and use `type: whitespace`."
        )
    numbered = [(at, x.split(" ")) for at, x in enumerate(lines, 1) if x][bool(header) :]
    if not numbered:
        raise VocabularyError(f"{path} holds no codes. Check it.")
    # fastBPE writes no header, and a count after each pair.
    has_counts = len(numbered[0][1]) == 3
    for number, parts in numbered:
        is_pair = len(parts) == 2 + has_counts and all(parts)
        if not is_pair or (has_counts and not parts[2].isdecimal()):
            wanted = "two symbols and a count" if has_counts else "two symbols"
            raise VocabularyError(
                f"{path}:{number}: found {' '.join(parts)[:80]!r}, but each line of these codes "
                f"has {wanted}, with single spaces between. Correct it, or name the right file."
            )
    pairs = [(parts[0], parts[1]) for _, parts in numbered]
    return Codes(pairs, _VERSIONS[header] if header else has_counts)


def read_frequent(path: str, threshold: int) -> set[str]:
    """The tokens whose count reaches the threshold. A token without a count has the count 1."""
    frequent = set()
    for number, line in enumerate(read_file(path), 1):
        token, *rest = line.strip(" ").split(" " if " " in line else "\t")
        if rest and not rest[0].isdecimal():
            raise VocabularyError(
                f"{path}:{number}: found {line[:80]!r}, but each line has a token and its count. "
                "Name a file that `subword-nmt get-vocab` wrote."
            )
        if int(rest[0] if rest else 1) >= threshold:
            frequent.add(token)
    if not frequent:
        raise VocabularyError(
            f"No token of {path} has a count of {threshold} or more, so all words would fall "
            "apart into letters. Lower vocabulary_threshold, or name a file with counts."
        )
    return frequent
