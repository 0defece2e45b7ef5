"""The `RowMaker` protocol, and the rows that it hands to batching."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import tensorflow as tf

from tfseq.corpus import Corpus, Store
from tfseq.corpus.template_columns import TemplateColumn
from tfseq.corpus.values import ValueSettings
from tfseq.rows import keys
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.features import Feature, tags_of
from tfseq.rows.templates.syntax import names_in, prompt_of
from tfseq.rows.windows.settings import Windows
from tfseq.support.ragged import Examples, Field, take
from tfseq.support.settings import BadSetting


class Rows(NamedTuple):
    """Everything here has one entry per row."""

    # By batch key, `index` and `weight` included.
    fields: dict[str, Field]
    # The int32 count of real tokens, by feature. Each gives a `<feature>_update_tokens`.
    lengths: dict[str, tf.Tensor]
    # What a row costs: a batch takes up its rows times the largest of their sizes. At least 1.
    sizes: tf.Tensor
    # Further int32 counts, each summed over the whole update and given under its own key.
    totals: Mapping[str, tf.Tensor] = {}
    # Makes further fields, for the given row numbers. A worker needs the tokens of its rows alone.
    deferred: Callable[[tf.Tensor], dict[str, Field]] | None = None
    # By feature of nested ids, the int32 `[rows, axes]` shape of each row when padded alone.
    nested: Mapping[str, tf.Tensor] = {}

    def take(self, numbers: tf.Tensor) -> dict[str, Field]:
        """All fields of these rows."""
        return take(self.fields, numbers) | (self.deferred(numbers) if self.deferred else {})

    def completed(self) -> "Rows":
        """With no field deferred."""
        if not self.deferred:
            return self
        fields = self.fields | self.deferred(tf.range(tf.size(self.sizes)))
        return self._replace(fields=fields, deferred=None)


class Outcomes(NamedTuple):
    """What became of each example, as boolean vectors."""

    # By reason. No example has two.
    dropped: dict[str, tf.Tensor]
    # Kept, but worth counting. There is always a "cut".
    noted: dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Padding:
    """How a field is made dense. A filler row holds `value` throughout."""

    # None is the zero of the field's type.
    value: int | None = None
    # Fixed sizes of the axes after the first; None, or no entry, means the batch's longest.
    shape: tuple[int | None, ...] = ()
    # The sequence for whose every token the field has a value, if any.
    sequence: str | None = None
    # Whether the padding comes before a row's values.
    is_left: bool = False

    def of_zeros(self) -> "Padding":
        return dataclasses.replace(self, value=None)


class RowShapes(NamedTuple):
    """What batching must know of the rows before it has seen any."""

    # By batch key. Other fields are padded with zeros, and `index` with -1.
    paddings: Mapping[str, Padding]
    # No row is larger. None when only the data can tell.
    largest_size: int | None
    # By sequence, the tokens in a packed row.
    widths: Mapping[str, int] = {}


@dataclasses.dataclass(frozen=True)
class RowSettings:
    """The sections of a config that say how rows are made."""

    features: Mapping[str, Feature]
    windows: Windows | None
    # Those of each corpus in the config.
    constants: Sequence[Mapping[str, str]] = ()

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
            roles = tuple(template.roles)
            return {name: TemplateColumn(rank=2, roles=roles, is_all_trained=is_all_trained)}
        if template:
            fields = (each for each in template.names if each not in self.constant_names)
            return dict.fromkeys(fields, TemplateColumn())
        if tags_of(name, self.features):
            return {name: ValueSettings(rank=1)}
        return {name: self.features[name]}

    def is_plain(self, name: str) -> bool:
        """Whether a feature is its own column, with neither a template nor tags."""
        return self.columns_of(name) == {name: self.features[name]}

    @property
    def columns(self) -> dict[str, ValueSettings]:
        """What a corpus may hold, in the order of the features."""
        return {key: each for name in self.features for key, each in self.columns_of(name).items()}


class BatchingLimits(Protocol):
    """The settings of batching, as a row maker's rules see them."""

    @property
    def method(self) -> str: ...
    @property
    def sort_by(self) -> str | None: ...
    @property
    def fixed_shapes(self) -> int | None: ...
    def check_rows_fit(self, length: int, owner: str) -> None: ...


@dataclasses.dataclass(frozen=True)
class RowJob:
    """What a row maker is made for."""

    settings: RowSettings
    encoders: Mapping[str, SequenceEncoder]
    # Those that the examples have.
    columns: Collection[str]
    mode: str
    fixed_shapes: bool = False
    is_packed: bool = False
    max_tokens: int | None = None
    # The columns of ids that have further axes.
    nested: Collection[str] = ()

    @property
    def training(self) -> bool:
        return self.mode == "train"


