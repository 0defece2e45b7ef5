"""Finds the part of a split's work that is the same in every epoch, and so can be done once."""

from typing import Any

import tensorflow as tf

from tfseq.pipeline.opening import OpenSplit
from tfseq.support.plugins import is_of_unknown_code
from tfseq.transforms.step import Step

# These act on a feature's ids only after they are made.
_LATER_KEYS = {"max_length", "overflow", "pad_to", "embedding_rows", "infer_padding", "sampling"}


class Repeatable:
    """Follows the columns through the transforms, to see which ones a random step can reach.

    Attributes:
      steps: The transforms of texts that always give the same result.
      features: The text and ids features whose ids depend on no other transform.
      texts: Those of them that are texts.
      left_out: By text feature that is not among those, the reason.
      is_everything: Whether no text has to be read once these steps and features are done.
    """

    def __init__(self, split: OpenSplit) -> None:
        self._split, stages = split, split.stages
        self.steps: list[Step] = []
        # By column, why it is not the same in every epoch or in every run.
        unsteady: dict[str, str] = {}
        # A user's step may fail on what an earlier filter drops, so it never runs without that.
        unguarded = None
        for step in stages.text_steps:
            cause = _cause_in(step) or _first(unsteady, step.reads)
            if cause := cause or (None if step.plugin.is_built_in else unguarded):
                unsteady = dict.fromkeys(step.changes, cause) | unsteady
                unguarded = unguarded or (cause if step.drops else None)
            else:
                self.steps.append(step)
        causes = {
            name: self._cause_for_all()
            or (split.config.features[name].sampling and split.mode == "train" and "it is sampled")
            or _first(unsteady, stages.maker.columns_behind(name))
            for name in stages.maker.features
        }
        texts = split.config.tokenizers.keys() & causes.keys()
        self.left_out = {name: why for name, why in causes.items() if why and name in texts}
        self.features = [name for name, why in causes.items() if not why]
        self.texts = [name for name in self.features if name in texts]
        self.is_everything = len(self.steps) == len(stages.text_steps) and not self.left_out

    @property
    def reads_text(self) -> bool:
        """Whether training needs the first store beside the ids."""
        stages = self._split.stages
        others = (each for name, each in stages.spec.items() if name not in self.features)
        # A transform of ids is also given the texts that are no feature, such as a template's.
        has_text = any(each.dtype == tf.string for each in others)
        return not self.is_everything or (has_text and len(stages.steps) > len(self.steps))

    @property
    def settings(self) -> list[Any]:
        """What tells these ids from those of another config. Both may be kept side by side."""
        split = self._split
        features = {
            name: each.model_dump(exclude_defaults=True, exclude={"tokenizer", *_LATER_KEYS})
            for name, each in split.config.features.items()
        }
        tokenizers = {key: each for key, each in split.fingerprints.items() if ":" in key}
        steps = [step.plugin.settings() for step in self.steps]
        return [
            [split.mode, split.config.row_maker.__name__, split.settings.all_constants],
            [features, tokenizers, steps, self.features, self.is_everything],
        ]

    @property
    def state(self) -> list[Any]:
        """What else the ids depend on: the content of files, and code."""
        split = self._split
        return [
            split.fingerprints["corpus"],
            split.tokenizing_key,
            [[step.cache_key, step.spans] for step in self.steps],
        ]

    def _cause_for_all(self) -> str | None:
        split = self._split
        for name, settings in split.config.tokenizers.items():
            if is_of_unknown_code(settings.cache_key()):
                return f"the tokenizer of {name} {_UNKNOWN}"
        for step in split.stages.steps if split.is_reordered else ():
            if is_of_unknown_code(step.cache_key[0]):
                cause = _OUTSIDE if step.reads_outside else _UNKNOWN
                return f"batching.order sorts after the transform {step.plugin.name}, which {cause}"
        return None


_UNKNOWN = "is not a function or class at the top of a file, so an edit would go unnoticed"
_OUTSIDE = "calls Python or reads a file, so a change in what it reads would go unnoticed"


def _cause_in(step: Step) -> str | None:
    if step.is_random:
        return f"the transform {step.plugin.name} is random"
    if step.reads_outside:
        return f"the transform {step.plugin.name} {_OUTSIDE}"
    if is_of_unknown_code(step.plugin.cache_key):
        return f"the transform {step.plugin.name} {_UNKNOWN}"
    return None


def _first(causes: dict[str, str], columns: set[str]) -> str | None:
    return next((cause for name, cause in causes.items() if name in columns), None)
