"""Guesses which column is which: by its name if that is a usual one, and else by its values."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

from tfseq.cli.init.sample import Key, Sample
from tfseq.errors import ConfigError, suggest

_USUAL_NAMES = {
    "source": ("source", "src"),
    "target": ("target", "tgt", "trg"),
    "text": ("text", "sentence", "content", "review", "document"),
    "first": ("premise", "sentence1", "question1", "text1", "text_a"),
    "second": ("hypothesis", "sentence2", "question2", "text2", "text_b"),
    "label": ("label", "gold_label", "category", "class", "intent", "sentiment", "target"),
    "words": ("tokens", "words", "text"),
    "tags": ("tags", "ner_tags", "labels", "upos", "pos_tags"),
    "prompt": ("prompt", "instruction", "question", "input"),
    "context": ("input", "context"),
    "completion": ("completion", "response", "answer", "output"),
    "messages": ("messages", "conversations"),
    "chosen": ("chosen",),
    "rejected": ("rejected",),
}
KNOWN_NAMES = {"id", "en", "english", *(name for each in _USUAL_NAMES.values() for name in each)}

# How well some values suit a role. 0 means not at all.
Suitability = Callable[[list[Any]], float]


class ColumnGuesser:
    """Hands out each column once. `given` has what --columns says."""

    def __init__(self, path: str, sample: Sample, given: Mapping[str, str]) -> None:
        self._path, self.sample = path, sample
        self.unused = dict(sample.columns)
        keys = {str(key): key for key in sample.columns}
        for column in (column for column in given.values() if column not in keys):
            raise ConfigError(f"{path} has no column {column!r}. {suggest(column, keys)}")
        self.given = {role: keys[column] for role, column in given.items()}
        for key in self.given.values():
            self.unused.pop(key, None)

    def has(self, *roles: str) -> bool:
        return all(role in self.given or self._named(role) is not None for role in roles)

    def take(self, role: str, suits: Suitability, feature: str = "") -> Key:
        feature = feature or role
        if feature in self.given:
            return self.given.pop(feature)
        scores = {key: suits(values) for key, values in self.unused.items() if values}
        key = self._named(role)
        if key is None or not scores.get(key):
            key = max(filter(scores.get, scores), key=scores.__getitem__, default=None)
        if key is None:
            raise ConfigError(
                f"{self._path}: none of its columns looks like the {feature}. They are "
                f"{', '.join(map(str, self.sample.columns))}. Name it: --columns {feature}=COLUMN."
            )
        del self.unused[key]
        return key

    def _named(self, role: str) -> Key | None:
        keys = {str(key).strip().lower(): key for key in self.unused}
        return next((keys[name] for name in _USUAL_NAMES[role] if name in keys), None)


def as_text(values: list[Any]) -> float:
    """Words count, and their length less, so that a sentence beats an address."""
    if not all(isinstance(each, str) for each in values):
        return 0
    sizes = (len(each.split()) + sum(map(str.isalpha, each)) / 20 for each in values)
    return 1 + statistics.fmean(sizes)


def as_label(values: list[Any]) -> float:
    """Few classes are best. But a column with one may be a constant, if the file is not sorted."""
    if not all(isinstance(each, str | int | float) for each in values):
        return 0
    classes = len(set(values))
    return 1 / (classes if classes > 1 else len(values) / 2 + 0.5)


def as_words(values: list[Any]) -> float:
    """Lists, or texts with spaces. Words are more varied than their tags."""
    lists = [each.split() if isinstance(each, str) else each for each in values]
    if not all(isinstance(each, list) for each in lists):
        return 0
    entries = [entry for each in lists for entry in each]
    are_plain = all(isinstance(entry, str | int) for entry in entries)
    return len(set(entries)) if are_plain and len(entries) > len(values) else 0


def as_tags(values: list[Any]) -> float:
    return 1 / variety if (variety := as_words(values)) else 0


def as_chat(values: list[Any]) -> float:
    return all(isinstance(each, list) and all(isinstance(t, dict) for t in each) for each in values)


def as_turns(values: list[Any]) -> float:
    """A prompt or an answer is a text, a message, or a list of messages."""
    return as_chat(values) or all(isinstance(each, str | dict) for each in values)
