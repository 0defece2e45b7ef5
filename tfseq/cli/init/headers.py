"""Tells whether the first row of a table holds the names of its columns."""

import re
import statistics
from collections.abc import Collection, Sequence

from tfseq.support.languages import are_languages

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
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
    if are_languages(names):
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
