"""How large and how deeply nested a config may be."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from tfseq.errors import ConfigError

MOST_BYTES = 4 * 2**20
MOST_VALUES = 100_000
MOST_LEVELS = 32

_REMEDY = "Use a glob for many files, and keep data in files of its own."
TOO_LARGE = f"the config is larger than the limit of {MOST_BYTES // 2**20} MiB. {_REMEDY}"
TOO_MANY = (
    f"the config has more than the limit of {MOST_VALUES:,} keys and values, where an alias "
    f"counts as all that it stands for. {_REMEDY}"
)
TOO_DEEP = (
    f"the config is nested deeper than the limit of {MOST_LEVELS} levels, or holds itself. "
    "Look for stray brackets."
)
_END = object()
# The places of texts that YAML would take for numbers or truth values, as it does 007 and `no`.
_NAMES = re.compile(r"features\.[^.]+\.(names\.\d+|ignore(\.\d+)?)|data\.(.+\.)?constants\.[^.]+")
_NULL, _TEXT = "tag:yaml.org,2002:null", "tag:yaml.org,2002:str"


def check_limits(settings: Any, place: str) -> None:
    """For plain values or a YAML tree. It stops at the limit, however much lies beyond."""
    levels, values, size = [iter([settings])], 0, 0
    while levels:
        value = next(levels[-1], _END)
        if value is _END:
            levels.pop()
            continue
        values += 1
        text = value.value if isinstance(value, yaml.ScalarNode) else value
        if isinstance(text, str | bytes):
            size += len(text)
        elif isinstance(value, int) and value.bit_length() > 1024:
            # Python refuses to print the longest, so no later message could show them.
            raise ConfigError(f"{place}: a number has over 300 digits. Correct it.")
        elif (inner := _inside(value)) is not None:
            levels.append(inner)
        for fault, is_over in (
            (TOO_DEEP, len(levels) > MOST_LEVELS + 1),
            (TOO_MANY, values > MOST_VALUES),
            (TOO_LARGE, size > MOST_BYTES),
        ):
            if is_over:
                raise ConfigError(f"{place}: {fault}")


def _inside(value: Any) -> Iterator[Any] | None:
    if isinstance(value, yaml.MappingNode):
        return (node for pair in value.value for node in pair)
    if isinstance(value, Mapping):
        return (each for pair in value.items() if not _is_data(*pair) for each in pair)
    items = value.value if isinstance(value, yaml.SequenceNode) else value
    return iter(items) if isinstance(items, list | tuple | set | frozenset) else None


def _is_data(key: Any, value: Any) -> bool:
    """A corpus's `records` may be as many as memory holds."""
    is_records = isinstance(key, str) and key.rpartition(".")[2] == "records"
    return (
        is_records
        and isinstance(value, list | tuple)
        and all(isinstance(each, Mapping) for each in value[:1])
    )


class _LimitedLoader(yaml.SafeLoader):
    """Gives up while it reads, since PyYAML is slow and recursive."""

    place, levels, values = "", 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.levels += 1
        self.values += 1
        if self.levels > MOST_LEVELS + 1 or self.values > MOST_VALUES:
            fault = TOO_MANY if self.values > MOST_VALUES else TOO_DEEP
            raise ConfigError(f"{self.place}: {fault}")
        node = super().compose_node(parent, index)
        self.levels -= 1
        return node


def _keep_names_as_written(node: yaml.Node | None, place: str) -> None:
    if isinstance(node, yaml.ScalarNode):
        if node.tag != _NULL and _NAMES.fullmatch(place):
            node.tag = _TEXT
    elif isinstance(node, yaml.SequenceNode):
        for number, each in enumerate(node.value):
            _keep_names_as_written(each, f"{place}.{number}")
    elif isinstance(node, yaml.MappingNode):
        for key, each in node.value:
            inner = place if key.value == "<<" else f"{place}.{key.value}".removeprefix(".")
            _keep_names_as_written(each, inner)


def limited_yaml(
    content: str | bytes, place: str, keys: Sequence[str] = ()
) -> tuple[Any, yaml.Node | None]:
    """The value and its syntax tree. `keys` lead to it in a config. Bad YAML raises YAMLError."""
    if len(content) > MOST_BYTES:
        raise ConfigError(f"{place}: {TOO_LARGE}")
    try:
        loader = _LimitedLoader(content)
        loader.place = place
        tree = loader.get_single_node()
        # Aliases are cheap in the tree, but `<<` copies what they stand for.
        check_limits(tree, place)
        # Constructing a value rewrites its tree, whose lines are still needed.
        own = copy.deepcopy(tree)
        _keep_names_as_written(own, ".".join(keys))
        return own and loader.construct_document(own), tree
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # PyYAML lets these through for a value that does not suit its tag, as in `!!bool maybe`.
        raise yaml.YAMLError(f"a value does not suit its type ({error})") from None
