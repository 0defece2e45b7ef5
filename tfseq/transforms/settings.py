"""A transform as a config names it, and the table of the built-in ones."""

import functools
from collections.abc import Collection
from typing import Any, Self

import pydantic

from tfseq.errors import suggest
from tfseq.support.plugins import Plugin
from tfseq.support.settings import BadSetting
from tfseq.transforms.case_noise import CaseNoise
from tfseq.transforms.copies import copies
from tfseq.transforms.duplicates import Duplicates
from tfseq.transforms.in_eval import InEval
from tfseq.transforms.length_ratio import LengthRatio
from tfseq.transforms.mask_tokens import MaskTokens
from tfseq.transforms.min_words import min_words
from tfseq.transforms.word_noise import WordNoise

STAGES = ("text", "ids")


class TransformPlugin(Plugin):
    kind = "transform"
    own_parameters = 2
    own_keys = ("stage",)
    built_in = {
        "case_noise": CaseNoise,
        "copies": copies,
        "duplicates": Duplicates,
        "in_eval": InEval,
        "length_ratio": LengthRatio,
        "mask_tokens": MaskTokens,
        "min_words": min_words,
        "word_noise": WordNoise,
    }

    @classmethod
    def parse(cls, given: Any, info: pydantic.ValidationInfo) -> Self:
        plugin = super().parse(given, info)
        if "stage" in plugin._given and plugin.is_built_in:
            raise BadSetting(["stage"], f"{plugin.name} has its own stage. Remove the key.")
        if (stage := plugin._given.get("stage", "text")) not in STAGES:
            raise BadSetting(["stage"], f"stage is {stage!r}. Make it text or ids.")
        return plugin

    def check_built_in(self, mode: str, columns: Collection[str]) -> None:
        """Its rules for a config. A built-in is for training, unless it declares its `modes`."""
        if mode not in (modes := getattr(self.target, "modes", ("train",))):
            raise BadSetting(
                ["type"],
                f"{self.name} is only for data.{' and data.'.join(modes)}. Remove it from "
                f"data.{mode}.",
            )
        for key in ("feature", "features", "together"):
            named = self._options.get(key) or []
            for name in [named] if isinstance(named, str) else named:
                if name not in columns:
                    raise BadSetting(
                        [key],
                        f"{self.name} names {name!r}, which these examples lack. "
                        f"{suggest(name, columns)}",
                    )
        if hasattr(self.target, "check_options"):
            self.target.check_options(self._options)

    @functools.cached_property
    def stage(self) -> str:
        """As the config says, or else as the function or the class declares."""
        return self._given.get("stage") or getattr(self.target, "stage", "text")
