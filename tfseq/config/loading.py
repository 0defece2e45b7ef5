"""Turns a YAML file or a dict into checked settings, or into a message that gives the line."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic
import tensorflow as tf
import yaml

from tfseq.config.root import Config
from tfseq.config.tokenizers import TokenizerConfig
from tfseq.errors import ConfigError
from tfseq.support.settings import UnknownKey

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]


def load_config(source: ConfigLike) -> Config:
    """Reads and checks a config, given as a YAML file's path or as a dict.

    The vocabularies need not exist yet. Those that do are held against `embedding_rows`.
    """
    from tfseq.rows.encoders import check_tokenizer
    from tfseq.tokenizers import load_tokenizer

    config = parse_config(source)
    for name, feature in config.features.items():
        if feature.embedding_rows and feature.tokenizer:
            paths = feature.tokenizer.model_dump(include={"model", "vocabulary"}).values()
            if all(tf.io.gfile.exists(path) for path in paths if path):
                check_tokenizer(name, feature, load_tokenizer(feature.tokenizer))
    return config


def parse_config(source: ConfigLike) -> Config:
    """Checks the settings alone, opening none of the files that they name."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _validate(Config, dict(source), "config")
    path = os.fspath(source)
    settings, tree = read_yaml(path)
    return _validate(Config, settings, path, os.path.dirname(path), tree)


def parse_tokenizer(settings: TokenizerConfig | Mapping[str, Any]) -> TokenizerConfig:
    given = dict(settings) if isinstance(settings, Mapping) else settings
    return _validate(TokenizerConfig, given, "tokenizer")


def read_yaml(path: str) -> tuple[dict[str, Any], yaml.Node]:
    """A file's mapping, and its syntax tree, which knows the lines."""
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            content = file.read()
        tree = yaml.compose(content, yaml.SafeLoader)
        settings = yaml.safe_load(content)
    except tf.errors.OpError as error:
        raise ConfigError(f"Cannot read {path}: {error.message}. Check the path.") from None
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


def _validate(
    kind: Any, settings: Any, name: str, folder: str = "", tree: yaml.Node | None = None
) -> Any:
    try:
        return pydantic.TypeAdapter(kind).validate_python(settings, context={"folder": folder})
    except pydantic.ValidationError as error:
        faults: dict[tuple[Any, ...], str] = {}
        for fault in error.errors():
            keys = _written_keys(fault["loc"], settings)
            # A bad item also makes pydantic call its list too short.
            if not (fault["type"] == "too_short" and fault["input"]):
                faults.setdefault(keys, _describe(fault, keys, name, tree))
        raise ConfigError("\n".join(faults.values())) from None


def _written_keys(location: Sequence[Any], settings: Any) -> tuple[Any, ...]:
    """Leaves out the steps that pydantic adds, such as the member of a union."""
    keys = []
    for key in location:
        in_mapping = isinstance(settings, Mapping) and key in settings
        if in_mapping or (isinstance(settings, list | tuple) and isinstance(key, int)):
            keys.append(key)
            settings = settings[key]
    return tuple(keys)


def _describe(
    fault: Mapping[str, Any], keys: Sequence[Any], name: str, tree: yaml.Node | None
) -> str:
    cause = fault.get("ctx", {}).get("error")
    if cause is not None:
        problem = str(cause)
    elif fault["type"] == "missing":
        problem = f"{fault['loc'][-1]} is missing. Add it."
    elif fault["type"] == "union_tag_not_found":
        problem = "type is missing. Add it, such as `type: sentencepiece`."
    else:
        problem = f"found {fault['input']!r}. {fault['msg']}."
    culprit = [*keys, cause.key] if isinstance(cause, UnknownKey) else keys
    if not culprit and (opening := re.match(r"\w+(\.\w+)+", problem)):
        # A rule that spans sections opens its message with the key at fault.
        culprit = opening[0].split(".")
    place = f"{name}:{_line(tree, culprit)}" if tree and culprit else name
    return ": ".join(filter(None, (place, ".".join(map(str, keys)), problem)))


def _line(node: yaml.Node, keys: Sequence[Any]) -> int:
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value == str(key):
                    line, node = name.start_mark.line, value
                    break
    return line + 1
