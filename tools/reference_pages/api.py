"""The page of the names in `tfseq.__all__`."""

import fnmatch
import re
from collections.abc import Iterator

import griffe

import tfseq
from tools.reference_pages import markdown, source

_INTRODUCTION = """\
Everything that `import tfseq` offers. [How tfseq works](../concepts.md) explains words such as
pool, update and position. `ConfigLike` is what `load_config` returns or takes."""
# Members that only tfseq itself uses, though their names have no underscore.
_INTERNAL = """
    Columns.__init__ Columns.column_of Columns.holds Config.* InputFn.__init__ InputFn.scan
    InputFn.schedule NumpyBatches.__init__ Random.__init__ Task.__init__ Task.architecture
    Task.score_names Task.serving_function Task.training_sums Task.blamed Task.corpus_at Task.fault
    Task.inherits Tokenizer.sampler
""".split()  # noqa: SIM905
_WIDTH = 100


def blocks() -> Iterator[str]:
    targets = sorted((getattr(tfseq, name) for name in tfseq.__all__), key=_place)
    public = list(map(source.definition_of, targets))
    yield from ("# Python API", _INTRODUCTION)
    rows = (
        (markdown.link(f"`{each.name}`", f"tfseq.{each.name}"), source.prose(each.docstring))
        for each in public
    )
    summaries = ((link, markdown.line(text.partition("\n\n")[0])) for link, text in rows)
    yield markdown.table(("Name", "Summary"), summaries)
    for each in public:
        yield f"## `tfseq.{each.name}`"
        if each.is_class:
            yield from _class(each)
        else:
            yield from (_code(_signature(each)), *_described(each))


def _place(target: object) -> tuple[int, str]:
    """Functions come first, and errors last."""
    is_class = isinstance(target, type)
    return is_class + (is_class and issubclass(target, Exception)), target.__name__


def _class(public: griffe.Class) -> Iterator[str]:
    members = {
        name: each
        for name, each in public.members.items()
        if not any(fnmatch.fnmatchcase(f"{public.name}.{name}", x) for x in _INTERNAL)
    }
    lines = [f"class {public.name}({', '.join(map(str, public.bases))})".removesuffix("()")]
    if "__init__" in members:
        lines.append(_signature(members["__init__"], public.name).removesuffix(" -> None"))
    if "__call__" in members:
        lines.append(_signature(members["__call__"]))
    yield from (_code("\n".join(lines)), *_described(public))

    shown = [each for name, each in members.items() if each.docstring and name[0] != "_"]
    attributes = {each.name: source.prose(each.docstring) for each in shown if each.is_attribute}
    yield _bullets("Attributes", source.entries(public.docstring, "attributes") | attributes)
    for method in (each for each in shown if each.is_function):
        yield f"### `{public.name}.{method.name}`"
        yield from (_code(_signature(method)), *_described(method))


def _signature(function: griffe.Function, name: str = "") -> str:
    text = re.sub(r"\((self|cls)(, )?", "(", function.signature(name=name or None), count=1)
    if len(text) <= _WIDTH:
        return text
    # Only the commas between parameters are followed by a name and its colon, or by * or /.
    start, parameters, end = re.fullmatch(r"(\w+\()(.*)(\) -> .*)", text).groups()
    lines = re.split(r", (?=\w+:|\*|/)", parameters)
    return "\n".join([start, *(f"    {each}," for each in lines), end])


def _code(text: str) -> str:
    """Marked `py`, because a `python` block of the manual is an example that runs."""
    return f"```py\n{text}\n```"


def _described(definition: griffe.Object) -> Iterator[str]:
    docstring = definition.docstring
    yield markdown.paragraphs(source.prose(docstring))
    yield _bullets("Arguments", source.entries(docstring, "parameters"))
    for section in source.sections(docstring, "returns"):
        yield f"**Returns:** {markdown.line(' '.join(each.description for each in section))}"
    yield _bullets("Raises", source.entries(docstring, "raises"))


def _bullets(title: str, entries: dict[str, str]) -> str:
    lines = [f"- `{name}`: {markdown.line(text)}" for name, text in entries.items()]
    return "\n".join([f"**{title}:**\n", *lines]) if lines else ""
