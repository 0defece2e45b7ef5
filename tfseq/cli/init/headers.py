"""Tells whether the first row of a table holds the names of its columns."""

import re
import statistics
from collections.abc import Collection, Sequence

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
# ISO 639-1's codes, with the usual codes of three letters and English names of large languages.
_LANGUAGES = re.compile(
    r"(af|am|ar|az|be|bg|bn|bs|ca|cs|cy|da|de|el|en|eo|es|et|eu|fa|fi|fr|ga|gl|gu|ha|he|hi|hr|hu"
    r"|hy|id|ig|is|it|ja|ka|kk|km|kn|ko|lt|lv|mk|ml|mn|mr|ms|mt|my|nb|ne|nl|nn|no|pa|pl|ps|pt|ro|ru"
    r"|si|sk|sl|so|sq|sr|sv|sw|ta|te|th|tl|tr|uk|ur|uz|vi|xh|yo|zh|zu"
    r"|ara|ces|cmn|deu|eng|fra|hin|ita|jpn|kor|nld|pol|por|rus|spa|tur|ukr|zho)([-_][a-z]{2,4})?"
    r"|arabic|chinese|czech|dutch|english|french|german|hindi|italian|japanese|korean|polish"
    r"|portuguese|russian|spanish|turkish|ukrainian"
)
_FEWEST_ROWS_PER_CLASS = 4


def has_header(
    columns: Sequence[Sequence[str]], known_names: Collection[str], is_csv: bool
) -> bool | None:
    """None if the rows leave it open."""
    first = [column[0].strip().lower() for column in columns]
    # pandas numbers the columns that have no names.
    names, numbers = list(filter(None, first)), list(map(str, range(len(first))))
    if any(each in known_names for each in names) or (len(first) > 1 and first == numbers):
        return True
    if len(set(names)) == len(names) > 1 and all(map(_LANGUAGES.fullmatch, names)):
        return True
    if not all(map(_may_begin_with_a_name, columns)):
        return False
    if any(map(_is_unlike_its_first, columns)):
        return True
    # TSV seldom has a header, so there only single words above sentences raise a doubt.
    has_sentences = any(_usual_words(column[1:]) > 2 for column in columns)
    is_of_words = all(len(each.split()) == 1 for each in names)
    return None if is_csv or (is_of_words and has_sentences) else False


def _may_begin_with_a_name(column: Sequence[str]) -> bool:
    first = column[0].strip()
    is_short = len(first.split()) <= 3 and not first.endswith((".", "!", "?"))
    return is_short and not _NUMBER.fullmatch(first) and (not first or column.count(column[0]) == 1)


def _is_unlike_its_first(column: Sequence[str]) -> bool:
    """Whether the rest are all numbers, or are a few classes, each of which comes often."""
    rest = [each.strip() for each in column[1:] if each.strip()]
    if rest and all(map(_NUMBER.fullmatch, rest)):
        return True
    return bool(rest) and min(map(rest.count, set(rest))) >= _FEWEST_ROWS_PER_CLASS


def _usual_words(texts: Sequence[str]) -> float:
    return statistics.median(len(each.split()) for each in texts) if texts else 0
