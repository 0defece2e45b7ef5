"""Finds the text for each role that a Jinja template comes to, for chats that reach no store."""

import itertools
from collections.abc import Iterator, Sequence

from tfseq.corpus.chats.messages import ASSISTANT, SYSTEM, USER, Message
from tfseq.corpus.chats.sandbox import RenderingError
from tfseq.corpus.chats.template import MARK, ChatTemplate
from tfseq.rows.features import Feature
from tfseq.rows.templates.jinja import template_settings
from tfseq.rows.templates.syntax import CONTENT, Pattern, Slot, Template, filled, prompt_of
from tfseq.tokenizers import Tokenizer

_PADDED = f" {MARK}\n"
_CONTENTS = ("a", " a\nb \n", "", "<think>\na\n</think>\n\nb", "\"é\" & <'a'>\\")
_MOST_TURNS = 4


def template_by_role(name: str, feature: Feature, tokenizer: Tokenizer) -> Template | None:
    """Returns a template that the graph can fill in, or None if none gives the same texts.

    It is read off three small chats, and then tried on every order of up to four roles, and on
    each text with which the Jinja template might compare a message.
    """
    jinja = ChatTemplate(template_settings(name, feature, tokenizer))
    try:
        template = _read_off(jinja)
    except (RenderingError, _Unlike):
        return None
    if not all(_agree(jinja, template, each) for each in _trials(jinja, list(template.patterns))):
        return None
    own = feature.parsed_template
    system = own.system if own and own.system is not None else template.system
    if system is not None and SYSTEM not in template.patterns:
        return None
    return Template(template.patterns, template.opening, system)


class _Unlike(Exception):
    """A chat's text is not that of its turns, one after another."""


def _read_off(jinja: ChatTemplate) -> Template:
    question, answer = Message(USER, "a"), Message(ASSISTANT, "b")

    def added(before: list[Message], role: str) -> Pattern:
        return _pattern(_after(jinja.text(before), jinja.text([*before, Message(role, _PADDED)])))

    patterns = {USER: added([question, answer], USER), ASSISTANT: added([question], ASSISTANT)}
    turn = _text(patterns[USER], question.content)
    opening = jinja.text([question]).removesuffix(turn)
    try:
        head = jinja.text([Message(SYSTEM, _PADDED), question]).removesuffix(turn)
    except RenderingError:
        return Template(patterns, opening)
    start, slot, end = _pattern(head)
    if str(start).startswith(opening):
        return Template({SYSTEM: (_after(opening, str(start)), slot, end), **patterns}, opening)
    # The template has a system message of its own, for chats without one.
    default = _after(str(start), opening).removesuffix(str(end))
    return Template({SYSTEM: (start, slot, end), **patterns}, system=(default,))


def _after(start: str, text: str) -> str:
    if not text.startswith(start):
        raise _Unlike
    return text.removeprefix(start)


def _pattern(turn: str) -> Pattern:
    before, mark, after = turn.partition(_PADDED if _PADDED in turn else MARK)
    if not mark:
        raise _Unlike
    return before, Slot(CONTENT, trim=mark == MARK), after


def _text(pattern: Pattern, content: str) -> str:
    return "".join(map(str, filled(pattern, {CONTENT: content})))


def _trials(jinja: ChatTemplate, roles: Sequence[str]) -> Iterator[list[Message]]:
    for count in range(1, _MOST_TURNS + 1):
        for order in itertools.product(roles, repeat=count):
            yield [Message(role, f"a{at}") for at, role in enumerate(order)]
    usual = [each for each in (SYSTEM, USER, ASSISTANT, USER) if each in roles]
    for content in (*_CONTENTS, *sorted(jinja.sandbox.literals)):
        if not jinja.specials.finder.search(content):
            yield [Message(role, content) for role in usual]


def _agree(jinja: ChatTemplate, template: Template, messages: list[Message]) -> bool:
    """A chat that the Jinja template refuses has no text that could differ."""
    try:
        expected = jinja.text(messages), jinja.text(messages, is_prompt=True)
    except RenderingError:
        return True
    turns = [each[:2] for each in messages]
    if template.system and messages[0].role != SYSTEM:
        turns.insert(0, (SYSTEM, str(template.system[0])))
    text = template.opening + "".join(_text(template.patterns[role], said) for role, said in turns)
    start = _text(prompt_of(template.patterns[ASSISTANT], [CONTENT]), "")
    return expected == (text, text + start)
