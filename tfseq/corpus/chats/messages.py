"""Turns a record's chat, in any of the usual spellings, into one kind of message."""

import contextlib
import json
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfseq.corpus.values import text

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
SYSTEM_ROLES, USER_ROLES = (SYSTEM, "developer"), (USER, "human")
# The keys of a record that belong to its chat. `functions` is OpenAI's earlier name for `tools`.
CHAT_PARTS = ("system", "prompt", "input", "conversations", "tools", "functions")
# The keys with which a message says whether it is trained on.
TRAINING_KEYS = ("weight", "loss_weight", "train")
CALL_KEYS, REASONING_KEYS = (
    ("tool_calls", "function_call"),
    ("reasoning_content", "thinking", "reasoning"),
)

_USUAL_ROLE = {
    "human": USER,
    "gpt": ASSISTANT,
    "model": ASSISTANT,
    "function_call": ASSISTANT,
    "observation": TOOL,
    "function": TOOL,
}
# The keys of a message's role and content: the usual ones, and ShareGPT's.
_KEYS = ("role", "content"), ("from", "value")
_TEXT_PARTS, _REASONING_PARTS = ("text", "input_text", "output_text"), ("reasoning", "thinking")
_NEVER_SHOWN = ("refusal", "audio", "images")
_READ_KEYS = {*_KEYS[0], *_KEYS[1], *TRAINING_KEYS, *CALL_KEYS, *REASONING_KEYS}


class Call(NamedTuple):
    """An assistant's call of a tool."""

    name: str
    arguments: dict[str, Any]
    # The arguments as JSON, spelled as in the record if that has them so.
    spelled: str
    id: str | None = None


class Message(NamedTuple):
    """One turn of a chat. Its `role` is spelled as in the record."""

    role: str
    content: str
    is_trained: bool = True
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    # Keys such as `name` and `tool_call_id`, which some templates read.
    others: Mapping[str, Any] = {}

    @property
    def usual_role(self) -> str:
        return _USUAL_ROLE.get(self.role, self.role)


class Chat(NamedTuple):
    messages: list[Message]
    # In OpenAI's form, as a server passes them to a template.
    tools: list[Any]

    @property
    def before_last_answer(self) -> list[Message]:
        answers = [at for at, each in enumerate(self.messages) if each.usual_role == ASSISTANT]
        return self.messages[: answers[-1]] if answers else self.messages


def read_chat(value: Any, parts: Mapping[str, Any] = {}) -> Chat:
    """Reads a chat from its column's value, and the `CHAT_PARTS` that its record has.

    The value is a list of messages, or one. After a prompt, it may be just the answer's text.
    """
    given = {key: each for key, each in parts.items() if is_given(each)}
    source = next((key for key in ("prompt", "conversations") if key in given), None)
    if source and isinstance(value, str | bytes) and not _holds_messages(_parsed(value)):
        value = {"role": ASSISTANT, "content": value}
    messages = _messages(value)
    if source == "prompt" or (source and not _has_question(messages)):
        messages = _after_prompt(messages, given[source], given.get("input"))
    if "system" in given:
        messages = _after_system(messages, given["system"])
    tools = [each for key in ("tools", "functions") if key in given for each in _tools(given[key])]
    return Chat(messages, tools)


