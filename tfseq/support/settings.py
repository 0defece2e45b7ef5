"""What every part of a config shares: no unknown keys, and paths relative to the file."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

import pydantic

from tfseq.errors import suggest


class Overriding(str):
    """A value that replaces one of a file's. As a path, it starts from the current folder."""


def absolute_path(path: str, folder: str) -> str:
    if "://" in path:
        return path
    joined = os.path.join("" if isinstance(path, Overriding) else folder, os.path.expanduser(path))
    return joined if "://" in joined else os.path.abspath(joined)


def _absolute(value: Any, info: pydantic.ValidationInfo) -> Any:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (path and isinstance(path, str)):
        return path
    if "\0" in path:
        raise ValueError(f"found {path!r}, but a path cannot hold NUL. Use single quotes in YAML.")
    return absolute_path(path, (info.context or {}).get("folder", ""))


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
