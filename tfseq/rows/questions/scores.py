"""SQuAD's exact match and F1."""

import collections
import re
import statistics
import string
from collections.abc import Iterable, Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def squad_scores(
    predictions: Iterable[str], references: Iterable[Sequence[str]]
) -> dict[str, float]:
    """Percentages. Each prediction counts against the best of its question's gold answers.

    Where some questions have an answer and some have none, both kinds are also scored apart.
    """
    groups: dict[str, list[tuple[bool, float]]] = {"": [], "has_answer_": [], "no_answer_": []}
    for prediction, answers in zip(predictions, references, strict=True):
        found, golds = _words(prediction), list(filter(None, map(_words, answers))) or [[]]
        scores = found in golds, max(_f1(found, gold) for gold in golds)
        for group in ("", "has_answer_" if answers else "no_answer_"):
            groups[group].append(scores)
    return {
        f"{group}{name}": 100 * statistics.fmean(each[place] for each in groups[group])
        for group in (groups if all(groups.values()) else [""])
        for place, name in enumerate(("exact_match", "f1"))
    }


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(found: list[str], gold: list[str]) -> float:
    shared = (collections.Counter(found) & collections.Counter(gold)).total()
    return 2 * shared / (len(found) + len(gold)) if found or gold else 1.0