class RowMaker(abc.ABC):
    """Tokenizes a pool's examples, and then makes rows of them, in the graph.

    The class methods are its rules for a config. They raise `BadSetting`.
    """

    # Whether its corpora hold questions, with their answers and their features for each token.
    reads_questions: ClassVar[bool] = False
    # Texts into which other columns point, so that a transform must keep their lengths.
    anchored_texts: tuple[str, ...] = ()
    # The columns that `ids_of` adds with a value for each token, and the feature of each.
    token_columns: Mapping[str, str] = {}
    # Whether a template may hold the BOS or EOS that its feature asks for.
    has_marks_in_template = False
    shapes: RowShapes

    def __init__(self, job: RowJob) -> None:
        self.job = job

    @classmethod
    def taken_names(cls, settings: RowSettings) -> set[str]:
        """Batch keys and columns, which no feature or transform may use as its own."""
        sequences = (
            keys.keys_of(name) for name, each in settings.features.items() if each.is_sequence
        )
        always = {key for each in sequences for key in (each.ids, each.length, each.update_tokens)}
        return {*always, *keys.BOOKKEEPING, "malformed"} - {keys.WEIGHT}

    @classmethod
    def check_features(cls, settings: RowSettings) -> None:
        for name, feature in settings.features.items():
            if feature.max_per_token or (feature.type == "number" and feature.rank):
                key = "max_per_token" if feature.max_per_token else "rank"
                what = key if feature.max_per_token else "the rank of a number"
                raise BadSetting(
                    ["features", name, key],
                    f"features.{name}: {what} applies only with `task: qa`. Remove it.",
                )

    @classmethod
    def check_corpus(cls, corpus: Corpus) -> None:
        if corpus.side_file:
            raise BadSetting(["side_file"], "side_file applies only with `task: qa`. Remove it.")

    @classmethod
    @abc.abstractmethod
    def check_batching(cls, settings: RowSettings, batching: BatchingLimits) -> None: ...

    @classmethod
    def plain_features(cls, settings: RowSettings) -> Mapping[str, ValueSettings]:
        """The columns that a user's dataset holds as one value or array each."""
        return settings.columns

    @classmethod
    def dataset_columns(
        cls, settings: RowSettings, example: Mapping[str, Any], mode: str
    ) -> Examples:
        """The other columns of one example of a user's dataset."""
        return {}

    def check_store(self, store: Store) -> None:  # noqa: B027
        """Raises for what is wrong in a corpus, but only shows with the tokenizer."""

    def ids_key(self, feature: str) -> str:
        """The batch key that holds this feature's tokens."""
        return keys.keys_of(feature).ids

    @property
    def features(self) -> list[str]:
        """The text and ids features that the examples hold."""
        return [name for name in self.job.encoders if name in self.job.columns]

    def text_of(self, feature: str, examples: Examples) -> Field:
        """What each raw example gives to a text or ids feature, as one value."""
        return examples[feature]

    def field_tokens(self, feature: str, examples: Examples) -> tf.Tensor:
        """How many of each tokenized example's ids come from `text_of`, and not from a template."""
        return tf.cast(examples[feature].row_lengths(), tf.int32)

    def columns_behind(self, feature: str) -> set[str]:
        """The columns and constants that `ids_of` reads for a feature."""
        settings = self.job.settings
        tags = tags_of(feature, settings.features)
        return {*settings.columns_of(feature), *settings.constants_of(feature), *tags}

    def ids_of(self, examples: Examples, features: Collection[str]) -> Examples:
        """All ids of these features, without BOS and EOS, and the columns that come with them."""
        ids: Examples = {}
        for name in features:
            # One at a time, since tokenizing takes many times the memory of its result.
            with tf.control_dependencies([each.row_splits for each in ids.values()]):
                values = tf.nest.map_structure(tf.identity, examples[name])
            ids[name] = self.job.encoders[name].bare_ids(values)
        return ids

    @abc.abstractmethod
    def __call__(
        self, examples: Examples, is_gone: tf.Tensor, token_fields: Mapping[str, str]
    ) -> tuple[Rows, Outcomes]:
        """The rows of tokenized examples, but for those that an earlier stage has dropped.

        `token_fields` has the feature of each column that a transform added. Rows hold such a
        column beside that feature's ids, with zeros for the marks.
        """


def example_fields(examples: Examples, names: Iterable[str]) -> dict[str, Field]:
    """What all rows of an example share: the named scalars, `index` and `weight`."""
    index = examples[keys.INDEX]
    weight = examples.get(keys.WEIGHT, tf.ones_like(index, tf.float32))
    return {**{name: examples[name] for name in names}, keys.INDEX: index, keys.WEIGHT: weight}
