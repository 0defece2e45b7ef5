"""The flags that several commands share."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import yaml
from absl import flags as absl_flags

from tfseq.errors import ConfigError
from tfseq.support.limits import limited_yaml


def define_config(flags: absl_flags.FlagValues, required: bool = True) -> None:
    absl_flags.DEFINE_string(
        "config", None, "The config's YAML file.", flag_values=flags, required=required
    )


def define_model_dir(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string(
        "model_dir", None, "The folder for the checkpoints.", flag_values=flags, required=True
    )


def define_set(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_multi_string(
        "set",
        [],
        "KEY=VALUE: replaces a value of the config, as in batching.max_tokens=8192. Repeat it "
        "for others.",
        flag_values=flags,
    )


def overrides(flags: absl_flags.FlagValues) -> dict[str, Any]:
    """What --set says. Each value is YAML, as in the file."""
    found: dict[str, Any] = {}
    for given in flags.set:
        key, equals, text = given.partition("=")
        may_be_secret = "storage_options" in key or "://" in given
        if not equals:
            found_there = "has no =" if may_be_secret else f"is {given!r}"
            raise ConfigError(f"--set {found_there}. Write it as KEY=VALUE.")
        try:
            value = limited_yaml(text, f"--set {key[:80]}", key.split("."))[0]
        except yaml.YAMLError:
            shown = "the value" if may_be_secret else repr(text[:80])
            raise ConfigError(
                f"--set {key}: {shown} is not valid YAML. Close each bracket, and put a "
                "value with special characters in single quotes."
            ) from None
        # The last of several wins, also over what was set inside it in between.
        found.pop(key.strip(), None)
        found[key.strip()] = value
    return found


@contextlib.contextmanager
def importing_from_here() -> Iterator[None]:
    """Lets a config name a module in the current folder. It comes last, so it hides no package."""
    here = os.getcwd()
    sys.path.append(here)
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
