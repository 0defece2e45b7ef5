"""Writes settings as short YAML with comments."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from tfseq.errors import visible

# By the keys that lead to a value, the comment above it.
Remarks = dict[tuple[str, ...], str]

_LEVELS_OF_LINES = 3
_LEADS_TO_PATHS = ("path", "files", "tokenizer")


def as_yaml(settings: Mapping[str, Any], remarks: Remarks, folder: str) -> str:
    """Paths are rewritten to start from `folder`, that of the config."""
    return "".join(f"{line}\n" for line in _lines(_relative(settings, folder), (), remarks))


def _lines(section: Mapping[str, Any], keys: tuple[str, ...], remarks: Remarks) -> Iterator[str]:
    indent = "  " * len(keys)
    for key, value in section.items():
        if remark := remarks.get((*keys, key)):
            yield f"{indent}# {visible(remark)}"
        if isinstance(value, dict) and value and len(keys) + 1 < _LEVELS_OF_LINES:
            yield f"{indent}{_inline(key)}:"
            yield from _lines(value, (*keys, key), remarks)
        else:
            yield f"{indent}{_inline(key)}: {_inline(value)}"


class _OneLineDumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        style = super().choose_scalar_style()
        return '"' if self.analysis.multiline else style  # type: ignore[union-attr]


def _inline(value: Any) -> str:
    options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 2**30}
    return yaml.dump([value], Dumper=_OneLineDumper, default_flow_style=True, **options).strip()[
        1:-1
    ]


def _relative(value: Any, folder: str, is_path: bool = False) -> Any:
    if isinstance(value, Mapping):
        return {
            key: _relative(each, folder, key in _LEADS_TO_PATHS or (is_path and key != "type"))
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [_relative(each, folder, is_path) for each in value]
    if not (is_path and isinstance(value, str)) or "://" in value or os.path.isabs(value):
        return value
    return os.path.abspath(value) if "://" in folder else os.path.relpath(value, folder or ".")
