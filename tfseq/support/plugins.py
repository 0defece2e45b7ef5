"""A user's own code, which a config names as `module:Name` or holds as an object."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import itertools
import json
import os
import pathlib
import re
import sys
import traceback
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import pydantic
import tensorflow as tf
from pydantic_core import core_schema

from tfseq.errors import Error, PluginError, suggest
from tfseq.support import graphs
from tfseq.support.files import content_digest, is_there, stamp
from tfseq.support.hashing import digest
from tfseq.support.plugin_options import checked_options
from tfseq.support.settings import BadSetting, absolute_path
from tfseq.support.storage import is_in_bucket, is_local
from tfseq.support.user_code import code_digest

_NAME = re.compile(r"\w+(\.\w+)*:[\w.<>]+")
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_UNKNOWN_CODE = "unknown "


class Plugin:
    """A function or a class with its options: `{type: "module:Name", option: value}`.

    A class gets the options when it is made, and a function at each call. A config from a
    model's folder imports a plug-in only on use, since serving needs none of training's.
    """

    # What messages call it.
    kind: ClassVar[str]
    # The parameters of a function that tfseq fills, and the keys that are not options.
    own_parameters: ClassVar[int] = 0
    own_keys: ClassVar[tuple[str, ...]] = ()
    built_in: ClassVar[Mapping[str, Any]] = {}
    # Whether a folder among its options is hashed. Another kind's may hold a whole corpus.
    reads_whole_folders: ClassVar[bool] = False
    _sent_key = ""

    def __init__(self, given: Any, folder: str = "", model_dir: str | None = None) -> None:
        self._given = dict(given) if isinstance(given, Mapping) else {"type": given}
        self._folder, self._model_dir = folder, model_dir
        if (named := self._given.pop("type", None)) is None:
            raise ValueError('type is missing. Add it, such as `type: "my_module:Name"`.')
        self._named, self.name = named, named if isinstance(named, str) else _name_of(named)
        if not (self.is_built_in or _NAME.fullmatch(self.name)):
            advice = f"{suggest(self.name, self.built_in)} " if self.built_in else ""
            raise BadSetting(
                ["type"],
                f'there is no {self.kind} {named!r}. {advice}Name your own as "module:Name".',
            )

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(cls.dump, info_arg=True)
        return core_schema.with_info_plain_validator_function(cls.parse, serialization=serializer)

    @classmethod
    def parse(cls, given: Any, info: pydantic.ValidationInfo) -> Self:
        context = info.context or {}
        if isinstance(given, cls):
            return given
        plugin = cls(given, context.get("folder", ""), context.get("model_dir"))
        if plugin._model_dir is None:
            try:
                plugin._options = plugin._checked_options()
            except PluginError as error:
                raise BadSetting(["type"], str(error)) from error
        return plugin

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Plugin)
            and self.target is other.target
            and self.settings() == other.settings()
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def is_built_in(self) -> bool:
        return self.name in self.built_in

    @property
    def short_name(self) -> str:
        return re.split("[:.]", self.name)[-1]

    @functools.cached_property
    def target(self) -> Any:
        if not isinstance(self._named, str):
            return self._named
        if self.is_built_in:
            return self.built_in[self.name]
        module, _, attribute = self.name.partition(":")
        with self.blamed("cannot be imported", "Install it, or put its folder on PYTHONPATH."):
            if self._model_dir is not None:
                self._refuse_model_code(module, self._model_dir)
            return functools.reduce(getattr, attribute.split("."), importlib.import_module(module))

    def make(self) -> Any:
        """An instance of the class, the function with its options bound, or the object itself."""
        with self.blamed():
            if inspect.isclass(self.target):
                return self.target(**self._options)
            return functools.partial(self.target, **self._options) if self._options else self.target

    def settings(self) -> dict[str, Any]:
        """As a file would hold it."""
        files = self.files()
        return json.loads(
            json.dumps({"type": self.name, **self._given, **files}, default=os.fspath)
        )

    def dump(self, info: pydantic.SerializationInfo) -> dict[str, Any]:
        """Outside JSON, an object stays itself, since it may have no name to be imported by."""
        return self.settings() | ({} if info.mode_is_json() else {"type": self._named})

    def files(self) -> dict[str, str]:
        """The options that the plug-in declares as `pathlib.Path`. For a URL it gets a copy."""
        found = {}
        for key, local in self._local_files.items():
            named = absolute_path(given := os.fspath(self._given[key]), self._folder)
            # A relative path starts from the folder that was current when the config was read.
            found[key] = str(local) if is_local(named) and not os.path.isabs(given) else named
        return found

    @property
    def _local_files(self) -> dict[str, pathlib.Path]:
        return {key: each for key, each in self._options.items() if isinstance(each, pathlib.Path)}

    @functools.cached_property
    def fingerprint(self) -> str:
        """For a position's check: an edited comment must not stop a resume, nor a moved file."""
        with self.blamed():
            files = {key: content_digest(str(path)) for key, path in self._local_files.items()}
        return digest([self.settings() | files, str(getattr(self.target, "version", ""))])

    @property
    def cache_key(self) -> str:
        """For caches, which no edit may outlive. Code whose text is unknown is never cached."""
        if self._sent_key:
            return self._sent_key
        with self.blamed():
            named = [] if self.is_built_in else list(self._named_in(self._options))
        return self._code_key + digest(named)

    def state_for_worker(self) -> dict[str, Any]:
        """With the keys that it has here, since a worker has its code and files in other places."""
        keys = {"fingerprint": self.fingerprint, "_sent_key": self.cache_key}
        state = {**vars(self), **keys, "_given": self._given | self.files()}
        return {name: value for name, value in state.items() if name != "_options"}

    def _named_in(self, option: Any) -> Iterator[Any]:
        """The content of each file that an option names, at any depth, and each folder."""
        if isinstance(option, Mapping | list | tuple):
            for each in option.values() if isinstance(option, Mapping) else option:
                yield from self._named_in(each)
        elif isinstance(option, pathlib.Path) and option.is_dir():
            inside = sorted(option.iterdir()) if self.reads_whole_folders else []
            yield [str(option), {each.name: content_digest(str(each)) for each in inside}]
        elif isinstance(option, str) and is_in_bucket(option) and is_there(option):
            yield stamp(option)
        elif isinstance(option, str | pathlib.Path):
            yield content_digest(str(option))

    @property
    def _code_key(self) -> str:
        target = self.target
        if self.is_built_in:
            return digest([self.fingerprint, inspect.getsource(sys.modules[target.__module__])])
        if (inspect.isclass(target) or inspect.isfunction(target)) and "<" not in _name_of(target):
            with contextlib.suppress(ImportError, OSError, SyntaxError, ValueError):
                return digest([self.fingerprint, code_digest(target.__module__)])
        return self._key_of_unknown_code

    @functools.cached_property
    def _key_of_unknown_code(self) -> str:
        return key_of_unknown_code()

    def fault(self, message: str) -> PluginError:
        return PluginError(f"The {self.kind} {self.name} {message}")

    @contextlib.contextmanager
    def blamed(self, verb: str = "failed", remedy: str = "") -> Iterator[None]:
        """Reports what goes wrong inside under the plug-in's name."""
        try:
            yield
        except Error:
            raise
        except Exception as error:
            # A check in the graph has worded its own message.
            worded = re.search(rf"The {self.kind} {re.escape(self.name)} (.*\.)", str(error))
            cause = f"{verb}{_place(error)}: {type(error).__name__}: {error}. {remedy}"
            raise self.fault(worded[1] if worded else cause.rstrip()) from error

    def require(self, condition: tf.Tensor, message: str, *values: tf.Tensor) -> Any:
        """`fault` for the graph. Each `{}` in the message stands for one of the values."""
        return graphs.require(condition, str(self.fault(message)), *values)

    def bounded(self, values: Any, lowest: float, highest: float, what: str) -> Any:
        """The values, after a check in the graph. `what` words one of them as `{}`."""
        message = (
            f"gives {what}, outside the range {lowest:.10g} to {highest:.10g}. Keep within it."
        )
        return graphs.bounded(values, lowest, highest, str(self.fault(message)))

    @functools.cached_property
    def _options(self) -> dict[str, Any]:
        try:
            return self._checked_options()
        except BadSetting as error:
            raise PluginError(str(error)) from None

    def _checked_options(self) -> dict[str, Any]:
        given = {key: self._given[key] for key in self._given if key not in self.own_keys}
        filled = 0 if inspect.isclass(self.target) else self.own_parameters
        return checked_options(
            f"the {self.kind} {self.name}", self.target, filled, given, self._folder
        )

    def _refuse_model_code(self, module: str, model_dir: str) -> None:
        """Whoever opens a model that they were sent must not run code that came with it."""
        for package in itertools.accumulate(module.split("."), "{}.{}".format):
            spec = None if package in sys.modules else importlib.util.find_spec(package)
            origin = spec.origin if spec and spec.has_location else None
            if origin and pathlib.Path(origin).resolve().is_relative_to(
                os.path.realpath(model_dir)
            ):
                raise self.fault(
                    f"is in {origin}, but code is never imported from a model's folder. If you "
                    "trust it, move it out of there."
                )


def key_of_unknown_code() -> str:
    """A cache key that nothing else has."""
    return _UNKNOWN_CODE + uuid.uuid4().hex


def is_of_unknown_code(cache_key: str) -> bool:
    """Whether no other process will ever have this `Plugin.cache_key`."""
    return cache_key.startswith(_UNKNOWN_CODE)


def _name_of(target: Any) -> str:
    target = target.func if isinstance(target, functools.partial) else target
    named = target if hasattr(target, "__qualname__") else type(target)
    return (
        str(target)
        if named.__module__ == "builtins"
        else f"{named.__module__}:{named.__qualname__}"
    )


def _place(error: Exception) -> str:
    """The first line of the traceback that is neither tfseq's, TensorFlow's nor Python's own."""
    known = (_OWN_FOLDER, os.path.dirname(tf.__file__), "<frozen")
    for frame in traceback.extract_tb(error.__traceback__):
        is_python = frame.filename in (contextlib.__file__, importlib.__file__)
        if not (is_python or frame.filename.startswith(known)):
            return f" at {frame.filename}:{frame.lineno}"
    return ""
