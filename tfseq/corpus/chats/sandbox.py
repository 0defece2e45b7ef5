"""Runs a Jinja template as `transformers` does, but with a fixed date and with bounded work."""

import datetime
import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.runtime
import jinja2.sandbox
from jinja2 import nodes

# Rows must not depend on the day on which a corpus is read.
TODAY = datetime.datetime(2025, 1, 1)
# For all renderings of one chat together. A step is a turn of a loop, or a call.
MOST_STEPS, MOST_CHARACTERS = 2_000_000, 2**28
# For any one text or list.
MOST_LENGTH = 2**24
_MOST_BITS = 2**16
_OF_LOOPS = frozenset({"first", "last", "index", "index0"})
_DICT_ATTRIBUTES = frozenset(dir(dict))


class RenderingError(ValueError):
    """The template cannot render a chat."""


class TooMuchWork(RenderingError):
    """The template has passed one of the limits."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"the template {what}, which is over the limit. Shorten the chat, or look for an "
            "endless loop in the template."
        )


class _GenerationMarks(jinja2.ext.Extension):
    """Accepts the `generation` blocks that other trainers need, and prints what they hold."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """Compiles one template. It counts its work, so it serves one thread."""

    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        """Raises `jinja2.TemplateSyntaxError` for a bad template."""
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[jinja2.ext.loopcontrols, _GenerationMarks],
            finalize=self._printed,
        )
        self.begin_chat()
        del self.globals["lipsum"], self.filters["random"]
        self.globals |= {"raise_exception": _raise, "strftime_now": TODAY.strftime}
        self.filters |= {name: _with_bounds(self.filters[name]) for name in ("center", "indent")}
        self.filters |= {"tojson": _with_bounds(_to_json), "bounded": _bounded}
        # Asking for the context keeps Jinja from running a filter once, when it compiles.
        self.filters["counted"] = jinja2.pass_context(lambda _, items: self._counted(items))
        tree = self.parse(source)
        # The texts that the template prints, or compares a message with.
        self.literals = {x.value for x in tree.find_all(nodes.Const) if isinstance(x.value, str)}
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = _filtered(loop.iter, "counted")
        for assignment in list(tree.find_all(nodes.Assign)):
            if not isinstance(assignment.node, nodes.Const):
                assignment.node = _filtered(assignment.node, "bounded")
        tree.set_environment(self)
        self._template = self.from_string(tree)
        # A context lists the names of these, which is slow for Jinja's chain of mappings.
        self._template.globals = {}
        self._variables = {**self.globals, "documents": None, **variables}

    def begin_chat(self) -> None:
        """Starts to count the work anew."""
        self._steps = self._characters = 0

    def render(self, messages: list[Any], tools: list[Any], is_prompt: bool) -> str:
        own = {"messages": messages, "tools": tools or None, "add_generation_prompt": is_prompt}
        try:
            # `Template.render` would merge the globals anew, which takes as long as a short chat.
            context = self._template.new_context(self._variables | own, shared=True)
            return self.concat(self._template.root_render_func(context))
        except RenderingError:
            raise
        except (RecursionError, MemoryError, OverflowError) as error:
            raise TooMuchWork(f"goes too far ({error or 'out of memory'})") from None
        # A template can raise whatever Python's operators and methods do.
        except Exception as error:
            raise RenderingError(
                f"the template fails on this chat ({type(error).__name__}: {error}). Correct the "
                "chat, or the template."
            ) from None

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Spares `message.role` a failed search for an attribute.
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        # The sandbox's checks of `loop.first` would take a fifth of all the time.
        if type(obj) is jinja2.runtime.LoopContext and attribute in _OF_LOOPS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        self._count_steps(1)
        _check_arguments(arguments, keywords)
        return super().call(context, function, *arguments, **keywords)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, Sized) and isinstance(other, int):
                _check_length(len(one) * other)
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else (left * right).bit_length()
            if bits > _MOST_BITS:
                raise TooMuchWork(f"makes a number of more than {_MOST_BITS:,} bits")
        return super().call_binop(context, operator, left, right)

    def concat(self, pieces: Iterable[str]) -> str:
        listed = list(pieces)
        _check_length(sum(map(len, listed)))
        return "".join(listed)

    def _printed(self, value: Any) -> str:
        value = str(value)
        self._characters += len(value)
        if self._characters > MOST_CHARACTERS:
            raise TooMuchWork(f"prints more than {MOST_CHARACTERS:,} characters for one chat")
        return value

    def _counted(self, items: Iterable[Any]) -> Iterable[Any]:
        sized = items if isinstance(items, Sized) else list(items)
        self._count_steps(len(sized))
        return sized

    def _count_steps(self, count: int) -> None:
        self._steps += count
        if self._steps > MOST_STEPS:
            raise TooMuchWork(f"takes more than {MOST_STEPS:,} steps for one chat")


def _filtered(value: Any, name: str) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


def _check_length(length: int) -> None:
    if length > MOST_LENGTH:
        raise TooMuchWork(f"makes a text or a list that is longer than {MOST_LENGTH:,}")


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        _check_length(len(value))
    return value


def _check_arguments(arguments: Iterable[Any], keywords: Mapping[str, Any]) -> None:
    """A number may be a width to pad to, and a text may be doubled by each call of a macro."""
    for each in (*arguments, *keywords.values()):
        _check_length(each) if type(each) is int else _bounded(each)


def _with_bounds(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def bounded(value: Any, *arguments: Any, **keywords: Any) -> Any:
        _check_arguments(arguments, keywords)
        return function(value, *arguments, **keywords)

    return bounded


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own filter would escape the characters of HTML, and sort the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _raise(message: str) -> None:
    raise RenderingError(f"the template refuses this chat: {str(message).rstrip('.')}.")
