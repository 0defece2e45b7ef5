"""Reads a YAML file of settings, and finds the line of a key in it."""

from collections.abc import Sequence
from typing import Any

import yaml

from tfseq.errors import ConfigError
from tfseq.support import files
from tfseq.support.compression import Unreadable
from tfseq.support.limits import MOST_BYTES, limited_yaml


def read_yaml(path: str) -> tuple[dict[str, Any], yaml.Node]:
    """A file's mapping, and its syntax tree, which knows the lines."""
    try:
        path.encode()
        content = b"".join(files.stored_pieces(path, 0, MOST_BYTES + 1))
        settings, tree = limited_yaml(content, path)
    except Unreadable as error:
        raise ConfigError(f"Cannot read {path}: {error}") from None
    except UnicodeEncodeError:
        raise ConfigError(f"Cannot read {path}: its name is not UTF-8. Rename it.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(
            f"{path}:{line}: not valid YAML: {error.problem}. Indent with spaces, and put "
            "values with special characters in single quotes."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"{path} is not YAML in UTF-8: {error}. Save it as such.") from None
    if tree is None or not isinstance(settings, dict):
        raise ConfigError(f"{path} holds no settings. Write them as lines of `key: value`.")
    _refuse_repeated_keys(tree, path, set())
    return settings, tree


def _refuse_repeated_keys(node: yaml.Node, path: str, visited: set[int]) -> None:
    """PyYAML would keep the last and lose the first in silence."""
    if id(node) in visited or isinstance(node, yaml.ScalarNode):
        return
    visited.add(id(node))
    children = node.value
    if isinstance(node, yaml.MappingNode):
        children = [value for _, value in node.value]
        lines: dict[str, int] = {}
        for key, _ in node.value:
            line = key.start_mark.line + 1
            if key.value in lines:
                raise ConfigError(
                    f"{path}:{line}: {key.value!r} is already set on line {lines[key.value]}. "
                    "Keep one of them."
                )
            lines[key.value] = line
    for child in children:
        _refuse_repeated_keys(child, path, visited)


def line_of(node: yaml.Node, keys: Sequence[Any]) -> int:
    """The line of the last of these nested keys that the file has."""
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.SequenceNode) and key in range(len(node.value)):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value == str(key):
                    line, node = name.start_mark.line, value
                    break
    return line + 1
