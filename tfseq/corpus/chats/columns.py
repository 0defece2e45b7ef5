"""Turns the chats of a chunk of records into the columns that a store holds."""

from collections.abc import Collection, Mapping
from typing import Any, cast

from tfseq.corpus.chats.messages import Chat, read_chat, without_nulls
from tfseq.corpus.chats.rendering import Renderer, part_columns
from tfseq.corpus.records import Chunk, Malformed
from tfseq.corpus.settings import Corpus
from tfseq.corpus.source import PART_PREFIX, Source
from tfseq.corpus.template_columns import TemplateColumn, is_chat
from tfseq.corpus.values import text

_PAIR = "chosen", "rejected"


class ChatColumns:
    """Converts all chats of one corpus.

    Attributes:
      names: The features that are chats.
      added: The hidden columns for those that a Jinja template renders.
    """

    def __init__(self, source: Source, held: Collection[str]) -> None:
        self._source, corpus = source, cast(Corpus, source.corpus)
        self.names = [name for name in held if is_chat(source.features.get(name))]
        self._renderers = {
            name: Renderer(source.rendering(name))
            for name in source.renderings
            if name in self.names
        }
        self.added = [column for name in self._renderers for column in part_columns(name)]
        # In a file of JSON, a null among a tool's arguments is meant.
        self._is_table = bool(corpus.records) or corpus.kind.is_binary

    def convert(self, chunk: Chunk, parts: Mapping[str, list[Any]]) -> None:
        """`parts` has the records' other keys that belong to their chats."""
        chats = {name: self._convert(chunk, name, parts) for name in self.names}
        sides = [chats[name] for name in _PAIR if name in chats and self._column(name).trains_last]
        for row, pair in enumerate(zip(*sides, strict=True) if len(sides) == 2 else ()):
            prompts = [_said(each) for each in pair if each]
            if len(prompts) == 2 and prompts[0] != prompts[1] and row not in chunk.faults:
                chunk.faults[row] = Malformed(
                    "it differs from chosen before its last answer, so the two cannot be "
                    "compared. Give both the same earlier messages.",
                    "rejected",
                )

    def _column(self, name: str) -> TemplateColumn:
        return cast(TemplateColumn, self._source.features[name])

    def _convert(
        self, chunk: Chunk, name: str, parts: Mapping[str, list[Any]]
    ) -> list[Chat | None]:
        source, count = self._source, len(chunk.lines)
        column, render = self._column(name), self._renderers.get(name)
        own = {
            key.removeprefix(PART_PREFIX): each
            for key, each in parts.items()
            if source.chat_parts[key].lower() != source.key_of(name).lower()
        }
        given, chats = list(chunk.values[name]), list[Chat | None]([None] * count)
        stored = [name, *(each.name for each in part_columns(name) if render)]
        chunk.values.update({key: [[]] * count for key in stored})
        for row in (row for row in range(count) if row not in chunk.faults):
            record = [given[row], {key: each[row] for key, each in own.items() if each[row]}]
            try:
                if source.has_bare_chats:
                    messages = read_chat(given[row]).messages
                    values = [[[text(each.role), text(each.content)] for each in messages]]
                else:
                    chats[row] = chat = read_chat(
                        *without_nulls(record) if self._is_table else record
                    )
                    values = [column.turns(chat), *(render(chat) if render else ())]
            except RecursionError:
                chunk.faults[row] = Malformed("the chat is nested too deeply. Flatten it.", name)
            except ValueError as error:
                chunk.faults[row] = Malformed(str(error), name)
            else:
                for key, value in zip(stored, values, strict=True):
                    chunk.values[key][row] = value
        return chats


def _said(chat: Chat) -> list[Any]:
    return [(each.usual_role, each.content, each.calls) for each in chat.before_last_answer]
