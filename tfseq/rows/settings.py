"""What the stages must know of a config: the columns of each feature, and its token axis."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from tfseq.corpus.template_columns import TemplateColumn
from tfseq.corpus.values import ValueSettings, WordList
from tfseq.errors import DataError, TemplateError
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.features import Feature, tags_of
from tfseq.rows.templates.syntax import names_in, optional_in, prompt_of
from tfseq.rows.windows import Windows
from tfseq.tables import keys
from tfseq.tables.schema import Overflow, TokenAxis

TaskName = Literal["translation", "qa"]


@dataclasses.dataclass(frozen=True)
class RowSettings:
    """The sections of a config that say how rows are made."""

    features: Mapping[str, Feature]
    windows: Windows | None
    # Those of each corpus in the config.
    constants: Sequence[Mapping[str, str]] = ()

    @property
    def sequences(self) -> dict[str, Feature]:
        """The features that have tokens."""
        return {name: each for name, each in self.features.items() if each.is_sequence}

    @property
    def windowed(self) -> str:
        """The feature that is cut into windows. Without windows, it is empty."""
        return (self.windows.feature or next(iter(self.sequences))) if self.windows else ""

    @functools.cached_property
    def constant_names(self) -> set[str]:
        return {name for given in self.constants for name in given}

    def constants_of(self, name: str) -> list[str]:
        """The constants in a feature's template."""
        template = self.features[name].parsed_template
        return [each for each in template.names if each in self.constant_names] if template else []

    def needs_of(self, name: str, mode: str) -> list[str]:
        """The columns and constants without which a feature has no row. A prompt needs fewer."""
        feature, constants = self.features[name], self.constants_of(name)
        template = feature.parsed_template
        if mode == "infer" and template and feature.train_on and not template.is_chat:
            prompt = names_in(prompt_of(template.patterns[""], feature.train_on))
            return list(dict.fromkeys([*prompt, *constants]))
        return [*self.columns_of(name), *constants]

    def columns_of(self, name: str) -> dict[str, ValueSettings]:
        """The columns of a corpus that a feature is made from."""
        template = self.features[name].parsed_template
        if template and template.is_chat:
            is_alone = self.features.keys() - {keys.WEIGHT} == {name}
            is_all_trained = is_alone and not self.features[name].train_on
            column = TemplateColumn(
                rank=2,
                roles=tuple(template.roles),
                is_all_trained=is_all_trained,
                is_jinja=self.features[name].is_jinja,
                trains_last=self.features[name].trains_last_turn,
            )
            return {name: column}
        if template:
            fields = (each for each in template.names if each not in self.constant_names)
            optional = {each.name: "" for each in optional_in(template.patterns[""])}
            defaults = optional | (self.features[name].default or {})
            return {each: TemplateColumn(default=defaults.get(each)) for each in fields}
        if tags_of(name, self.features):
            return {name: WordList(rank=1)}
        return {name: self.features[name]}

    def one_row_because(self, name: str) -> str | None:
        """Why a chat of this feature cannot have a row for each answer, if it cannot."""
        if self.windows:
            return "`windows` gives several rows already"
        for other, each in self.sequences.items():
            is_alike = each.is_jinja and each.train_on and not each.trains_last_turn
            if other != name and (is_alike or each.overflow == "split"):
                return f"features.{other} may give several rows too"
        return None

    def is_plain(self, name: str) -> bool:
        """Whether a feature is one text as its column has it, without a template or tags."""
        feature = self.features[name]
        return self.columns_of(name) == {name: feature} and not feature.rank

    @property
    def columns(self) -> dict[str, ValueSettings]:
        """What a corpus may hold, in the order of the features."""
        return {key: each for name in self.features for key, each in self.columns_of(name).items()}


@dataclasses.dataclass(frozen=True)
class RowContext:
    """The settings, the loaded tokenizers and the batching for which one split's rows are made."""

    settings: RowSettings
    encoders: Mapping[str, SequenceEncoder]
    mode: str
    max_tokens: int | None
    is_packed: bool
    has_fixed_shapes: bool
    seed: int
    is_concatenated: bool = False

    @property
    def training(self) -> bool:
        return self.mode == "train"

    def held_in(self, columns: Collection[str]) -> list[str]:
        """The features with tokens that these columns give. None may have only some of its own."""
        needs = {name: self.settings.needs_of(name, self.mode) for name in self.encoders}
        held = [name for name in needs if {*needs[name]} <= {*columns}]
        unused = {*columns} - {column for name in held for column in needs[name]}
        for name in needs:
            if name not in held and unused & self.settings.columns_of(name).keys():
                missing = next(each for each in needs[name] if each not in columns)
                remedy = "Give it a file or a column."
                if missing in self.settings.constant_names:
                    remedy = f"Set data.{self.mode}.constants.{missing}."
                raise TemplateError(
                    f"The {self.mode} data has no {missing}, for features.{name}.template. {remedy}"
                )
        if not held:
            raise DataError(
                f"The {self.mode} data holds none of the features {', '.join(self.encoders)}. "
                "Add one of them."
            )
        return held

    def axis_of(self, name: str) -> TokenAxis:
        """How a feature's tokens are cut, framed and padded in this split."""
        feature, encoder = self.settings.features[name], self.encoders[name]
        pads_left = self.mode == "infer" and feature.infer_padding == "left"
        limit, pad_to, width = encoder.limit, feature.pad_to, feature.max_length
        if (windows := self.settings.windows) and name == self.settings.windowed:
            limit = width = windows.length
            pad_to = windows.length if windows.pad_to_length else None
        return TokenAxis(
            name,
            encoder.bos_id,
            encoder.eos_id,
            encoder.eos_after_cut,
            limit,
            self._overflow_of(name) if limit else "truncate",
            pad_to,
            pads_left,
            packed_width=(pad_to or width) if self.is_packed else None,
            length_key=keys.keys_of(name).length,
            mask_key=keys.padding_mask(name) if pads_left else None,
        )

    def _overflow_of(self, name: str) -> Overflow:
        features, asked = self.settings.features, self.settings.features[name].overflow
        if name == self.settings.windowed:
            return "windows"
        if self.training or asked == "split":
            return asked
        # Outside training, a word that was cut off would get no tag, or would not be scored.
        tagged = [each.of for each in features.values() if each.of and each.pieces == "first"]
        keeps_words = self.mode == "infer" or asked == "drop"
        is_alone = not (self.settings.windows or "split" in [x.overflow for x in features.values()])
        return "split" if keeps_words and is_alone and tagged[:1] == [name] else "truncate"
