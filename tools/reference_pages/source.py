"""Looks definitions and their docstrings up with griffe, which reads them as they are written."""

import pathlib

import griffe

PACKAGE = griffe.load(
    "tfseq", search_paths=[pathlib.Path(__file__).parents[2]], docstring_parser="google"
)


def definition_of(target):
    return PACKAGE.modules_collection[f"{target.__module__}.{target.__name__}"]


def module_docstring(module: str) -> str:
    return PACKAGE.modules_collection[module].docstring.value


def sections(docstring: griffe.Docstring | None, kind: str) -> list:
    """The content of a docstring's sections of one kind, such as "text" or "parameters"."""
    found = docstring.parse("google", warnings=False) if docstring else []
    return [each.value for each in found if each.kind.value == kind]


def prose(docstring: griffe.Docstring | None) -> str:
    return "\n\n".join(sections(docstring, "text"))


def entries(docstring: griffe.Docstring | None, kind: str) -> dict[str, str]:
    """The `name: text` entries of a section."""
    found = (entry for section in sections(docstring, kind) for entry in section)
    return {str(getattr(each, "name", each.annotation)): each.description for each in found}


def attribute_docstring(classes: list[type], name: str) -> griffe.Docstring | None:
    """That of the first of these classes that describes the attribute."""
    own = (each for each in classes if each.__module__.startswith("tfseq."))
    modules = ((PACKAGE.modules_collection[each.__module__], each.__name__) for each in own)
    members = (
        module[owner].members.get(name) for module, owner in modules if owner in module.classes
    )
    return next((each.docstring for each in members if each and each.docstring), None)
