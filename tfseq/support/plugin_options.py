"""Holds a plug-in's options against its parameters, as the rest of a config is held to its keys."""

import inspect
import json
import os
import pathlib
import typing
from collections.abc import Mapping
from typing import Any

import pydantic

from tfseq.errors import suggest
from tfseq.support.files import local_copy
from tfseq.support.settings import BadSetting, absolute_path
from tfseq.support.storage import holds_secret

_ANY_TYPE = pydantic.ConfigDict(arbitrary_types_allowed=True)


def checked_options(
    owner: str, target: Any, filled: int, given: Mapping[str, Any], folder: str
) -> dict[str, Any]:
    """The options in the types that `target` declares. tfseq fills its first few parameters."""
    parameters = _parameters(target)[filled:]
    named = {
        each.name: each
        for each in parameters
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    if not any(each.kind == each.VAR_KEYWORD for each in parameters):
        for key in given.keys() - named.keys():
            advice = suggest(str(key), named) if named else "It has none."
            raise BadSetting([key], f"{owner} has no option {key!r}. {advice}")
    for key, parameter in named.items():
        if key not in given and parameter.default is parameter.empty:
            raise BadSetting(["type"], f"{owner} needs the option {key}. Add it beside `type`.")
    return {
        key: _converted(owner, key, value, named[key].annotation if key in named else Any, folder)
        for key, value in given.items()
    }


def _parameters(target: Any) -> list[inspect.Parameter]:
    if not callable(target):
        return []
    try:
        return list(inspect.signature(target, eval_str=True).parameters.values())
    except NameError:  # An annotation names what is imported for type checkers alone.
        return list(inspect.signature(target).parameters.values())


def _converted(owner: str, key: str, value: Any, annotation: Any, folder: str) -> Any:
    try:
        plain = json.loads(json.dumps(value, default=os.fspath))
    except (TypeError, ValueError):
        raise BadSetting(
            [key],
            f"{key} of {owner} is {value!r}, which a model's folder cannot record. Give numbers, "
            "strings, lists or dicts, and build the rest inside the plug-in.",
        ) from None
    if annotation is inspect.Parameter.empty or isinstance(annotation, str):
        return plain if isinstance(value, str | list | dict) else value
    if pathlib.Path in (annotation, *typing.get_args(annotation)) and isinstance(plain, str):
        if holds_secret(plain):
            raise BadSetting([key], f"{key} of {owner} is a URL with a password. Take that out.")
        path = absolute_path(value if isinstance(value, str) else plain, folder)
        return pathlib.Path(local_copy(path))
    try:
        return pydantic.TypeAdapter(tuple[annotation], config=_ANY_TYPE).validate_python([plain])[0]
    except pydantic.ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise BadSetting([key], f"{key} of {owner} is {value!r}. {problem}.") from None
