"""A template as a config writes it, and the ready ones."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfseq.errors import suggest

CONTENT, SYSTEM, ASSISTANT = "content", "system", "assistant"
_MARKUP = re.compile(r"\{\{|\}\}|\{(?P<name>\w[\w.-]*)(?P<trim>\|trim)?\}|[{}]")
# A system message is prose, and may hold JSON, so only a name in braces is markup there.
_SYSTEM_MARKUP = re.compile(r"\{(?P<escaped>\{\w+\})\}|\{(?P<name>\w+)\}")
# What makes a tag of a constant, as in <2{language}>, >>{language}<< and __{language}__.
_OPENING = re.compile(r"([<\[][|\w]*|>>|__)\Z")
_CLOSING = re.compile(r"[|\w]*[>\]]|<<|__")
_ROLES = ("system", "user", "assistant")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}

# By name: what opens a chat, and a turn, with ROLE for its role.
_READY = {
    "chatml": ("", "<|im_start|>ROLE\n{content}<|im_end|>\n"),
    "llama3": (
        "<|begin_of_text|>",
        "<|start_header_id|>ROLE<|end_header_id|>\n\n{content|trim}<|eot_id|>",
    ),
}


class Slot(NamedTuple):
    """Where a field or a constant goes."""

    name: str
    # Whether whitespace at the ends of its value is removed.
    trim: bool = False


Pattern = tuple[str | Slot, ...]


@dataclasses.dataclass(frozen=True)
class Template:
    # By role. A template that is no chat has one, under "".
    patterns: Mapping[str, Pattern]
    # The BOS with which a ready template opens a chat.
    opening: str = ""
    # The system message of a chat that has none.
    system: Pattern | None = None

    @property
    def is_chat(self) -> bool:
        return "" not in self.patterns

    @property
    def names(self) -> list[str]:
        """Those of its fields and constants, in order."""
        patterns = [*self.patterns.values(), self.system or ()]
        return list(dict.fromkeys(name for each in patterns for name in names_in(each)))

    @property
    def roles(self) -> dict[str, str]:
        """Its role for each name that a chat may use."""
        aliases = {alias: role for alias, role in _SHAREGPT_ROLES.items() if role in self.patterns}
        return aliases | {role: role for role in self.patterns}

    def tags(self, constants: Mapping[str, str]) -> list[str]:
        """Its constants that are one word each, with the brackets that it puts around them."""
        tags = []
        for pattern in self.patterns.values():
            for place, item in enumerate(pattern):
                value = constants.get(item.name, "") if isinstance(item, Slot) else ""
                if value.split() != [value]:
                    continue
                before, after = (
                    "".join(each for each in side if isinstance(each, str))
                    for side in (pattern[:place][-1:], pattern[place + 1 :][:1])
                )
                opening, closing = _OPENING.search(before), _CLOSING.match(after)
                tags.append(f"{opening[0]}{value}{closing[0]}" if opening and closing else value)
        return tags

    def own_text(self, constants: Mapping[str, str]) -> str:
        """All but the fields."""
        patterns = [*self.patterns.values(), self.system or ()]
        items = (item for each in patterns for item in filled(each, constants))
        return " ".join(item for item in items if isinstance(item, str))


def parse_template(given: str | Mapping[str, str], system: str | None = None) -> Template:
    template = _parse_patterns(given)
    # A record's own `system` is part of its chat anyway.
    if system is None or system == f"{{{SYSTEM}}}":
        return template
    items: list[str | Slot] = []
    end = 0
    for found in _SYSTEM_MARKUP.finditer(system):
        items += [system[end : found.start()], found["escaped"] or Slot(found["name"])]
        end = found.end()
    return dataclasses.replace(template, system=_merged([*items, system[end:]]))


def _parse_patterns(given: str | Mapping[str, str]) -> Template:
    if isinstance(given, str) and given in _READY:
        opening, turn = _READY[given]
        return Template({role: _parse(turn.replace("ROLE", role)) for role in _ROLES}, opening)
    if isinstance(given, str):
        if not names_in(pattern := _parse(given)):
            raise ValueError(
                f"found {given!r}, which has no field such as {{text}}, and is no ready template. "
                f"{suggest(given, _READY)}"
            )
        return Template({"": pattern})
    if not given or "" in given:
        raise ValueError("a chat's template needs a text for each role, by the role's name.")
    patterns = {role: _parse(text) for role, text in given.items()}
    for role, pattern in patterns.items():
        if names_in(pattern).count(CONTENT) != 1:
            raise ValueError(f"found {given[role]!r} for {role}. Put {{{CONTENT}}} in it, once.")
    return Template(patterns)


def names_in(pattern: Pattern) -> list[str]:
    return [item.name for item in pattern if isinstance(item, Slot)]


def filled(pattern: Pattern, values: Mapping[str, str]) -> Pattern:
    """With these values in their slots, as text of the template."""

    def item_for(slot: Slot) -> str | Slot:
        if slot.name not in values:
            return slot
        return values[slot.name].strip() if slot.trim else values[slot.name]

    return _merged(item_for(item) if isinstance(item, Slot) else item for item in pattern)


def prompt_of(pattern: Pattern, names: Collection[str]) -> Pattern:
    """What comes before the first of these fields, less a space that would join its first token."""
    end = next(
        at for at, item in enumerate(pattern) if isinstance(item, Slot) and item.name in names
    )
    last = [
        item.removesuffix(" ") if isinstance(item, str) else item for item in pattern[:end][-1:]
    ]
    return _merged([*pattern[:end][:-1], *last])


def _parse(text: str) -> Pattern:
    items: list[str | Slot] = []
    end = 0
    for found in _MARKUP.finditer(text):
        if len(found[0]) == 1:
            around = text[max(found.start() - 20, 0) : found.end() + 20]
            raise ValueError(
                f"found a lone {found[0]} in {around!r}. Write a field as {{name}} or "
                "{name|trim}, and a brace itself twice."
            )
        slot = Slot(found["name"], bool(found["trim"])) if found["name"] else found[0][0]
        items += [text[end : found.start()], slot]
        end = found.end()
    return _merged([*items, text[end:]])


def _merged(items: Iterable[str | Slot]) -> Pattern:
    """With no text empty, and no two side by side."""
    merged: list[str | Slot] = []
    for item in filter(None, items):
        if isinstance(item, str) and merged and isinstance(merged[-1], str):
            merged[-1] += item
        else:
            merged.append(item)
    return tuple(merged)
