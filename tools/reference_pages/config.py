"""The page of config keys. It starts at `Config`, and follows the type of each key."""

import inspect
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import griffe
import pydantic

from tfseq.config import Config
from tfseq.corpus.formats import FORMATS
from tfseq.corpus.formats.plugin import FormatPlugin
from tfseq.support import settings
from tfseq.support.plugins import Plugin
from tfseq.tokenizers import KINDS, TokenizerPlugin, TokenizerSettings
from tfseq.transforms.settings import TransformPlugin
from tools.reference_pages import markdown, source

_INTRODUCTION = """\
Every key that a config can have. [Config](../config.md) shows how to write and load one, and
[How tfseq works](../concepts.md) explains words such as row, pool and update.

A key whose default is blank may be left out. `NAME` stands for a name that you choose, and `N` for
a place in a list, from 0. A relative path starts from the folder of the config file."""
# These keys are annotated as `Any`, because a validator checks them.
_TYPE_OF_KEY = {"format": FormatPlugin, "records": list[dict], "template": str | dict[str, str]}
_NOUNS = {int: "integer", float: "number", str: "string", bool: "boolean", dict: "mapping"}
_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_REQUIRED = inspect.Parameter.empty


class Key(NamedTuple):
    name: str
    type: Any
    default: Any
    description: str


def blocks() -> Iterator[str]:
    places = _places()
    headings = {section: f"`{paths[0]}`" for section, paths in places.items()}
    headings[Config] = "Top level"
    yield from ("# Config keys", _INTRODUCTION, "## Top level", _table(_keys(Config), headings))

    def order(section: type) -> tuple[int, list[str]]:
        top, *rest = places[section][0].split(".")
        return list(Config.model_fields).index(top), rest

    for section in sorted(places, key=order):
        # A plug-in that can stand in a section's place is described under the same heading.
        if section is next(each for each in places if headings[each] == headings[section]):
            yield f"## {headings[section]}"
        if others := places[section][1:]:
            yield f"The same keys go under {' and '.join(f'`{path}`' for path in others)}."
        yield from _section(section, headings)


def _places() -> dict[type, list[str]]:
    """The dotted keys at which each section is found, the shortest first."""
    places: dict[type, list[str]] = {}
    waiting = [(Config, "")]
    for parent, prefix in waiting:
        for key in _keys(parent) if issubclass(parent, settings.Section) else ():
            for section, path in _sections_in(key.type, prefix + key.name):
                if section not in places:
                    waiting.append((section, f"{path}."))
                places.setdefault(section, []).append(path)
    return places


def _sections_in(annotation: Any, path: str) -> Iterator[tuple[type, str]]:
    origin = typing.get_origin(annotation)
    if origin is None and isinstance(annotation, type):
        if issubclass(annotation, settings.Section | Plugin):
            yield annotation, path
        return
    for inner in typing.get_args(annotation):
        yield from _sections_in(inner, path + {dict: ".NAME", tuple: ".N"}.get(origin, ""))


def _keys(section: type[settings.Section]) -> list[Key]:
    # A corpus has the keys of every format, without inheriting them.
    owners = [*section.__mro__, *(base for kind in FORMATS.values() for base in kind.options.mro())]
    keys = []
    for name, field in section.model_fields.items():
        annotation = Annotated[field.annotation, field]
        default = _REQUIRED if field.is_required() else field.default
        description = source.prose(source.attribute_docstring(owners, name))
        keys.append(Key(name, _TYPE_OF_KEY.get(name, annotation), default, description))
    return keys


def _section(section: type, headings: dict[type, str]) -> Iterator[str]:
    if section is TokenizerSettings:
        yield "`type` chooses the kind of tokenizer, and each kind has its own keys."
        yield _summary(TokenizerPlugin)
        for name, kind in KINDS.items():
            yield from (f"### `type: {name}`", _summary(kind))
            yield _table([key for key in _keys(kind) if key.name != "type"], headings)
    elif section is TransformPlugin:
        yield "`type` chooses the transform, and each has its own keys."
        yield _summary(section)
        for name in section.built_in:
            yield from _transform(name, headings)
    elif section is FormatPlugin:
        yield from (_formats(), _summary(section))
    else:
        yield _summary(section)
        yield "" if issubclass(section, Plugin) else _table(_keys(section), headings)


