"""The raw columns of a request to an export, as the dense tensors that a signature can take."""

import inspect
import keyword
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tfseq.config import Config
from tfseq.corpus.dataset_values import converted
from tfseq.corpus.values import ValueSettings, WordList
from tfseq.errors import ConfigError, suggest
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.features import Feature
from tfseq.rows.templates.by_role import template_by_role
from tfseq.support.log import logger
from tfseq.support.ragged import Examples, Field


def default_features(config: Config) -> list[str]:
    """Those whose columns `data.infer` names or, if it names none, all inputs of a model."""
    corpora = config.split("infer").corpora if config.has_data("infer") else ()
    if named := corpora and corpora[0].named_features(config.row_settings.columns):
        held = {*named, *config.row_settings.constant_names}
        return [n for n in config.features if {*config.row_settings.needs_of(n, "infer")} <= held]
    return [name for name, each in config.features.items() if each.is_input]


def servable(
    config: Config, encoders: Mapping[str, SequenceEncoder]
) -> tuple[Config, dict[str, SequenceEncoder]]:
    """Makes ready-made ids of each chat whose Jinja template no graph can fill in."""
    features, encoders = dict(config.features), dict(encoders)
    for name, feature in config.features.items():
        tokenizer = encoders[name].tokenizer if feature.is_jinja else None
        if tokenizer and not template_by_role(name, feature, tokenizer):
            logger.warning(
                f"features.{name}.template is more than a text for each role, which a SavedModel "
                f"cannot render. So the export takes the prompt's ids as {name}, padded with -1."
            )
            # Its limit is left out, since ids would be cut at the end, where the question is.
            ids = Feature(type="ids", pad_id=tokenizer.pad_id, embedding_rows=tokenizer.vocab_size)
            features[name] = ids = ids.model_copy(update={"infer_padding": feature.infer_padding})
            encoders[name] = SequenceEncoder(ids, None, limit=None, eos_after_cut=False)
    return config.model_copy(update={"features": features}), encoders


class Request:
    """All that `infer` needs for some features, but the constants that the config settles.

    Attributes:
      columns: The settings of each column.
      held: The columns as `Preprocessor` takes them.
    """

    def __init__(self, config: Config, features: Collection[str]) -> None:
        for name in features:
            if name not in config.features:
                raise ConfigError(f"{name!r} is no feature. {suggest(name, config.features)}")
        rows, settled = config.row_settings, config.split_for_other_data("infer").constants
        self.columns = {
            column: rows.columns.get(column, ValueSettings())
            for name in features
            for column in rows.needs_of(name, "infer")
            if column not in settled
        }
        if not self.columns:
            raise ConfigError(
                f"In infer, {' and '.join(features) or 'the config'} reads no column, so a request "
                "would be empty. Name a feature that does, or remove its `train_on`."
            )
        self._constants = rows.constant_names
        self.held = [each.column(name) for name, each in self.columns.items()]

    @property
    def is_one_text(self) -> bool:
        """Whether a line of text is a whole example."""
        specs = [_spec(each, "text") for each in self.columns.values()]
        return specs == [tf.TensorSpec([None], tf.string, "text")]

    def lone_text_as(self, name: str) -> dict[str, str]:
        """For `function`: this name for the request's column, if it has only one but constants."""
        own = [each for each in self.columns if each not in self._constants]
        return {own[0]: name} if len(own) == 1 else {}

    def function(self, work: Callable[[Examples], Any], names: Mapping[str, str] = {}) -> Any:
        """A `tf.function` with an argument for each column. `names` may rename some."""

        def serve(*tensors: tf.Tensor) -> Any:
            given = zip(self.columns.items(), tensors, strict=True)
            return work({name: _read(name, column, tensor) for (name, column), tensor in given})

        specs = [_spec(each, _identifier(names.get(n, n))) for n, each in self.columns.items()]
        if len({each.name for each in specs}) < len(specs):
            raise ConfigError(f"Two of {', '.join(self.columns)} give one argument. Rename one.")
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        vars(serve)["__signature__"] = inspect.Signature(
            [inspect.Parameter(s.name, kind) for s in specs]
        )
        return tf.function(serve, specs, autograph=False)


def _identifier(column: str) -> str:
    name = re.sub(r"\W", "_", column, flags=re.ASCII)
    return name if name[0].isalpha() and not keyword.iskeyword(name) else f"column_{name}"


def _spec(column: ValueSettings, name: str) -> tf.TensorSpec:
    shape: list[int | None] = [None] * (1 + column.depth)
    if isinstance(column, WordList) or (column.type == "tags" and column.names):
        return tf.TensorSpec([None], tf.string, name)
    if column.type == "frames":
        return tf.TensorSpec([None, None, column.width], tf.float32, name)
    if column.type == "text" or column.names:
        return tf.TensorSpec([None, None, 2] if column.depth == 2 else shape, tf.string, name)
    return tf.TensorSpec(shape, tf.float32 if column.type == "number" else tf.int32, name)


def _read(name: str, column: ValueSettings, tensor: tf.Tensor) -> Field:
    if column.depth and tensor.shape.rank == 1:
        # Words, or the names of their tags.
        values = tf.strings.split(tensor)
    elif column.depth == 2 and column.type == "text":
        turns = tf.RaggedTensor.from_tensor(tensor, padding=["", ""])
        values = turns.with_values(tf.RaggedTensor.from_tensor(turns.values))
    elif column.type == "frames":
        values = _without_padding(tensor, ~tf.math.is_nan(tensor)).merge_dims(1, 2)
    else:
        values = _unpadded(tensor)
    return converted(name, column, values, is_inference=True)


def _unpadded(values: tf.Tensor) -> Field:
    """Without the -1s, or the empty strings, at the end of each axis but the first."""
    if values.shape.rank == 1:
        return values
    rows = _without_padding(values, values != ("" if values.dtype == tf.string else -1))
    return rows.with_values(_unpadded(rows.values))


def _without_padding(values: tf.Tensor, is_real: tf.Tensor) -> tf.RaggedTensor:
    """Each row, up to its last entry that holds anything real."""
    is_real = tf.reduce_any(is_real, axis=list(range(2, values.shape.rank)))
    lengths = tf.reduce_max(tf.where(is_real, tf.range(tf.shape(values)[1]) + 1, 0), axis=1)
    return tf.RaggedTensor.from_tensor(values, tf.maximum(lengths, 0))
