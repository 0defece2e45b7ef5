"""The columns that a template reads: single texts, or the messages of a chat."""

import contextlib
import json
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfseq.corpus.values import ValueSettings, text

# It follows the role of a stored turn that is shown, but not trained on.
UNTRAINED = " (untrained)"
# The keys of a record that belong to its chat. `functions` is OpenAI's earlier name for `tools`.
CHAT_PARTS = ("system", "prompt", "tools", "functions")
# The keys with which a message says whether it is trained on.
TRAINING_KEYS = ("weight", "loss_weight", "train")
# The keys of a message that hold content beside its text.
UNSHOWN_KEYS = ("tool_calls", "function_call", "reasoning_content", "reasoning", "thinking")
USER_ROLES = ("user", "human")

# The keys of a message's role and content: the usual ones, and ShareGPT's.
_KEYS = ("role", "content"), ("from", "value")
_TEXT_PARTS = ("text", "input_text", "output_text")


class _Turn(NamedTuple):
    role: str
    content: bytes
    is_trained: bool = True


class TemplateColumn(ValueSettings):
    """A chat has `roles` and rank 2: each of its turns is stored as a role and a content."""

    roles: tuple[str, ...] = ()
    # Whether a model learns all of the chat, with no mask that could leave a turn out.
    is_all_trained: bool = False

    def chat(self, value: Any, parts: Mapping[str, Any] | None = None) -> list[list[bytes]]:
        """From a list of messages, which a cell or a line holds as JSON, and its record's parts.

        Without `parts`, it gives the roles and contents alone, as position format 2 hashed them.
        """
        turns = self._turns(value)
        if parts is None:
            return [[each.role.encode(), each.content] for each in turns]
        for key in ("tools", "functions"):
            if _is_given(parts.get(key)):
                raise ValueError(
                    f"the record has {key}, which no template shows. Write them into its system "
                    "message, and remove the key."
                )
        turns = self._with_system(
            self._with_prompt(turns, parts.get("prompt")), parts.get("system")
        )
        if self.is_all_trained and not all(each.is_trained for each in turns):
            raise ValueError(
                "a message is marked as not to be trained on, but the feature has no loss mask. "
                "Set its `train_on`."
            )
        return [[(role + UNTRAINED * (not on)).encode(), content] for role, content, on in turns]

    def _turns(self, value: Any) -> list[_Turn]:
        messages = _parsed(value)
        if not isinstance(messages, list):
            raise ValueError(
                f"found {reprlib.repr(value)}, but a chat is a list of messages, such as "
                '[{"role": "user", "content": "Hello"}].'
            )
        return [self._turn(f"message {at}", each) for at, each in enumerate(messages, 1)]

    def _turn(self, name: str, message: Any) -> _Turn:
        items = message.items() if isinstance(message, dict) else ()
        found = {key.lower(): each for key, each in items}
        keys = next((pair for pair in _KEYS if found.keys() >= {*pair}), None)
        if keys is None:
            raise ValueError(
                f"{name} is {reprlib.repr(message)}. Give it a role and a content or, as in "
                "ShareGPT, a from and a value."
            )
        role, content = (found[key] for key in keys)
        if role not in self.roles:
            raise ValueError(
                f"{name} has the role {reprlib.repr(role)}, which the template lacks. Add it "
                f"there, or use one of: {', '.join(self.roles)}."
            )
        for key in UNSHOWN_KEYS:
            if _is_given(found.get(key)):
                raise ValueError(
                    f"{name} has {key}, which no template shows. Write that into its content, and "
                    "remove the key."
                )
        try:
            return _Turn(role, _content(content), _is_trained(found))
        except ValueError as error:
            raise ValueError(f"in {name}, {error}") from None

    def _with_prompt(self, turns: list[_Turn], prompt: Any) -> list[_Turn]:
        if not _is_given(prompt):
            return turns
        messages = _parsed(prompt)
        if isinstance(messages, list) and all(isinstance(each, dict) for each in messages):
            try:
                before = self._turns(messages)
            except ValueError as error:
                raise ValueError(f"in the record's prompt, {error}") from None
            if [each[:2] for each in turns[: len(before)]] == [each[:2] for each in before]:
                return turns
            return [*before, *turns]
        # Beside a whole chat, a text is a copy of its first question.
        if any(each.role in USER_ROLES for each in turns):
            return turns
        question = self._turn("the record's prompt", {"role": "user", "content": prompt})
        start = int(_has_system(turns))
        return [*turns[:start], question, *turns[start:]]

    def _with_system(self, turns: list[_Turn], system: Any) -> list[_Turn]:
        if not _is_given(system):
            return turns
        turn = self._turn("the record's system", {"role": "system", "content": system})
        if not _has_system(turns):
            return [turn, *turns]
        if turns[0].content.strip() != turn.content.strip():
            raise ValueError(
                f"the record's system is {reprlib.repr(system)}, but its chat begins with another "
                "system message. Keep one of them."
            )
        return turns


def _parsed(value: Any) -> Any:
    if isinstance(value, str | bytes):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _is_given(value: Any) -> bool:
    """Tables fill a missing value with null, NaN, an empty text or an empty list."""
    if isinstance(value, str):
        return value.strip() not in ("", "[]", "{}", "null")
    return bool(value) and value == value


def _has_system(turns: list[_Turn]) -> bool:
    return bool(turns) and turns[0].role == "system"


def _content(content: Any) -> bytes:
    if not isinstance(content, list):
        return text(content)
    texts = []
    for part in content:
        if isinstance(part, dict) and part.get("type") not in _TEXT_PARTS:
            raise ValueError(
                f"found a part of type {reprlib.repr(part.get('type'))}, but a template shows "
                "only text. Remove the part, or the chat."
            )
        texts.append(text(part.get("text") if isinstance(part, dict) else part))
    return b"".join(texts)


def _is_trained(message: Mapping[str, Any]) -> bool:
    flags = {key: message[key] for key in TRAINING_KEYS if message.get(key) is not None}
    for key, flag in flags.items():
        if flag not in (0, 1):
            raise ValueError(
                f"{key} is {reprlib.repr(flag)}, but a turn is either trained on or not. Make it "
                "1 or 0."
            )
    return all(flags.values())


def is_chat(column: ValueSettings | None) -> bool:
    return isinstance(column, TemplateColumn) and bool(column.roles)


def chat_parts_of(columns: Mapping[str, ValueSettings]) -> tuple[str, ...]:
    """The further keys that the records of these columns may have."""
    return CHAT_PARTS if any(map(is_chat, columns.values())) else ()
