"""A template as a config writes it, and the ready ones."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfseq.corpus.chats.messages import ASSISTANT, SYSTEM, USER
from tfseq.errors import suggest

CONTENT = "content"
# The template that comes with the tokenizer, and how the path of another one ends.
MODEL, JINJA_SUFFIX = "model", ".jinja"
_FIELD = r"\{(?P<name>\w[\w.-]*)(?P<trim>\|trim)?\}"
_PLAIN = r"(?:[^{}]|\{\{|\}\})*?"
# A field, which `{?` and `?}` may enclose together with some text; or a brace.
_MARKUP = re.compile(
    rf"\{{\{{|\}}\}}|(?:\{{\?(?P<before>{_PLAIN}))?{_FIELD}(?(before)(?P<after>{_PLAIN})\?\}})|[{{}}]"
)
# Each choice of them is a template of its own.
_MOST_OPTIONAL = 4
# A system message is prose, and may hold JSON, so only a name in braces is markup there.
_SYSTEM_MARKUP = re.compile(r"\{(?P<escaped>\{\w+\})\}|\{(?P<name>\w+)\}")
# What makes a tag of a constant, as in <2{language}>, >>{language}<< and __{language}__.
_OPENING = re.compile(r"([<\[][|\w]*|>>|__)\Z")
_CLOSING = re.compile(r"[|\w]*[>\]]|<<|__")
_ROLES = (SYSTEM, USER, ASSISTANT)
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
    # The texts before and after it, if those are left out when it is empty.
    around: tuple[str, str] | None = None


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
        items = (item for each in patterns for item in spelled_out(filled(each, constants)))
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


def names_jinja_file(given: object) -> bool:
    return isinstance(given, str) and given.endswith(JINJA_SUFFIX) and "{" not in given


def _parse_patterns(given: str | Mapping[str, str]) -> Template:
    if given == MODEL or names_jinja_file(given):
        # These patterns only name the usual roles.
        return Template(dict.fromkeys(_ROLES, (Slot(CONTENT),)))
    if isinstance(given, str) and given in _READY:
        opening, turn = _READY[given]
        return Template({role: _parse(turn.replace("ROLE", role)) for role in _ROLES}, opening)
    if isinstance(given, str):
        if not names_in(pattern := _parse(given)):
            raise ValueError(
                f"found {given!r}, which has no field such as {{text}}, and is no ready template. "
                f"{suggest(given, [MODEL, *_READY])}"
            )
        if len(optional_in(pattern)) > _MOST_OPTIONAL:
            raise ValueError(f"a template may have {_MOST_OPTIONAL} optional parts. Remove some.")
        return Template({"": pattern})
    if not given or "" in given:
        raise ValueError("a chat's template needs a text for each role, by the role's name.")
    patterns = {role: _parse(text) for role, text in given.items()}
    for role, pattern in patterns.items():
        if optional_in(pattern):
            raise ValueError(f"found {given[role]!r} for {role}, but a turn has no optional part.")
        if names_in(pattern).count(CONTENT) != 1:
            raise ValueError(f"found {given[role]!r} for {role}. Put {{{CONTENT}}} in it, once.")
    return Template(patterns)


def names_in(pattern: Pattern) -> list[str]:
    return [item.name for item in pattern if isinstance(item, Slot)]


def optional_in(pattern: Pattern) -> list[Slot]:
    return [item for item in pattern if isinstance(item, Slot) and item.around]


def spelled_out(pattern: Pattern, empty: Collection[Slot] = ()) -> Pattern:
    """With the text of each optional part around its field, unless that is among the `empty`."""
    items: list[str | Slot] = []
    for item in pattern:
        around = item.around if isinstance(item, Slot) and item not in empty else None
        items += [around[0], item, around[1]] if around else [item]
    return _merged(items)


def filled(pattern: Pattern, values: Mapping[str, str]) -> Pattern:
    """With these values in their slots, as text of the template."""

    def item_for(slot: Slot) -> str | Slot:
        if slot.name not in values:
            return slot
        value = values[slot.name].strip() if slot.trim else values[slot.name]
        return value.join(slot.around) if slot.around and value else value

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
                "{name|trim}, an optional part with one field as {?text {name}?}, and a brace "
                "itself twice."
            )
        slot: str | Slot = found[0][0]
        if found["name"]:
            sides = [re.sub(r"([{}])\1", r"\1", found[key] or "") for key in ("before", "after")]
            around_slot = None if found["before"] is None else (sides[0], sides[1])
            slot = Slot(found["name"], bool(found["trim"]), around_slot)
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
