"""Finds the file system of a path, through fsspec, and tries again when a remote one fails."""

import concurrent.futures
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import fsspec

from tfseq.errors import ConfigError
from tfseq.support.log import logger

_Result = TypeVar("_Result")
_Item = TypeVar("_Item")
Options = Mapping[str, Mapping[str, Any]]

REQUESTS_AT_ONCE = 32
# How long a request that keeps failing is tried again.
PATIENCE_SECONDS = 120.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError)
# botocore's, which share no base class with the others.
_LASTING_NAMES = re.compile(r"Credential|ParamValidation|TypeError|Repository|Revision")

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "huggingface"}
# Any other option may be a secret.
_HARMLESS = {"anon", "endpoint_url", "project", "region_name", "requester_pays", "client_kwargs"}
SECRET_IN_URL = (
    "holds a password or a signature, which would reach logs and the model's folder. Give it in "
    "the environment, or in storage_options."
)
_SECRET = re.compile(r"://[^/@]*:[^/]*@|^https?://.*\?.*=")


class StorageSettings(NamedTuple):
    """What a config says of its storage."""

    options: Options = {}
    # For the parts of remote stores that are kept at hand.
    disk_bytes: int = 2 * 10**9


_settings = StorageSettings()
# By a local file that a cluster's worker was sent, its copy on that worker.
stand_ins: dict[str, str] = {}


def use_settings(settings: StorageSettings) -> None:
    """Sets them for all paths that are opened from now on."""
    global _settings
    _settings = settings


def settings_in_use() -> StorageSettings:
    return _settings


def without_secrets(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of one scheme's options that may be stored and shown."""
    return {
        key: without_secrets(value) if isinstance(value, Mapping) else value
        for key, value in options.items()
        if key in _HARMLESS and not (isinstance(value, str) and holds_secret(value))
    }


def holds_secret(url: str) -> bool:
    """Whether a URL has a password or a signature in it."""
    return bool(_SECRET.search(url))


def is_local(path: str) -> bool:
    return "://" not in path.removeprefix("file://")


def is_in_bucket(text: str) -> bool:
    """Whether a text that need not be a path is the URL of an object in S3 or GCS."""
    return not is_local(text) and _EXTRAS.get(text.partition("://")[0]) in ("s3", "gcs")


def local_path(path: str) -> str:
    """What the operating system calls a local path."""
    path = path.removeprefix("file://")
    return stand_ins.get(path, path)


def located(path: str) -> tuple[Any, str]:
    """A path's file system, and its name there."""
    if is_local(path):
        return fsspec.filesystem("file"), os.path.abspath(local_path(path))
    scheme = path.partition("://")[0]
    if holds_secret(path):
        raise ConfigError(f"A path that begins with {scheme}:// {SECRET_IN_URL}")
    options = dict(_settings.options.get(scheme, {}))
    if _EXTRAS.get(scheme) == "s3":
        # botocore's default is 10 connections.
        given = options.get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 2 * REQUESTS_AT_ONCE, **given}
    if _EXTRAS.get(scheme) in ("s3", "gcs"):
        # Other hosts add files while this one runs.
        options["use_listings_cache"] = False
    try:
        return fsspec.core.url_to_fs(path, **options)
    except ImportError as error:
        extra = _EXTRAS.get(scheme)
        remedy = f'Install tfseq with its extra "{extra}".' if extra else f"{error}."
        raise ConfigError(f"{path} needs a client for {scheme}://. {remedy}") from None
    except (ValueError, TypeError, OSError) as error:
        raise ConfigError(
            f"Cannot open {path}: {_redacted(error)}. Check its scheme, and storage_options."
        ) from None


def request(path: str, call: Callable[[Any, str], _Result]) -> _Result:
    """Gives `call` a path's file system and its name there. Any failure is an OSError."""
    system, name = located(path)
    if is_local(path):
        return call(system, name)
    return retried(path, lambda: call(system, name))


def retried(path: str, call: Callable[[], _Result], is_brief: bool = False) -> _Result:
    """Repeats a request, with growing pauses, until it succeeds or patience runs out.

    If it `is_brief`, even a client that would wait for ever is given up on.
    """
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE
    while True:
        try:
            return _within(PATIENCE_SECONDS / 2, call) if is_brief else call()
        except _LASTING as error:
            kind = type(error) if isinstance(error, OSError) else OSError
            raise kind(_redacted(error)) from None
        except Exception as error:
            cause = f"{type(error).__name__}: {_redacted(error)}"
            if _LASTING_NAMES.search(type(error).__name__):
                raise OSError(cause) from None
        if time.monotonic() + pause > deadline:
            raise OSError(f"it kept failing for {PATIENCE_SECONDS:g} s, at last with {cause}")
        if pause > 4 * _FIRST_PAUSE or time.monotonic() > deadline - 0.9 * PATIENCE_SECONDS:
            logger.warning(f"Trying {path} again, after {cause}")
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE)


def side_by_side(
    path: str, call: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[_Result]:
    """As `map`, for calls that wait for the storage of this path. Few results are held."""
    items = list(items)
    if is_local(path) or len(items) < 2:
        yield from map(call, items)
        return
    with concurrent.futures.ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for first in range(0, len(items), REQUESTS_AT_ONCE):
            yield from pool.map(call, items[first : first + REQUESTS_AT_ONCE])


def _within(seconds: float, call: Callable[[], _Result]) -> _Result:
    outcome: concurrent.futures.Future[_Result] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not concurrent.futures.wait([outcome], seconds).done:
        raise TimeoutError(f"no answer within {seconds:g} s")
    return outcome.result()


def _redacted(error: Exception) -> str:
    """A client may quote its options, or a URL that it has signed."""
    text = re.sub(r"(?<=://)[^/@\s]*:[^/\s]*@|\?\S*=\S*", "", str(error)).strip().rstrip(".")
    for options in _settings.options.values():
        for secret in _texts_in(options) - _texts_in(without_secrets(options)) - {""}:
            text = text.replace(secret, "***")
    return text


def _texts_in(value: Any) -> set[str]:
    if isinstance(value, Mapping):
        return {text for each in value.values() for text in _texts_in(each)}
    return {value} if isinstance(value, str) else set()
