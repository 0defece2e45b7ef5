"""Turns the objects of a tokenizer.json into the parts that run them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

Spec = Mapping[str, Any]
Part = TypeVar("Part")


class Unsupported(Exception):
    """Names what cannot be run exactly. The catcher adds the file and the remedy."""


def flattened(spec: Spec | None, members: str) -> Iterator[Spec]:
    """The steps of a part, which may be absent, or a Sequence with a list of `members`."""
    if spec and spec["type"] == "Sequence":
        for member in spec[members]:
            yield from flattened(member, members)
    elif spec:
        yield spec


def build(
    role: str, spec: Spec | None, makers: Mapping[str, Callable[[Spec], list[Part]]]
) -> list[Part]:
    """The steps of the normalizer, the pre_tokenizer or the decoder."""
    steps = []
    for each in flattened(spec, role.replace("_", "") + "s"):
        if each["type"] not in makers:
            raise Unsupported(f"the {role} {each['type']!r} (known: {', '.join(makers)})")
        steps += makers[each["type"]](each)
    return steps
