"""Checks that a template shows all that a chat holds, by rendering a copy with marks in it."""

from collections.abc import Hashable, Sequence

from tfseq.corpus.chats.messages import Chat, Message
from tfseq.corpus.chats.template import MARK

_END_THINK = "</think>"


def shape_of(chat: Chat, trained: Sequence[int]) -> Hashable:
    """Chats of one shape are taken to be shown alike, so only the first is checked."""
    messages = [
        (x.role, bool(x.content), _END_THINK in x.content, bool(x.reasoning), len(x.calls))
        for x in chat.messages
    ]
    return bool(chat.tools), tuple(trained), *messages


class MarkedChat:
    """A copy of a chat with a word of its own in each thing that must be shown.

    Attributes:
      chat: The copy.
    """

    def __init__(self, chat: Chat, trained: Sequence[int]) -> None:
        # By its word, what each thing is.
        self._things: dict[str, str] = {}
        messages = [
            self._marked(each, f"message {at + 1}", at in trained)
            for at, each in enumerate(chat.messages)
        ]
        self.chat = Chat(messages, [*map(self._marked_tool, chat.tools)])

    def check(self, text: str) -> None:
        """Raises unless this rendering of the copy holds every mark."""
        for mark, thing in self._things.items():
            if mark not in text:
                raise ValueError(
                    f"the template does not show {thing}, so a model would never see that. Use "
                    "a template that does, or write it into a message's content."
                )

    def _mark(self, thing: str) -> str:
        mark = f"{MARK[::-1]}{len(self._things)}x"
        self._things[mark] = thing
        return mark

    def _marked(self, message: Message, name: str, is_trained: bool) -> Message:
        """A served model is not shown its earlier thoughts, nor always its words before a call."""
        content, reasoning = message.content, message.reasoning
        thought = f"the reasoning of {name}"
        if is_trained and reasoning:
            reasoning += self._mark(thought)
        if is_trained and _END_THINK in content:
            content = content.replace(_END_THINK, self._mark(thought) + _END_THINK, 1)
        if content and (is_trained or not message.calls):
            content += self._mark(f"the content of {name}, whose role is {message.role}")
        calls = tuple(
            each._replace(name=each.name + self._mark(f"call {at} in the tool_calls of {name}"))
            for at, each in enumerate(message.calls, 1)
        )
        return message._replace(content=content, reasoning=reasoning, calls=calls)

    def _marked_tool(self, tool: dict) -> dict:
        if not isinstance(function := tool.get("function"), dict):
            return tool
        name = f"{function.get('name')}{self._mark('the tools of the record')}"
        return tool | {"function": function | {"name": name}}
