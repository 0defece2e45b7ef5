"""Renders a feature's chats, when the store is built, into parts that the graph tokenizes."""

import bisect
import dataclasses
import enum
import functools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tfseq.corpus.chats.messages import ASSISTANT, SYSTEM, Chat, Message, has_system
from tfseq.corpus.chats.shown import MarkedChat, shape_of
from tfseq.corpus.chats.template import ChatTemplate, SpecialTexts, TemplateSettings
from tfseq.corpus.chats.turns import Row, Turns
from tfseq.corpus.records import Column
from tfseq.corpus.values import text

# Every answer needs a rendering of all before it, so the work grows with the square of this.
MOST_MESSAGES = 1000
_MOST_SHAPES, _MOST_TRIES = 10_000, 8
_WORD = re.compile(r"\w", re.ASCII)

# Of a stretch of a row's text: where it ends, its kind, and its number.
Stretch = tuple[int, int, int]


class PartKind(enum.IntEnum):
    TEMPLATE = 0
    CONTENT = 1
    ANSWER = 2
    # It has no text and no token, but no token may reach across it.
    SEAM = 3


class Parts(NamedTuple):
    """A rendered chat. Each list has an entry for each part, and is a column of the store."""

    texts: list[bytes]
    # The id of a part that is a special token, and -1 for a text.
    special_ids: list[int]
    kinds: list[int]
    # That of its row or, where early turns may be cut out, that of its stretch of turns.
    numbers: list[int]


def part_columns(name: str) -> list[Column]:
    """The hidden columns that hold the `Parts` of a feature's chats."""
    return [
        Column(f"{name}:part_{field}", "text" if field == "texts" else "int32", 1)
        for field in Parts._fields
    ]


@dataclasses.dataclass(frozen=True)
class Rendering:
    """How the chats of one feature and corpus are rendered."""

    template: TemplateSettings
    # Every answer, the last one, a prompt for the next one, or a text without a loss mask.
    purpose: Literal["assistant", "last", "prompt", "whole"]
    # The system message of a chat that has none.
    system: str | None
    # Why a chat cannot have several rows, if it cannot.
    one_row_because: str | None


class Renderer:
    """Turns chats into their parts, in one thread. It raises ValueError with the cause."""

    def __init__(self, settings: Rendering) -> None:
        self._settings = settings
        self._template = functools.cache(functools.partial(ChatTemplate, settings.template))
        self._checked: set[Hashable] = set()

    def __call__(self, chat: Chat) -> Parts:
        if len(chat.messages) > MOST_MESSAGES:
            raise ValueError(
                f"the chat has {len(chat.messages):,} messages, but the limit is "
                f"{MOST_MESSAGES:,}. Divide it into shorter chats."
            )
        settings, messages = self._settings, chat.messages
        if settings.purpose == "prompt" and messages and messages[-1].usual_role == ASSISTANT:
            messages = messages[:-1]
        if not messages:
            return Parts([], [], [], [])
        system = None if has_system(messages) else settings.system
        opening = [] if system is None else [Message(SYSTEM, system)]
        chat = chat._replace(messages=[*opening, *messages])
        uses_tools = chat.tools and "tool_use" in settings.template.sources
        template = self._template("tool_use" if uses_tools else "default")
        template.sandbox.begin_chat()
        turns, trained = Turns(template, chat), self._trained(chat)
        if opening:
            # It comes from the config, so it may hold special tokens.
            turns.given[0]["content"] = system
        rows = self._rows(turns, trained)
        if len(rows) > 1 and settings.one_row_because:
            raise ValueError(
                "the template rewrites earlier turns, so this chat needs a row for each answer. "
                f"But {settings.one_row_because}. Remove that, or set `train_on: last`."
            )
        self._check_shown(template, chat, trained)
        parts = [
            part
            for number, row in enumerate(rows)
            for part in _parts_of(row.text, self._stretches(turns, row, number), template.specials)
        ]
        return Parts(*map(list, zip(*parts, strict=True))) if parts else Parts([], [], [], [])

    def _trained(self, chat: Chat) -> list[int]:
        """The places of the answers to train on. One that opens a chat has no prompt."""
        purpose, messages = self._settings.purpose, chat.messages
        if purpose not in ("assistant", "last"):
            return []
        answers = [at for at, each in enumerate(messages) if each.usual_role == ASSISTANT]
        return [
            at
            for at in (answers[-1:] if purpose == "last" else answers)
            if at and (each := messages[at]).is_trained
            if each.content.strip() or each.calls or each.reasoning
        ]

    def _rows(self, turns: Turns, trained: Sequence[int]) -> list[Row]:
        if self._settings.purpose == "prompt":
            return [turns.whole(is_prompt=True)]
        return turns.rows(trained)

    def _stretches(self, turns: Turns, row: Row, number: int) -> Iterator[Stretch]:
        purpose, kinds = self._settings.purpose, _kinds_in(row, turns.given)
        if purpose in ("assistant", "whole") or not (row.answers or purpose == "prompt"):
            yield from ((stop, kind, number) for stop, kind in kinds)
            return
        count, end = row.answers[0][:2] if row.answers else (row.messages, len(row.text))
        # Number 0 always stays. After it come the early turns, the last question and the answer.
        edges = [*(turns.early_turns(row.text[:end], count) or [0]), end]
        stops = [stop for stop, _ in kinds]
        for stop in sorted({*stops, *edges} - {0}):
            number = bisect.bisect_left(edges, stop)
            yield stop, kinds[bisect.bisect_left(stops, stop)][1], number
            # Else the answer's first spaces would join the prompt, which a pair's sides share.
            if stop == end < len(row.text) and row.text[end - 1 : end + 1].isspace():
                yield stop, PartKind.SEAM, number

    def _check_shown(self, template: ChatTemplate, chat: Chat, trained: Sequence[int]) -> None:
        if (shape := shape_of(chat, trained)) in self._checked:
            return
        template.sandbox.begin_chat()
        marked = MarkedChat(chat, trained)
        turns = Turns(template, marked.chat)
        rows = self._rows(turns, trained)
        rest = [turns.whole()] if rows[-1].messages < len(chat.messages) else []
        marked.check("".join(each.text for each in (*rows, *rest)))
        if len(self._checked) < _MOST_SHAPES:
            self._checked.add(shape)


