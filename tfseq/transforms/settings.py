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
from tfseq.transforms.corrupt_spans import CorruptSpans
from tfseq.transforms.duplicates import Duplicates
from tfseq.transforms.fill_in_middle import FillInMiddle
from tfseq.transforms.in_eval import InEval
from tfseq.transforms.length_ratio import LengthRatio
from tfseq.transforms.mask_tokens import MaskTokens
from tfseq.transforms.min_words import min_words
from tfseq.transforms.threshold import Threshold
from tfseq.transforms.word_noise import WordNoise

STAGES = ("text", "ids")


class TransformPlugin(Plugin):
    """For a transform of your own, write `type: "module:Name"`, naming a `tfseq.Transform`.

    The keys beside `type` are its options. It runs before the tokenizer or, with `stage: ids`,
    after it.
    """

    kind = "transform"
    own_parameters = 2
    own_keys = ("stage",)
    built_in = {
        "case_noise": CaseNoise,
        "copies": copies,
        "corrupt_spans": CorruptSpans,
        "duplicates": Duplicates,
        "fill_in_middle": FillInMiddle,
        "in_eval": InEval,
        "length_ratio": LengthRatio,
        "mask_tokens": MaskTokens,
        "min_words": min_words,
        "threshold": Threshold,
        "word_noise": WordNoise,
    }
    """What each one does, and its options. This is not in its own file, because the text of that
    file is part of its cache key.

    case_noise:
      Changes the letter case of some examples, chosen at random.

      Give at least one share. Together they may be 1 at most.

      Args:
        feature: The text to change, or several texts that change together.
        upper: The share of examples to put in capitals.
        lower: The share of examples to put in small letters.
        title: The share of examples in which each word gets a capital first letter.

    copies:
      Drops an example if two of its texts are equal, as when one was never translated.

      Args:
        features: The texts to compare, at least two. By default, all texts.

    corrupt_spans:
      Hides random spans of each piece of a text, for T5's pre-training.

      The feature's row has a sentinel in place of each span. Batches gain `target_ids` and
      `target_length`, with each sentinel followed by its span. Pieces are as long as they can be
      for the rewritten row to keep to `max_length`.

      Args:
        feature: The text. It needs a `max_length`.
        rate: The share of the tokens that are hidden.
        mean_length: The mean number of tokens in a span.
        sentinel: The tokens that stand for the spans, with `{}` for their number from 0.
        target: The name of the new sequence.

    duplicates:
      Drops an example if an earlier one is equal to it.

      Args:
        features: The features to compare. By default, all but `weight`, and the constants.

    fill_in_middle:
      Cuts some pieces of a text at two random characters, and moves the middle to the end.

      A row is then the prefix, the suffix and the middle, each after its sentinel, and an EOS.

      Args:
        feature: The text. It needs a `max_length` and `eos: true`.
        rate: The chance that a piece is changed.
        suffix_first: The chance that a changed piece has the other usual order: the first two
          sentinels, the suffix, the third sentinel, the prefix and the middle.
        sentinels: The tokens before the prefix, the suffix and the middle. By default they are
          `<fim_prefix>`, `<fim_suffix>` and `<fim_middle>`, also with bars, or `<PRE>`, `<SUF>`
          and `<MID>`.

    in_eval:
      Drops a training example if one of its texts is also in `data.eval` or `data.infer`.

      Each text is compared with the same feature there. Differences in whitespace are ignored.

      Args:
        feature: Compare only this feature.
        together: Drop an example only if a single example there matches it in all of these
          features, at least two.

    length_ratio:
      Drops an example if its texts differ too much in length.

      Args:
        max: The highest ratio that is allowed.
        unit: With `words`, the ratio is the longest text's words divided by the shortest's. With
          `tokens`, for a script without spaces, `max` is how many times a pair's ratio of tokens
          may be above or below the median of the corpus.
        features: The texts to compare, at least two. By default, all texts.

    mask_tokens:
      Hides random tokens, to train a masked language model such as BERT.

      Of the chosen tokens, 80% become the mask token, 10% become a random token, and 10% stay.
      Batches gain `<feature>_labels`, the ids before masking, and `<feature>_loss_mask`, which is 1
      for the chosen tokens.

      Args:
        feature: The text to mask.
        rate: The chance that a token is chosen.
        whole_words: Choose all tokens of a word together.
        mask_token: The token to mask with. By default it is `[MASK]` or `<mask>`.

    min_words:
      Drops an example if one of its texts has too few words.

      Args:
        min: The fewest words that a text may have. Words are separated by ASCII whitespace.
        features: The texts to look at. By default, all texts.

    threshold:
      Drops an example if a score, such as that of a quality classifier, is out of range.

      Give at least one of `min` and `max`.

      Args:
        feature: The number feature that holds the score.
        min: The lowest score that is kept.
        max: The highest score that is kept.

    word_noise:
      Drops, replaces and moves random words of a text, in that order.

      Give at least one of `drop`, `blank` and `shuffle`.

      Args:
        feature: The text to change.
        drop: The chance that a word is left out. One word always stays.
        blank: The chance that a word is replaced by `filler`.
        shuffle: The most places by which a word may move.
        filler: What `blank` puts in a word's place.
    """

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