def _summary(section: type) -> str:
    return markdown.paragraphs(source.prose(source.definition_of(section).docstring))


def _transform(name: str, headings: dict[type, str]) -> Iterator[str]:
    target = TransformPlugin.built_in[name]
    described = source.attribute_docstring([TransformPlugin], "built_in")
    notes = {each.kind: each.contents for each in source.sections(described, "admonition")}
    docstring = griffe.Docstring(f"\n{notes[name]}")
    options = source.entries(docstring, "parameters")
    filled = 0 if inspect.isclass(target) else TransformPlugin.own_parameters
    keys = [
        Key(each.name, each.annotation, each.default, options.get(each.name, ""))
        for each in list(inspect.signature(target).parameters.values())[filled:]
    ]
    splits = " and ".join(f"`data.{mode}`" for mode in getattr(target, "modes", ["train"]))
    yield from (f"### `type: {name}`", markdown.paragraphs(source.prose(docstring)))
    yield from (f"It is only for {splits}.", _table(keys, headings))


def _formats() -> str:
    rows = [
        (
            f"`{name}`",
            ", ".join(f"`{suffix}`" for suffix in kind.suffixes),
            ", ".join(f"`{key}`" for key in (*kind.common_keys, *kind.options.model_fields)),
            markdown.line(source.module_docstring((kind.records or kind.table).__module__)),
        )
        for name, kind in FORMATS.items()
    ]
    return markdown.table(("Format", "Suffixes", "Further keys", "Description"), rows)


def _table(keys: list[Key], headings: dict[type, str]) -> str:
    def default(given: Any) -> str:
        if given is _REQUIRED:
            return "required"
        return "" if isinstance(given, settings.Section) else markdown.default(given)

    rows = [
        (f"`{name}`", _in_words(annotation, headings), default(given), markdown.line(description))
        for name, annotation, given, description in keys
    ]
    return markdown.table(("Key", "Type", "Default", "Description"), rows)


def _in_words(annotation: Any, headings: dict[type, str], ending: str = "") -> str:
    """A type as someone who writes YAML would say it. The ending "s" makes it plural."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _constrained(inner[0], inner[1:], headings, ending)
    if origin is Literal:
        return markdown.either(map(markdown.value, inner))
    if origin in (tuple, list):
        return f"list{ending} of {_in_words(inner[0], headings, 's')}"
    if origin is dict:
        return f"mapping{ending} from name to {_in_words(inner[1], headings)}"
    if origin is not None:
        choices = (_in_words(each, headings, ending) for each in inner if each is not type(None))
        return markdown.either(dict.fromkeys(choices))
    if annotation in headings:
        noun = annotation.kind if annotation in (FormatPlugin, TransformPlugin) else "section"
        return markdown.link(noun + ending, headings[annotation])
    return _NOUNS.get(annotation, "value") + ending


def _constrained(base: Any, marks: tuple, headings: dict[type, str], ending: str) -> str:
    rules = [
        rule
        for mark in marks
        for rule in (mark.metadata if isinstance(mark, pydantic.fields.FieldInfo) else [mark])
    ]
    validators = [getattr(rule, "func", None) for rule in rules]
    if settings._absolute in validators:
        return f"path{ending}"
    words = _in_words(base, headings, ending)
    if settings._as_list in validators:
        return f"{_in_words(typing.get_args(base)[0], headings, ending)} or {words}"
    limits = {name: getattr(rule, name) for name in _SIGNS for rule in rules if hasattr(rule, name)}
    if base is int and "gt" in limits:
        limits = {"ge": limits.pop("gt") + 1, **limits}
    return markdown.bounded(words, {_SIGNS[name]: at for name, at in limits.items()})