def without_nulls(value: Any) -> Any:
    """Leaves out the nulls with which a table gives all its objects the same keys."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(without_nulls, value)] if isinstance(value, list) else value


def is_given(value: Any) -> bool:
    """Tables fill a missing value with null, NaN, an empty text or an empty list."""
    if isinstance(value, str):
        return value.strip() not in ("", "[]", "{}", "null")
    return bool(value) and value == value


def _messages(value: Any) -> list[Message]:
    listed = _parsed(value)
    if isinstance(listed, dict) and _holds_messages(listed):
        listed = [listed]
    if not isinstance(listed, list):
        raise ValueError(
            f"found {reprlib.repr(value)}, but a chat is a list of messages, such as "
            '[{"role": "user", "content": "Hello"}].'
        )
    return [_message(f"message {at}", each) for at, each in enumerate(listed, 1)]


def _holds_messages(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    keys = {key.lower() for key in first} if isinstance(first, dict) else set()
    return "role" in keys or keys >= {"from", "value"}


def _message(name: str, given: Any) -> Message:
    items = given.items() if isinstance(given, dict) else ()
    found = {key.lower(): each for key, each in items if each is not None}
    role_key, content_key = _KEYS[0] if "role" in found else _KEYS[1]
    role, content = found.get(role_key), found.get(content_key)
    if len(found) == 2 and type(role) is type(content) is str and role != "function_call":
        return Message(role, content)
    has_more = any(is_given(found.get(key)) for key in (*CALL_KEYS, *REASONING_KEYS))
    if not isinstance(role, str) or (content is None and not has_more):
        raise ValueError(
            f"{name} is {reprlib.repr(given)}. Give it a role and a content or, as in "
            "ShareGPT, a from and a value."
        )
    try:
        return _with_details(role, "" if content is None else content, found)
    except ValueError as error:
        raise ValueError(f"in {name}, {error}") from None


def _with_details(role: str, content: Any, found: Mapping[str, Any]) -> Message:
    for key in filter(lambda each: is_given(found.get(each)), _NEVER_SHOWN):
        raise ValueError(f"found {key}, which no template shows. Remove it, or the chat.")
    texts, thoughts = [], [found[key] for key in REASONING_KEYS if is_given(found.get(key))][:1]
    calls = [found[key] for key in CALL_KEYS if is_given(found.get(key))][:1]
    for kind, value in [("tool_call", content)] if role == "function_call" else _parts(content):
        if kind in _TEXT_PARTS:
            texts.append(value)
        elif kind in _REASONING_PARTS:
            thoughts.append(value)
        elif kind == "tool_call":
            calls.append(value)
        else:
            raise ValueError(
                f"found a part of type {reprlib.repr(kind)}, but a template shows only text. "
                "Remove the part, or the chat."
            )
    return Message(
        role,
        _joined(texts),
        _is_trained(found),
        _joined(thoughts),
        tuple(_call(each) for listed in calls for each in _listed(listed)),
        {key: each for key, each in found.items() if key not in _READ_KEYS},
    )


def _parts(content: Any) -> Iterator[tuple[Any, Any]]:
    """Yields the type and the value of each part of a content."""
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and isinstance(content, list):
            values = (part.get(key) for key in ("text", "value", *_REASONING_PARTS))
            yield part.get("type"), next((each for each in values if each is not None), None)
        else:
            yield "text", part


def _joined(texts: list[Any]) -> str:
    return b"".join(map(text, texts)).decode()


def _call(given: Any) -> Call:
    function = (given.get("function") or given) if isinstance(given, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise ValueError(
            f"found {reprlib.repr(given)} among the tool_calls. Write a function_call as "
            '{"name": "add", "arguments": {"a": 1}}.'
        )
    spelled = function.get("arguments") or function.get("parameters") or {}
    if not isinstance(arguments := _parsed(spelled), dict):
        raise ValueError(
            f"the arguments of {function['name']} are {reprlib.repr(spelled)}. Make them a JSON "
            "object."
        )
    if not isinstance(spelled, str):
        spelled = json.dumps(arguments, ensure_ascii=False)
    return Call(function["name"], arguments, spelled, given.get("id"))


def _tools(given: Any) -> Iterator[Any]:
    for tool in _listed(given):
        if not isinstance(tool, dict):
            raise ValueError(
                f"the record's tools hold {reprlib.repr(tool)}. Describe each with a JSON object."
            )
        is_bare = "name" in tool and "function" not in tool
        own = {key: each for key, each in tool.items() if key != "type"}
        yield {"type": "function", "function": own} if is_bare else tool


def _listed(value: Any) -> list[Any]:
    """One object or a list of them, any of which may be a text of JSON."""
    value = _parsed(value)
    return [*map(_parsed, value)] if isinstance(value, list) else [value]


def _after_prompt(messages: list[Message], prompt: Any, addition: Any) -> list[Message]:
    listed = _parsed(prompt)
    holds_objects = isinstance(listed, list) and all(isinstance(each, dict) for each in listed)
    if holds_objects or _holds_messages(listed):
        try:
            before = _messages(prompt)
        except ValueError as error:
            raise ValueError(f"in the record's prompt, {error}") from None
        if [each[:2] for each in messages[: len(before)]] == [each[:2] for each in before]:
            return messages
        return [*before, *messages]
    # Beside a whole chat, a text is a copy of its first question.
    if _has_question(messages):
        return messages
    texts = [
        _message(f"the record's {key}", {"role": USER, "content": each}).content
        for key, each in (("prompt", prompt), ("input", addition))
        if each
    ]
    start = int(has_system(messages))
    return [*messages[:start], Message(USER, "\n\n".join(texts)), *messages[start:]]


def _after_system(messages: list[Message], system: Any) -> list[Message]:
    message = _message("the record's system", {"role": SYSTEM, "content": system})
    if not has_system(messages):
        return [message, *messages]
    if messages[0].content.strip() != message.content.strip():
        raise ValueError(
            f"the record's system is {reprlib.repr(system)}, but its chat begins with another "
            "system message. Keep one of them."
        )
    return messages


def has_system(messages: list[Message]) -> bool:
    return bool(messages) and messages[0].role in SYSTEM_ROLES


def _has_question(messages: list[Message]) -> bool:
    return any(each.role in USER_ROLES for each in messages)


def _parsed(value: Any) -> Any:
    if isinstance(value, str | bytes):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _is_trained(message: Mapping[str, Any]) -> bool:
    flags = {key: message[key] for key in TRAINING_KEYS if key in message}
    for key, flag in flags.items():
        if flag not in (0, 1):
            raise ValueError(
                f"{key} is {reprlib.repr(flag)}, but a turn is either trained on or not. Make it "
                "1 or 0."
            )
    return all(flags.values())
