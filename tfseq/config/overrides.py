"""Replaces single values of a config before it is checked: `{"batching.max_tokens": 8192}`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic

from tfseq.errors import ConfigError
from tfseq.support.limits import MOST_LEVELS
from tfseq.support.settings import Overriding

Overrides = Mapping[str, Any]


def overridden(settings: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    """A copy. What YAML's anchors share between two places changes in the named one alone."""
    for key, value in overrides.items():
        if not (isinstance(key, str) and all(key.split(".")) and key.count(".") < MOST_LEVELS):
            raise ConfigError(f"override {key!r:.200}: write a key such as batching.max_tokens.")
        settings = _replaced(settings, key.split("."), value, key)
    return dict(settings)


def blame(overrides: Overrides, keys: Sequence[Any], place: str) -> str:
    """The override that wrote these keys, or else `place` and those that wrote inside them."""
    dotted = "".join(f"{key}." for key in keys)
    for key in reversed(list(overrides)):
        if dotted.startswith(f"{key}."):
            return f"override {key}"
    inside = [key for key in overrides if key.startswith(dotted)]
    return f"{place}, with override {' and '.join(inside)}" if inside else place


def _replaced(section: Any, steps: list[str], value: Any, key: str) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(section, pydantic.BaseModel):
        section = section.model_dump(exclude_defaults=True)
    if section is None or isinstance(section, Mapping):
        section = dict(section or {})
        return section | {step: _replaced(section.get(step), rest, value, key)}
    reached = key.rsplit(".", len(steps))[0]
    if not isinstance(section, list | tuple):
        shown = "one value" if key.startswith("storage_options") else repr(section)
        raise ConfigError(
            f"override {key}: {reached} is {shown}, which has no keys. Set it as a whole."
        )
    if not (step.isdecimal() and int(step) < len(section)):
        raise ConfigError(
            f"override {key}: {reached} is a list of {len(section)}. Give the number of an entry, "
            "from 0, or set the list as a whole."
        )
    entries = list(section)
    entries[int(step)] = _replaced(entries[int(step)], rest, value, key)
    return entries


def marked(value: Any) -> Any:
    """With each string marked as no part of the file, in case it is a path."""
    if isinstance(value, Mapping):
        return {key: marked(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [marked(each) for each in value]
    return Overriding(os.fspath(value)) if isinstance(value, str | os.PathLike) else value
