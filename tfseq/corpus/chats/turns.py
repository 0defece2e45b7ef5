"""Finds each answer in a rendered chat: it is what follows the prompt for generation."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfseq.corpus.chats.messages import SYSTEM_ROLES, USER, Chat
from tfseq.corpus.chats.sandbox import MOST_LENGTH, RenderingError, TooMuchWork
from tfseq.corpus.chats.template import MARK, ChatTemplate

_THINK, _END_THINK = "<think>", "</think>"
_THOUGHT = re.compile(rf"\s*(?:{_THINK})?(.*?){_END_THINK}(.*)", re.DOTALL)
_WORD_START = re.compile(r"(?<=\s)\S")


class TrainedTurn(NamedTuple):
    """The place of a trained message in its chat, and those of its text in a row."""

    message: int
    start: int
    stop: int


class Row(NamedTuple):
    """A text in which every answer follows just what the model would be given."""

    text: str
    # How many of the chat's messages it shows.
    messages: int
    answers: Sequence[TrainedTurn] = ()


class Turns:
    """Renders the beginnings of one chat."""

    def __init__(self, template: ChatTemplate, chat: Chat) -> None:
        self._template, self._chat = template, chat
        self.given = template.given(chat.messages)
        self._tools = template.specials.guarded(chat.tools)

    def whole(self, is_prompt: bool = False) -> Row:
        return Row(self._render(self.given, is_prompt), len(self.given))

    def rows(self, trained: Sequence[int]) -> list[Row]:
        """Returns as few rows as hold these answers. Where earlier text changes, a row ends."""
        rows: list[Row] = []
        for place in trained:
            prompt, text, stop = self._answered(place)
            answers = [TrainedTurn(place, len(prompt), stop)]
            if rows and _goes_on(rows[-1], prompt):
                answers = [*rows.pop().answers, *answers]
            rows.append(Row(text, place + 1, answers))
            if sum(len(each.text) for each in rows) > MOST_LENGTH:
                raise TooMuchWork(f"gives this chat rows of over {MOST_LENGTH:,} characters in all")
        if rows and rows[-1].messages == len(self.given):
            return rows
        whole = self.whole()
        if rows and _goes_on(rows[-1], whole.text):
            rows[-1] = whole._replace(answers=rows[-1].answers)
        return rows or [whole]

    def early_turns(self, prompt: str, count: int) -> list[int]:
        """Returns the places in the prompt of `count` messages between which turns may be cut out.

        Leaving out the text from the first place to any other gives the prompt of a chat that
        begins with a later question. The system message stays, wherever the template has put it.
        """
        given = self.given[:count]
        first = next((at for at, x in enumerate(given) if x["role"] not in SYSTEM_ROLES), count)
        lowest, highest, removed = 0, len(prompt), [0]
        for place in (at for at in range(first + 1, count) if given[at]["role"] == USER):
            try:
                shorter = self._render([*given[:first], *given[place:]], is_prompt=True)
            except TooMuchWork:
                raise
            except RenderingError:
                continue
            low = max(lowest, len(shorter) - _shared_length(prompt[::-1], shorter[::-1]))
            high = min(highest, _shared_length(prompt, shorter))
            if low <= high and len(prompt) - len(shorter) > removed[-1]:
                lowest, highest = low, high
                removed.append(len(prompt) - len(shorter))
        if len(removed) == 1:
            return []
        start = next((at for at in self._token_edges(prompt) if lowest <= at <= highest), highest)
        return [start + each for each in removed]

    def _token_edges(self, text: str) -> Iterator[int]:
        """Yields places at which a token begins, the surest first."""
        for found in self._template.specials.finder.finditer(text):
            yield from found.span()
        yield from (found.start() for found in _WORD_START.finditer(text))

    def _render(self, given: list[dict[str, Any]], is_prompt: bool = False) -> str:
        return self._template.sandbox.render(given, self._tools, is_prompt)

    def _answered(self, place: int) -> tuple[str, str, int]:
        """Returns the prompt for a message, the text with that message, and where its turn ends."""
        prompt = self._render(self.given[:place], is_prompt=True)
        opens_thought = prompt.rstrip().endswith(_THINK)
        text = self._render(self.given[: place + 1])
        if opens_thought and not text.startswith(prompt):
            text = self._with_thought(place, prompt[prompt.rindex(_THINK) :])
        elif not text.startswith(prompt) and (answer := self._after_mark(place)):
            text = prompt + answer
        if not text.startswith(prompt):
            at = max(_shared_length(prompt, text) - 20, 0)
            raise ValueError(
                f"message {place + 1} cannot be trained on as it is served: the template's prompt "
                f"for it has {prompt[at : at + 60]!r}, where the chat with it has "
                f"{text[at : at + 60]!r}. Look at `template_options`, or correct the template."
            )
        stop, endings = self._stop_in(text, len(prompt)), self._template.specials.endings
        has_stop_token = self._template.closing.rstrip().endswith(endings)
        if has_stop_token and not text.endswith(endings, len(prompt), stop):
            raise ValueError(
                f"the template ends message {place + 1} with {text[-40:]!r}, and not with a "
                "token at which a model would stop. Correct the template."
            )
        return prompt, text, stop

    def _stop_in(self, text: str, start: int) -> int:
        """An answer ends with its stop token. Some templates end a whole chat with one more."""
        stop, specials = max(len(text.rstrip()), start), self._template.specials
        if tail := self._template.after_stop_token:
            before = text.removesuffix(tail)
            stop = len(before) if before.endswith(specials.endings, start) else stop
        return stop

    def _after_mark(self, place: int) -> str | None:
        """Finds an answer that makes the template rewrite earlier text, by marking its question."""
        *before, last, answer = self.given[: place + 1]
        marked = [*before, last | {"content": f"{last.get('content') or ''}{MARK}"}]
        _, in_prompt, opening = self._render(marked, is_prompt=True).rpartition(MARK)
        _, in_text, rest = self._render([*marked, answer]).rpartition(MARK)
        is_found = in_prompt and in_text and rest.startswith(opening)
        return rest.removeprefix(opening) if is_found else None

    def _with_thought(self, place: int, opening: str) -> str:
        """Renders an answer with its reasoning, which the prompt opens but the template removes."""
        message, guarded = self._chat.messages[place], self._template.specials.guarded
        if found := _THOUGHT.fullmatch(message.content):
            thought, rest = found[1].removeprefix(opening.removeprefix(_THINK)), found[2]
        elif message.reasoning:
            thought, rest = message.reasoning.strip("\n") + "\n", f"\n\n{message.content}"
        else:
            raise ValueError(
                f"message {place + 1} has no reasoning, but the template's prompt for it ends with "
                f"{opening!r}, so it cannot be trained on as it is served. Give it "
                "reasoning_content, or use a template whose prompt opens no reasoning."
            )
        text = self._render([*self.given[:place], self.given[place] | {"content": MARK}])
        before, mark, after = text.rpartition(MARK)
        whole = f"{opening}{guarded(thought)}{_END_THINK}{guarded(rest)}"
        return before + whole + after if mark else text


def _goes_on(row: Row, text: str) -> bool:
    return text.startswith(row.text[: row.answers[-1].stop])


def _shared_length(one: str, other: str) -> int:
    """The characters with which both begin. Comparing stretches spares a slow loop over all."""
    at, step = 0, 256
    while at < len(one) and one[at : at + step] == other[at : at + step]:
        at += step
    rest = os.path.commonprefix([one[at : at + step], other[at : at + step]])
    return min(at + len(rest), len(one), len(other))