def _kinds_in(row: Row, given: Sequence[dict]) -> list[tuple[int, PartKind]]:
    """The end and the kind of each stretch of a row.

    The other messages are searched for. One that the template has changed is not found, and then
    counts as the template's text, which only means that it is never sampled or shortened.
    """
    found, answers, end = [], list(row.answers), len(row.text)
    for place in reversed(range(row.messages)):
        if answers and answers[-1].message == place:
            _, start, stop = answers.pop()
            kind = PartKind.ANSWER
        else:
            content, kind = (given[place].get("content") or "").strip(), PartKind.CONTENT
            first = answers[-1].stop if answers else 0
            start = _last_place(content, row.text, first, end) if content else -1
            stop = start + len(content)
        if 0 <= start < stop:
            found += [(end, PartKind.TEMPLATE), (stop, kind)]
            end = start
    # Else the chat would count as empty.
    is_lost = not found and any(each.get("content") for each in given)
    return [(end, PartKind.CONTENT if is_lost else PartKind.TEMPLATE), *reversed(found)]


def _last_place(content: str, whole: str, start: int, stop: int) -> int:
    """Where a content last stands within a text, and not inside a word; or else -1."""
    for _ in range(_MOST_TRIES):
        if (at := whole.rfind(content, start, stop)) < 0:
            break
        end = at + len(content)
        if not _WORD.search(whole[at - 1 : at] + whole[end : end + 1]):
            return at
        stop = end - 1
    return -1


def _parts_of(
    whole: str, stretches: Iterable[Stretch], specials: SpecialTexts
) -> Iterator[tuple[bytes, int, int, int]]:
    """Divides the stretches of a row at its special tokens, and yields the entries of `Parts`."""
    start, matches = 0, specials.finder.finditer(whole)
    found = next(matches, None)
    for stop, kind, number in stretches:
        while found and found.start() < stop:
            if start < found.start():
                yield text(whole[start : found.start()]), -1, kind, number
            if found.lastindex:
                yield text(specials.restored(found)), -1, kind, number
            else:
                yield b"", specials.ids[found[0]], kind, number
            start, found = found.end(), next(matches, None)
        if start < stop or kind == PartKind.SEAM:
            yield text(whole[start:stop]), -1, kind, number
            start = max(start, stop)
