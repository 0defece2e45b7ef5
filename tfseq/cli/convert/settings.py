"""Another toolkit's settings, with a record of which were used and which had to be assumed."""

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pydantic

from tfseq.errors import ConfigError
from tfseq.support import files
from tfseq.support.limits import check_limits
from tfseq.support.yaml_file import read_yaml

# A dict under these keys replaces an earlier file's whole, as in OpenNMT-tf.
_UNMERGED = ("optimizer_params", "decay_params")


def read_settings(path: str) -> dict[str, Any]:
    """The mapping in a YAML file or, if the name says so, in a JSON file."""
    if not path.lower().endswith(".json"):
        return read_yaml(path)[0]
    try:
        settings = json.loads(files.read_stored(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not JSON in UTF-8: {error}. Correct it.") from None
    check_limits(settings, path)
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} holds {reprlib.repr(settings)}, but a JSON object is needed.")
    return settings


def merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Later layers win, key by key."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged([result[key], value]) if nested and key not in _UNMERGED else value
    return result


class Settings:
    """Values by dotted key. What is never taken is what a conversion could not carry over."""

    def __init__(self, given: Mapping[str, Any], older_names: Mapping[str, str]) -> None:
        self._older_names = older_names
        self.given: dict[str, Any] = {}
        self._taken: set[str] = set()
        self.defaults: dict[str, Any] = {}
        self.assumed: dict[str, Any] = {}
        self.add(given)

    def add(self, given: Mapping[str, Any], prefix: str = "") -> None:
        for key, value in _leaves(given, prefix):
            self.given[self._older_names.get(key, key)] = value

    def take(self, key: str, kind: Any) -> Any:
        """The value as this type: the one given, else the toolkit's default, else None."""
        if key not in self.given and self.defaults.get(key) is not None:
            self.assumed[key] = self.defaults[key]
        self._taken.add(key)
        return self.checked(key, kind)

    def checked(self, key: str, kind: Any) -> Any:
        """As `take`, without counting it as carried over."""
        value = self.peek(key)
        try:
            return None if value is None else pydantic.TypeAdapter(kind).validate_python(value)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise ConfigError(f"{key}: found {reprlib.repr(value)}. {problem}.") from None

    def leave(self, *keys: str) -> None:
        """Counts these as left over even if they are not given: their defaults are not ours."""
        self.given |= {key: self.peek(key) for key in keys}

    def peek(self, key: str) -> Any:
        """The value, without counting it as carried over."""
        return self.given.get(key, self.defaults.get(key))

    def is_given(self, key: str) -> bool:
        return self.given.get(key) is not None

    def left(self, prefix: str = "") -> dict[str, Any]:
        return {
            key: value
            for key, value in self.given.items()
            if key.startswith(prefix) and key not in self._taken and value is not None
        }


def _leaves(settings: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    if prefix.count(".") > 8:
        raise ConfigError(f"{prefix} is nested too deeply. Does it refer to itself?")
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
