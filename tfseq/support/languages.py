"""Recognizes the header of a table whose columns are named after their languages."""

import re
from collections.abc import Iterable

# ISO 639-1's codes, with the usual codes of three letters and English names of large languages.
_LANGUAGES = re.compile(
    r"(af|am|ar|az|be|bg|bn|bs|ca|cs|cy|da|de|el|en|eo|es|et|eu|fa|fi|fr|ga|gl|gu|ha|he|hi|hr|hu"
    r"|hy|id|ig|is|it|ja|ka|kk|km|kn|ko|lt|lv|mk|ml|mn|mr|ms|mt|my|nb|ne|nl|nn|no|pa|pl|ps|pt|ro|ru"
    r"|si|sk|sl|so|sq|sr|sv|sw|ta|te|th|tl|tr|uk|ur|uz|vi|xh|yo|zh|zu"
    r"|ara|ces|cmn|deu|eng|fra|hin|ita|jpn|kor|nld|pol|por|rus|spa|tur|ukr|zho)([-_][a-z]{2,4})?"
    r"|arabic|chinese|czech|dutch|english|french|german|hindi|italian|japanese|korean|polish"
    r"|portuguese|russian|spanish|turkish|ukrainian"
)


def are_languages(cells: Iterable[str]) -> bool:
    """Whether the cells that are not blank name two or more different languages."""
    names = [name for cell in cells if (name := cell.strip().lower())]
    return len(set(names)) == len(names) > 1 and all(map(_LANGUAGES.fullmatch, names))
