"""Reads a list of whole tokens in the form of OpenNMT-tf, Marian or fairseq, with its own ids."""

import json
import re
from typing import Any, NamedTuple

import yaml

from tfseq.errors import VocabularyError
from tfseq.tokenizers.vocabulary import read_file, read_tokens

SPECIALS = "<blank>", "<s>", "</s>"
UNKNOWN = "<unk>"

_OF_OTHERS = "<pad>", "<s>", "</s>"
_FAIRSEQ_FIRST = "<s>", "<pad>", "</s>", UNKNOWN
_FAIRSEQ_LINE = re.compile(r"(.+) [0-9]+( #fairseq:overwrite)?\s*")
_MARIAN_END = re.compile(r"""(^|[{,])\s*["']?</s>["']?\s*:\s*[0-9]+\s*(,|}|$)""")


class ListedTokens(NamedTuple):
    """The tokens in the order of their ids. Of one that comes twice, text gets the later."""

    tokens: list[str]
    # The names of padding, BOS and EOS, which the list need not have.
    specials: tuple[str, str, str] = SPECIALS
    # If not, unknown tokens get the id after the last.
    lists_unknown: bool = False


def read_word_list(path: str) -> ListedTokens:
    lines = read_file(path)
    text = "\n".join(lines)
    if any(map(_MARIAN_END.search, lines)):
        return ListedTokens(_of_marian(path, text), _OF_OTHERS, lists_unknown=True)
    if lines and _FAIRSEQ_LINE.fullmatch(lines[0]):
        return ListedTokens(
            _of_fairseq(path, text.rstrip().split("\n")), _OF_OTHERS, lists_unknown=True
        )
    return ListedTokens(read_tokens(path))


def _of_fairseq(path: str, lines: list[str]) -> list[str]:
    tokens, seen = [*_FAIRSEQ_FIRST], {*_FAIRSEQ_FIRST}
    for number, line in enumerate(lines, 1):
        if not (entry := _FAIRSEQ_LINE.fullmatch(line)):
            raise VocabularyError(
                f"{path}:{number}: found {line[:80]!r}. The first line has a token and its count, "
                "as in fairseq's dict.txt, so each line needs both. Correct it."
            )
        if entry[1] in seen and not entry[2]:
            raise VocabularyError(
                f"{path}:{number}: {entry[1][:80]!r} is a duplicate, or one of fairseq's own "
                "tokens. Remove it, or end its line with #fairseq:overwrite."
            )
        tokens.append(entry[1])
        seen.add(entry[1])
    return tokens


def _of_marian(path: str, text: str) -> list[str]:
    token_of: dict[int, str] = {}
    seen: set[str] = set()
    for place, token, id_ in _marian_entries(path, text):
        if not re.fullmatch("[0-9]{1,9}", id_) or int(id_) in token_of or token in seen:
            raise VocabularyError(
                f"{place}: found {token[:80]!r} with the id {id_[:80]!r}, but in Marian's "
                "vocabulary each token has one number of its own. Correct it."
            )
        token_of[int(id_)] = token
        seen.add(token)
    if missing := set(range(len(token_of))) - token_of.keys():
        raise VocabularyError(f"{path} has no token with the id {min(missing)}. Add one.")
    if UNKNOWN not in seen:
        raise VocabularyError(f"{path} has no {UNKNOWN}, as Marian's vocabulary must. Add it.")
    return [token_of[id_] for id_ in range(len(token_of))]


def _marian_entries(path: str, text: str) -> list[tuple[str, str, str]]:
    """The place, the token and the id of each. Tokens such as `no` and `1.0` stay as written."""
    try:
        if text.lstrip().startswith("{"):
            return [(path, x, str(id_)) for x, id_ in json.loads(text, object_pairs_hook=list)]
        events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        values: list[Any] = [each for each in events if isinstance(each, yaml.ScalarEvent)]
        pairs = zip(values[::2], values[1::2], strict=True)
        return [(f"{path}:{a.start_mark.line + 1}", a.value, b.value) for a, b in pairs]
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise VocabularyError(
            f"{path} looks like Marian's vocabulary, with `token: id` on each line, but cannot "
            f"be read: {' '.join(str(error).split())}. Correct it."
        ) from None
