"""What every part of a config shares: no unknown keys, and paths relative to the file."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any

import pydantic

from tfseq.errors import suggest
from tfseq.support import storage


class Overriding(str):
    """A value that replaces one of a file's. As a path, it starts from the current folder."""


def absolute_path(path: str, folder: str) -> str:
    if "://" in path:
        return path
    joined = os.path.join("" if isinstance(path, Overriding) else folder, os.path.expanduser(path))
    scheme, mark, name = joined.partition("://")
    return scheme + mark + os.path.normpath(name) if mark else os.path.abspath(joined)


def _absolute(value: Any, info: pydantic.ValidationInfo) -> Any:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (path and isinstance(path, str)):
        return path
    if "\0" in path:
        raise ValueError(f"found {path!r}, but a path cannot hold NUL. Use single quotes in YAML.")
    if storage.holds_secret(path):
        raise ValueError(f"the URL {storage.SECRET_IN_URL}")
    return absolute_path(path, (info.context or {}).get("folder", ""))


def checked_storage_options(given: Any) -> dict[str, dict[str, Any]]:
    """Its message shows no value, since any may be a secret."""
    if not (isinstance(given, Mapping) and all(isinstance(x, Mapping) for x in given.values())):
        raise ValueError("give the options under their scheme, as in {s3: {anon: true}}.")
    return {scheme: _plain(options) for scheme, options in given.items()}


def _plain(value: Any) -> Any:
    """Clients check the very type of a text."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return str(value) if isinstance(value, Overriding) else value


def _storable(options: Mapping[str, Any]) -> dict[str, Any]:
    return {scheme: storage.without_secrets(own) for scheme, own in options.items()}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"found {str(value).lower()}, but a number is needed")
    return value


Path = Annotated[str, pydantic.Field(min_length=1), pydantic.BeforeValidator(_absolute)]
Paths = Annotated[
    tuple[Path, ...], pydantic.Field(min_length=1), pydantic.BeforeValidator(_as_list)
]
StorageOptions = Annotated[
    dict[str, dict[str, Any]],
    pydantic.PlainValidator(checked_storage_options),
    pydantic.PlainSerializer(_storable, when_used="json"),
]
Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_list)]
# Lengths and budgets are int32 in the graph.
Count = Annotated[int, pydantic.Field(gt=0, lt=2**31), pydantic.BeforeValidator(_not_boolean)]
Natural = Annotated[int, pydantic.Field(ge=0, lt=2**31), pydantic.BeforeValidator(_not_boolean)]


class Section(pydantic.BaseModel):
    """An immutable group of settings. Validators raise ValueError; loading adds the place."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        require_known(given if isinstance(given, dict) else (), cls.model_fields)
        return given


def require_known(keys: Iterable[Any], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise BadSetting([key], f"unknown key {key!r}. {suggest(str(key), known)}")


class BadSetting(ValueError):
    """Carries the keys that lead to the fault, so that the message can point at its line."""

    def __init__(self, keys: Sequence[Any], message: str) -> None:
        super().__init__(message)
        self.keys = tuple(keys)
