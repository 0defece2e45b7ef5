"""A model's Jinja template, and the form in which it wants its messages."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from tfseq.corpus.chats.messages import (
    ASSISTANT,
    REASONING_KEYS,
    SYSTEM_ROLES,
    TOOL,
    USER,
    Call,
    Message,
)
from tfseq.corpus.chats.sandbox import RenderingError, Sandbox, TooMuchWork
from tfseq.errors import ConfigError

_ROLES = (*SYSTEM_ROLES, USER, ASSISTANT, TOOL)
# A word that no template holds, and that none would trim or escape.
MARK = "Zq7mark"
# While a template runs, a special token in a user's text is a number between two noncharacters.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
# The second is how `tojson` may escape the first.
_GUARDED = rf"{_OPEN}(\d+){_CLOSE}|\\ufdd0(\d+)\\ufdd1"


@dataclasses.dataclass(frozen=True)
class TemplateSettings:
    """All that decides the text of a chat, as plain data that can key a cache."""

    # The setting to name in errors.
    owner: str
    # By name. A chat with tools takes "tool_use" if there is one, and any other "default".
    sources: Mapping[str, str]
    # The named special tokens, and the feature's `template_options`.
    variables: Mapping[str, Any]
    special_ids: Mapping[str, int]


def pattern_of(tokens: Iterable[str]) -> str:
    """Returns a regular expression that matches the longest of these tokens, if there are any."""
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


class SpecialTexts:
    """Finds special tokens in a rendered chat, and keeps a user's text from holding any.

    Attributes:
      finder: Matches a special token or, with a group, what stands for a user's text.
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = ids
        tokens = pattern_of(ids)
        self.finder, self.endings = re.compile(f"{tokens}|{_GUARDED}"), tuple(ids)
        self._hidden = [*ids, _OPEN, "\\ufdd0"]
        self._numbers = {each: number for number, each in enumerate(self._hidden)}
        self._to_hide = re.compile(rf"{tokens}|{_OPEN}|\\ufdd0")

    def guarded(self, value: Any) -> Any:
        """Hides the special tokens in all texts of a JSON value."""
        if isinstance(value, str):
            return self._to_hide.sub(self._stand_in, value)
        if isinstance(value, dict):
            return {self.guarded(key): self.guarded(each) for key, each in value.items()}
        return [*map(self.guarded, value)] if isinstance(value, list) else value

    def _stand_in(self, found: re.Match[str]) -> str:
        return f"{_OPEN}{self._numbers[found[0]]}{_CLOSE}"

    def restored(self, found: re.Match[str]) -> str:
        return self._hidden[int(found[1] or found[2])]


class _CallStyle(NamedTuple):
    """What a template wants of a message that calls a tool and says nothing."""

    content: Mapping[str, Any]
    spells_arguments: bool


_CALL_STYLES = [
    _CallStyle(content, spells_arguments)
    for content in ({"content": ""}, {}, {"content": None})
    for spells_arguments in (False, True)
]


class ChatTemplate:
    """One compiled template. Small chats show how it wants calls and reasoning to be passed.

    Attributes:
      closing: What it writes after the content of an answer.
      after_stop_token: The end of that, if whitespace parts it from a first special token.
    """

    def __init__(self, settings: TemplateSettings, name: str = "default") -> None:
        self.specials = SpecialTexts(settings.special_ids)
        self._style, self._reasoning_key = _CALL_STYLES[0], REASONING_KEYS[0]
        try:
            self.sandbox = Sandbox(settings.sources[name], settings.variables)
            _, self._mark, self.closing = self._probe(Message(ASSISTANT, MARK)).partition(MARK)
            self._find_styles()
        except jinja2.TemplateSyntaxError as error:
            cause = f"line {error.lineno} is no valid Jinja: {error.message} Correct it."
            raise ConfigError(f"{settings.owner}: {cause}") from None
        except TooMuchWork as error:
            raise ConfigError(f"{settings.owner}: on a chat of two words, {error}") from None
        stop = self.specials.finder.search(self.closing)
        rest = self.closing[stop.end() :] if stop else ""
        self.after_stop_token = rest if rest[:1].isspace() else ""

    @property
    def lacks_closing(self) -> bool:
        """Whether it shows an answer, but nothing to tell that this has ended."""
        return bool(self._mark) and not self.closing.strip()

    def given(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        """Returns the messages as the template gets them."""
        return [self._given(number, each) for number, each in enumerate(messages, 1)]

    def text(self, messages: Sequence[Message], is_prompt: bool = False) -> str:
        """Renders a small chat without tools."""
        self.sandbox.begin_chat()
        return self.sandbox.render(self.given(messages), [], is_prompt)

    def _given(self, number: int, message: Message) -> dict[str, Any]:
        role, guarded = message.usual_role, self.specials.guarded
        # Some templates make a special token of any role.
        if role not in _ROLES and role not in self.sandbox.literals:
            raise ValueError(
                f"message {number} has the role {role!r:.50}, which the template does not name. "
                f"Use one of: {', '.join(_ROLES)}."
            )
        given: dict[str, Any] = {"role": role}
        if message.content or not message.calls:
            given["content"] = guarded(message.content)
        else:
            given |= self._style.content
        if message.reasoning:
            given[self._reasoning_key] = guarded(message.reasoning)
        if message.calls:
            given["tool_calls"] = guarded([*map(self._given_call, message.calls)])
        return given | guarded(message.others) if message.others else given

    def _given_call(self, call: Call) -> dict[str, Any]:
        arguments = call.spelled if self._style.spells_arguments else call.arguments
        given = {"type": "function", "function": {"name": call.name, "arguments": arguments}}
        return given if call.id is None else {"id": call.id, **given}

    def _find_styles(self) -> None:
        """Keeps the first way to pass a call, and the first to pass reasoning, that it shows."""
        arguments = {"a": "b"}
        # Some templates want an id of nine characters.
        call = Call(MARK, arguments, json.dumps(arguments), id="a" * 9)
        for style in _CALL_STYLES:
            self._style = style
            text = self._probe(Message(ASSISTANT, "", calls=(call,)))
            # A template that prints an object as Python does is meant for a text of JSON.
            if MARK in text and str(arguments) not in text:
                break
        else:
            self._style = _CALL_STYLES[0]
        for key in REASONING_KEYS:
            self._reasoning_key = key
            if MARK in self._probe(Message(ASSISTANT, "b", reasoning=MARK)):
                break

    def _probe(self, answer: Message) -> str:
        """Returns the text of a question with this answer, or none if the template refuses it."""
        try:
            return self.text([Message(USER, "a"), answer])
        except TooMuchWork:
            raise
        except RenderingError:
            return ""
