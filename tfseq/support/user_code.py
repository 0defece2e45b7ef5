"""Describes the code behind a user's plug-in, so that a cache can tell when it has changed."""

import ast
import contextlib
import hashlib
import importlib.util
import inspect
import os
import pathlib
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

from tfseq.support.files import content_digest
from tfseq.support.hashing import digest

_OWN_PACKAGE = __name__.partition(".")[0]
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_DEEPEST = 8

# By a module's name: its spec, which a reload replaces, and the hash of what it first held.
_loaded: dict[str, tuple[object, str]] = {}


def code_digest(name: str) -> str:
    """A hash of a module and of the user's modules that it imports, however indirectly.

    It covers each one's text, the files that the text names, and the code and values that this
    process has loaded, which are older than the text if the file was edited since.

    Raises:
      OSError: If a module has no text, as in a notebook.
    """
    described = {
        module.__name__: [
            hashlib.sha256(text).hexdigest(),
            sorted(map(content_digest, named)),
            _digest_as_loaded(module),
        ]
        for module, text, named in _modules([name])
    }
    return digest(sorted(described.items()))


def sources(name: str) -> dict[str, bytes]:
    """What another host needs to import a module that is not installed, by path below its root.

    That is its text, that of the user's modules that it imports, and the files that they name.
    """
    found: dict[str, bytes] = {}
    if name == "__main__" or _is_installed(importlib.util.find_spec(name.partition(".")[0])):
        return found
    for module, text, named in _modules([name], with_packages=True):
        path = pathlib.Path(module.__file__ or "").absolute()
        root = path.parents[module.__name__.count(".") + (path.stem == "__init__")]
        found[str(path.relative_to(root))] = text
        for each in map(pathlib.Path, named):
            if each.is_relative_to(root):
                found[str(each.relative_to(root))] = each.read_bytes()
    return found


def _modules(
    waiting: list[str], with_packages: bool = False
) -> Iterator[tuple[types.ModuleType, bytes, set[str]]]:
    """Each with its text, and the files that it names."""
    seen = set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        module = sys.modules.get(name) or importlib.import_module(name)
        if not (path := getattr(module, "__file__", None)):
            raise OSError(f"{name} has no file")
        with open(path, "rb") as file:
            tree = ast.parse(text := file.read())
        yield module, text, _named_files(tree, os.path.dirname(path))
        used = [*_imports(tree, module), *([name.rpartition(".")[0]] if with_packages else [])]
        waiting += [each for each in used if each and _is_users(each, name)]


def _imports(tree: ast.AST, module: types.ModuleType) -> Iterator[str]:
    """Also those inside functions. `from a import b` gives both `a` and `a.b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                written = "." * node.level + (node.module or "")
                origin = importlib.util.resolve_name(written, module.__package__)
                yield from (origin, *(f"{origin}.{each.name}" for each in node.names))


def _is_users(name: str, importer: str) -> bool:
    """Whether it is Python text of the importer's own package, or from outside the libraries."""
    package = name.partition(".")[0]
    if package == _OWN_PACKAGE or package in sys.stdlib_module_names:
        return False
    is_own = package == importer.partition(".")[0]
    try:
        # Finding a module imports its package, so a library is ruled out first.
        if not is_own and _is_installed(importlib.util.find_spec(package)):
            return False
        spec = importlib.util.find_spec(name)
    except (ImportError, AttributeError, ValueError):
        return False
    return bool(spec and spec.origin and spec.origin.endswith(".py"))


def _is_installed(spec: Any) -> bool:
    if spec is None:
        return True
    place = spec.origin or next(iter(spec.submodule_search_locations), "")
    in_folder = any(each in place.split(os.sep) for each in _LIBRARY_FOLDERS)
    return in_folder or place.startswith(sysconfig.get_path("stdlib"))


def _named_files(tree: ast.AST, folder: str) -> set[str]:
    """The files that a string in the code names, beside the module or from the working folder."""
    texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    paths = (
        os.path.join(start, each)
        for each in texts
        if isinstance(each, str)
        for start in (folder, os.curdir)
    )
    return {os.path.abspath(each) for each in paths if os.path.isfile(each)}


def _digest_as_loaded(module: types.ModuleType) -> str:
    """Worked out once, since a module's counters and caches change while it runs."""
    name = module.__name__
    if name not in _loaded or _loaded[name][0] is not module.__spec__:
        held = {key: each for key, each in vars(module).items() if not key.startswith("__")}
        _loaded[name] = module.__spec__, digest(_described(held, name, _DEEPEST))
    return _loaded[name][1]


def _described(value: Any, module: str, depth: int) -> Any:
    """Plain values and the module's own code. Anything else counts only by its type."""

    def inner(values: Any) -> list[Any]:
        return [_described(each, module, depth - 1) for each in values] if depth else []

    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if isinstance(value, re.Pattern):
        return inner([value.pattern, value.flags])
    if isinstance(value, set | frozenset):
        return sorted(map(str, inner(value)))
    if isinstance(value, list | tuple):
        return inner(value)
    if isinstance(value, dict):
        return sorted(map(str, inner(value.items())))
    if isinstance(value, types.CodeType):
        constants = [_described(each, module, _DEEPEST) for each in value.co_consts]
        return [value.co_code.hex(), value.co_names, constants]
    if inspect.isfunction(value) and value.__module__ == module:
        wrapped = getattr(value, "__wrapped__", None)
        return inner([value.__code__, value.__defaults__, value.__kwdefaults__, wrapped])
    if inspect.isclass(value) and value.__module__ == module:
        return inner(getattr(each, "__func__", each) for each in vars(value).values())
    return type(value).__name__
