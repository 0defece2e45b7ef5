"""The columns that a template reads: single texts, or the messages of a chat."""

import reprlib
from collections.abc import Mapping

import tensorflow as tf

from tfseq.corpus.chats.messages import CHAT_PARTS, Chat, Message
from tfseq.corpus.values import ValueSettings, text
from tfseq.support.ragged import joined

# It follows the role of a stored turn that is shown, but not trained on.
UNTRAINED = " (untrained)"
_USE_JINJA = "Set `template: model`, or write that into a message's content."


class TemplateColumn(ValueSettings):
    """A chat has `roles` and rank 2: each of its turns is stored as a role and a content."""

    roles: tuple[str, ...] = ()
    # Whether a model learns all of the chat, with no mask that could leave a turn out.
    is_all_trained: bool = False
    # Whether a Jinja template decides which roles, tools and reasoning a chat may have.
    is_jinja: bool = False
    # Whether only its last answer is trained on, as for a side of a preference pair.
    trains_last: bool = False

    def turns(self, chat: Chat) -> list[list[bytes]]:
        """Checks a chat against its template, and returns it as it is stored."""
        if not self.is_jinja:
            if chat.tools:
                raise ValueError(
                    f"the record has tools, which the template does not show. {_USE_JINJA}"
                )
            for number, message in enumerate(chat.messages, 1):
                self._check(f"message {number}", message)
        if self.is_all_trained and not all(each.is_trained for each in chat.messages):
            raise ValueError(
                "a message is marked as not to be trained on, but the feature has no loss mask. "
                "Set its `train_on`."
            )
        return [
            [text(each.role + UNTRAINED * (not each.is_trained)), text(_all_said(each))]
            for each in chat.messages
        ]

    def _check(self, name: str, message: Message) -> None:
        if message.calls or message.reasoning:
            what = "tool_calls or a function_call" if message.calls else "reasoning_content"
            raise ValueError(f"{name} has {what}, which the template does not show. {_USE_JINJA}")
        if message.role not in self.roles:
            raise ValueError(
                f"{name} has the role {reprlib.repr(message.role)}, which the template lacks. Add "
                f"it there, or use one of: {', '.join(self.roles)}."
            )


def _all_said(message: Message) -> str:
    """Filters count and compare a message's reasoning and calls too."""
    if not (message.reasoning or message.calls):
        return message.content
    calls = (f"{each.name} {each.spelled}" for each in message.calls)
    return "\n".join(filter(None, (message.reasoning, message.content, *calls)))


def joined_contents(chats: tf.RaggedTensor) -> tf.Tensor:
    """Returns what is said in each stored chat, with spaces between its turns."""
    return joined(chats.with_values(chats.flat_values[1::2]), " ")


def is_chat(column: ValueSettings | None) -> bool:
    return isinstance(column, TemplateColumn) and bool(column.roles)


def chat_parts_of(columns: Mapping[str, ValueSettings]) -> tuple[str, ...]:
    """The further keys that the records of these columns may have."""
    return CHAT_PARTS if any(map(is_chat, columns.values())) else ()
