"""A transform as a config names it, and the table of the built-in ones."""

import functools
from typing import Any, Self

import pydantic

from tfseq.support.plugins import Plugin
from tfseq.support.settings import BadSetting
from tfseq.transforms.min_words import min_words

STAGES = ("text", "ids")


class TransformPlugin(Plugin):
    kind = "transform"
    own_parameters = 2
    own_keys = ("stage",)
    built_in = {"min_words": min_words}

    @classmethod
    def parse(cls, given: Any, info: pydantic.ValidationInfo) -> Self:
        plugin = super().parse(given, info)
        if "stage" in plugin._given and plugin.is_built_in:
            raise BadSetting(["stage"], f"{plugin.name} has its own stage. Remove the key.")
        if (stage := plugin._given.get("stage", "text")) not in STAGES:
            raise BadSetting(["stage"], f"stage is {stage!r}. Make it text or ids.")
        return plugin

    @functools.cached_property
    def stage(self) -> str:
        """As the config says, or else as the function or the class declares."""
        return self._given.get("stage") or getattr(self.target, "stage", "text")
