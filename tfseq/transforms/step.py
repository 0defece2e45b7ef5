"""One transform at work: what it may do, what it does, and a call of it on part of a pool."""

import dataclasses
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfseq.support import graphs
from tfseq.support.hashing import digest
from tfseq.support.plugins import key_of_unknown_code
from tfseq.support.ragged import Examples
from tfseq.support.randomness import PASS
from tfseq.tokenizers import Tokenizer
from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.random import Random
from tfseq.transforms.results import Bounds, checked_result
from tfseq.transforms.settings import TransformPlugin
from tfseq.transforms.whole_split import SplitFilter

_UNSEEDED = "so updates would differ between workers and after a resume. Use random.uniform."


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """What a stage's transforms must know of the pipeline."""

    mode: str
    seed: int
    tokenizers: Mapping[str, Tokenizer]
    # By column, the least and the greatest value allowed.
    bounds: Bounds
    # The features that have a length.
    sequences: Collection[str]
    # Batch keys, which a new field cannot have as its name.
    taken_names: Collection[str]
    # The type of each column that holds a feature.
    features: Mapping[str, str]
    # Texts that must keep their number of characters.
    anchored_texts: Collection[str] = ()
    constants: Collection[str] = ()


class Step:
    """`number` tells it from earlier steps of its name. `spans` are the indices it is for.

    Attributes, which `inspect` sets:
      reads, changes: Names of columns.
      adds: The feature of each new field.
      is_random, drops, calls_python: Whether it does so.
      reads_outside: Whether it calls Python or reads a file, so that no cache may hold its results.
      resizes: Whether a row's length may change.
    """

    def __init__(
        self,
        plugin: TransformPlugin,
        number: int,
        spans: Sequence[tuple[int, int]] | None,
        surroundings: Surroundings,
    ) -> None:
        self.plugin, self.spans, self.surroundings = plugin, spans, surroundings
        self.function = plugin.make()
        self.needs_split = isinstance(self.function, SplitFilter) and self.function.needs_split
        self._key = (
            surroundings.seed,
            int(digest([plugin.short_name, plugin.stage, number])[:12], 16),
        )

    def __call__(self, examples: Examples, chosen: tf.Tensor | None) -> Examples:
        """What changes in the chosen examples, or with None in all."""
        given, random = self._arguments(examples, chosen)
        return self._checked(self._result(given, random), given)

    def inspect(self, spec: Mapping[str, Any], token_fields: Mapping[str, str]) -> dict[str, Any]:
        """Traces it on such examples, refuses what it must not do, and gives its fields' specs."""

        def trace(examples: Examples) -> Examples:
            given, random = self._arguments(examples, None)
            result = self._result(given, random)
            self.reads = set(given.read)
            changes = self._checked(result, given)
            self.is_random, self.drops = random.calls > 0, KEEP in changes
            self.changes = changes.keys() & given.keys()
            self.resizes = any(
                getattr(result[name], "row_splits", None)
                is not getattr(given[name], "row_splits", 0)
                for name in self.changes
                if name in self.surroundings.sequences or given[name].dtype == tf.string
            )
            self.adds = {
                name: self._feature_of(name, result[name], given, token_fields)
                for name in changes
                if name not in given and name != KEEP
            }
            return changes

        first, second = (
            tf.function(lambda examples: trace(examples), autograph=False).get_concrete_function(
                spec
            )
            for _ in range(2)
        )
        if found := graphs.stateful_ops(first):
            raise self.plugin.fault(f"uses TensorFlow's stateful op {found[0]}, {_UNSEEDED}")
        if graphs.constants(first) != graphs.constants(second):
            raise self.plugin.fault(f"takes random numbers or state from Python, {_UNSEEDED}")
        self._traced = first
        self.calls_python = graphs.calls_python(first)
        self.reads_outside = graphs.reads_outside(first)
        self._check_mode()
        return {
            name: tf.RaggedTensorSpec([None, None], first.structured_outputs[name].dtype)
            for name in self.adds
        }

    @functools.cached_property
    def cache_key(self) -> list[str]:
        """The graph shows most edits to code that it imports, which the plug-in's key cannot."""
        if self.plugin.is_built_in:
            return [self.plugin.cache_key]
        if self.reads_outside:
            return [key_of_unknown_code()]
        return [self.plugin.cache_key, graphs.content_digest(self._traced)]

    def columns(self, examples: Examples, chosen: tf.Tensor | None = None) -> Columns:
        def fetch(name: str) -> Any:
            return examples[name] if chosen is None else tf.gather(examples[name], chosen)

        names = [name for name in examples if ":" not in name and name != "malformed"]
        around = self.surroundings
        return Columns(
            self.plugin,
            names,
            fetch,
            around.tokenizers,
            around.features,
            around.anchored_texts,
            around.constants,
        )

    def _arguments(self, examples: Examples, chosen: tf.Tensor | None) -> tuple[Columns, Random]:
        given = self.columns(examples, chosen)
        index = given["index"]
        # Outside training, every pass is alike, so that losses can be compared.
        passes = tf.zeros_like(index)
        if PASS in examples and self.surroundings.mode == "train":
            passes = examples[PASS] if chosen is None else tf.gather(examples[PASS], chosen)
        return given, Random(self.plugin, self._key, passes, index)

    def _result(self, given: Columns, random: Random) -> Any:
        # An op that fails in the middle of training shows its scope.
        scope = "transform_" + re.sub(r"\W", "", self.plugin.short_name, flags=re.ASCII)
        with self.plugin.blamed(), tf.name_scope(scope):
            return self.function(given, random)

    def _checked(self, result: Any, given: Columns) -> Examples:
        around, may_add = self.surroundings, self.plugin.stage == "ids"
        with self.plugin.blamed():
            changes = checked_result(self.plugin, result, given, around.bounds, may_add)
            for name in sorted(changes.keys() & around.anchored_texts):
                old, new = (tf.strings.length(each[name], "UTF8_CHAR") for each in (given, changes))
                same_length = self.plugin.require(
                    tf.reduce_all(old == new),
                    f"changes the number of characters in {name}, into which answers and spans "
                    "point. Replace characters one for one, or change the files.",
                )
                with tf.control_dependencies([same_length]):
                    changes[name] = tf.identity(changes[name])
        return changes

    def _feature_of(
        self, name: str, field: tf.RaggedTensor, given: Columns, token_fields: Mapping[str, str]
    ) -> str:
        """Whose tokens a new field goes with: by its name, or else by where its rows come from."""
        if name in self.surroundings.taken_names:
            raise self.plugin.fault(
                f"adds the field {name!r}, which batches have already. Rename it."
            )
        sequences = [each for each in self.surroundings.sequences if each in given]
        if named := [each for each in sequences if name.startswith(f"{each}_")]:
            return max(named, key=len)
        behind = graphs.inputs_behind(field.row_splits)
        found = {
            token_fields.get(key, key)
            for key, column in given.read.items()
            if key in (*sequences, *token_fields)
            and graphs.inputs_behind(column.row_splits) & behind
        }
        if len(found or sequences) != 1:
            raise self.plugin.fault(
                f"adds the field {name!r}, but to the tokens of which feature? Begin its name "
                f"with that feature's, as in {sequences[0]}_{name}."
            )
        return next(iter(found or sequences))

    def _check_mode(self) -> None:
        mode = self.surroundings.mode
        if self.drops and mode != "train":
            raise self.plugin.fault(
                f"returns `keep` for data.{mode}, but only training may drop examples. Remove it "
                "from that split."
            )
        if self.is_random and mode == "infer":
            raise self.plugin.fault(
                "draws random numbers for data.infer, where a text must always give the same "
                "ids. Remove it from that split."
            )
