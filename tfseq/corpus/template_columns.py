"""The columns that a template reads: single texts, or the messages of a chat."""

import json
import reprlib
from typing import Any

from tfseq.corpus.values import ValueSettings, text

# It follows the role of a stored turn that is shown, but not trained on.
UNTRAINED = " (untrained)"
# The keys of a message's role and content: the usual ones, and ShareGPT's.
_KEYS = ("role", "content"), ("from", "value")


class TemplateColumn(ValueSettings):
    """A chat has `roles` and rank 2: each of its turns is stored as a role and a content."""

    roles: tuple[str, ...] = ()

    def chat(self, value: Any) -> list[list[bytes]]:
        """From a list of messages, which a table's cell or a line holds as JSON."""
        try:
            messages = json.loads(value) if isinstance(value, str | bytes) else value
        except (ValueError, RecursionError):
            messages = None
        if not isinstance(messages, list):
            raise ValueError(
                f"found {reprlib.repr(value)}, but a chat is a list of messages, such as "
                '[{"role": "user", "content": "Hello"}].'
            )
        return [self._turn(number, each) for number, each in enumerate(messages, 1)]

    def _turn(self, number: int, message: Any) -> list[bytes]:
        found = message.keys() if isinstance(message, dict) else set()
        keys = next((pair for pair in _KEYS if found >= {*pair}), None)
        if keys is None:
            raise ValueError(
                f"message {number} is {reprlib.repr(message)}. Give it a role and a content or, "
                "as in ShareGPT, a from and a value."
            )
        role, content = (message[key] for key in keys)
        if role not in self.roles:
            raise ValueError(
                f"message {number} has the role {reprlib.repr(role)}, which the template lacks. "
                f"Add it there, or use one of: {', '.join(self.roles)}."
            )
        if message.get("tool_calls"):
            raise ValueError(
                f"message {number} has tool_calls, which no template shows. Write them into its "
                "content."
            )
        try:
            return [role.encode(), text(content)]
        except ValueError as error:
            raise ValueError(f"in message {number}, {error}") from None
