"""The stage that runs a transform, and holds it to what a transform may do."""

import collections
import functools
import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.errors import Error
from tfseq.support import graphs
from tfseq.support.hashing import digest
from tfseq.support.plugins import is_of_unknown_code, key_of_unknown_code
from tfseq.support.ragged import Examples, Field, where
from tfseq.support.randomness import PASS
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema
from tfseq.tables.table import MALFORMED, Stage, Table
from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.random import Random
from tfseq.transforms.results import checked_result
from tfseq.transforms.settings import TransformPlugin
from tfseq.transforms.whole_split import SplitFilter

UNKNOWN_CODE = "is not a function or class at the top of a file, so an edit would go unnoticed"
_OUTSIDE = "calls Python or reads a file, so a change in what it reads would go unnoticed"
_UNSEEDED = "so updates would differ between workers and after a resume. Use random.uniform."


class PlacedTransform(NamedTuple):
    """A transform, a number that tells it from others of its name, and the indices it is for."""

    plugin: TransformPlugin
    number: int
    spans: Sequence[tuple[int, int]] | None


def placed_transforms(
    of_corpora: Sequence[tuple[TransformPlugin, ...]],
    sizes: Sequence[int],
    of_split: tuple[TransformPlugin, ...],
    stage: str,
) -> list[PlacedTransform]:
    """Those of one `stage`, in the order in which they run. A corpus's own come first.

    Corpora with equal transforms share their steps, so that hundreds cost no more than one.
    """
    spans = collections.defaultdict(list)
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    for plugins, span in zip(of_corpora, edges, strict=True):
        spans[plugins].append(span)
    placed = []
    for plugins, own in [*spans.items(), (of_split, None)]:
        # The split's are numbered from -1 down, so a corpus's own never change their draws.
        seen = collections.Counter[str]()
        for plugin in (each for each in plugins if each.stage == stage):
            seen[plugin.short_name] += 1 if own else -1
            placed.append(PlacedTransform(plugin, seen[plugin.short_name], own))
    return placed


class Step(Stage):
    """Runs one transform on tables of the given schema. `inspect` finds out what it does.

    Attributes:
      adds: The names of the fields that it adds to a feature's tokens.
      calls_python: Whether it does so.
    """

    def __init__(self, placed: PlacedTransform, schema: Schema, mode: str, seed: int) -> None:
        self.plugin, self.spans, self._schema, self._mode = (
            placed.plugin,
            placed.spans,
            schema,
            mode,
        )
        self.phase = "ids" if self.plugin.stage == "ids" else "text"
        self.function, self.is_users = self.plugin.make(), not self.plugin.is_built_in
        self.needs_split = isinstance(self.function, SplitFilter) and self.function.needs_split
        self.tokenizers = [each.tokenizer for each in schema.columns.values() if each.tokenizer]
        name = digest([self.plugin.short_name, self.plugin.stage, placed.number])
        self._key = seed if mode == "train" else 0, int(name[:12], 16)

    def __call__(self, table: Table) -> Table:
        chosen = self._chosen(table)
        changes = self._changes(*self._arguments(table.columns, chosen))[1]
        for name, new in changes.items() if chosen is not None else ():
            changes[name] = _placed(self._unchanged(table, name), chosen, new)
        if KEEP in changes:
            table = table.dropping(self.plugin.short_name, ~changes.pop(KEEP))
        with tf.control_dependencies(self._alignment_checks(table.columns | changes, changes)):
            return table.with_columns(tf.nest.map_structure(tf.identity, changes))

    def inspect(self, taken_names: Collection[str]) -> "Step":
        """Traces it, to declare what it does and to refuse what it must not do."""

        def trace(examples: Examples) -> Examples:
            given, random = self._arguments(examples, None)
            result, changes = self._changes(given, random)
            self.reads = set(map(given.column_of, given.read))
            self.is_random, self.is_filter = random.calls > 0, KEEP in changes
            self.resizes = any(_may_resize(result, given, name) for name in result)
            self.adds = [name for name in changes if name not in examples and name != KEEP]
            self.writes = {
                name: self._schema.columns[name] for name in changes if name in examples
            } | {
                name: self._new_field(name, result[name], given, taken_names) for name in self.adds
            }
            return changes

        spec = {name: each.spec for name, each in self._schema.columns.items()}
        first, second = (
            tf.function(lambda examples: trace(examples), autograph=False).get_concrete_function(
                spec
            )
            for _ in range(2)
        )
        if found := graphs.stateful_ops(first):
            raise self.fault(f"uses TensorFlow's stateful op {found[0]}, {_UNSEEDED}")
        if graphs.constants(first) != graphs.constants(second):
            raise self.fault(f"takes random numbers or state from Python, {_UNSEEDED}")
        self._traced, self.calls_python = first, graphs.calls_python(first)
        self._check_mode()
        return self

    @property
    def fingerprint(self) -> list[Any]:
        return [*self._code, self.spans]

    def is_for(self, span: tuple[int, int]) -> bool:
        """Whether it runs on the corpus with these indices."""
        return self.spans is None or span in self.spans

    def fingerprint_for(self, span: tuple[int, int]) -> list[Any]:
        """What decides its results for the corpus with these indices, whatever the others are."""
        # A user's code may look at the indices.
        own = self.function.digest_of(*span) if self.needs_split else self.is_users and span
        return [*self._code, own]

    @functools.cached_property
    def _code(self) -> list[Any]:
        """The graph shows most edits to code that it imports, which the plug-in's key cannot."""
        if not self.is_users:
            return [self.plugin.cache_key]
        if graphs.reads_outside(self._traced):
            return [key_of_unknown_code()]
        return [self.plugin.cache_key, graphs.content_digest(self._traced)]

    @property
    def why_unknown(self) -> str | None:
        """Why no key can tell whether it still does what it did."""
        if graphs.reads_outside(self._traced):
            return _OUTSIDE
        return UNKNOWN_CODE if is_of_unknown_code(self.plugin.cache_key) else None

    @property
    def why_unsteady(self) -> str | None:
        cause = "is random" if self.is_random else self.why_unknown
        return cause and f"the transform {self.plugin.name} {cause}"

    def fault(self, message: str) -> Error:
        return self.plugin.fault(message)

    def columns(self, examples: Examples, chosen: tf.Tensor | None = None) -> Columns:
        """What the transform gets to see of these examples, or of the chosen ones."""

        def fetch(name: str) -> Any:
            return examples[name] if chosen is None else tf.gather(examples[name], chosen)

        types = {name: each for name, each in self._schema.columns.items() if name in examples}
        return Columns(self.plugin, {k: x for k, x in types.items() if k != MALFORMED}, fetch)

    def _chosen(self, table: Table) -> tf.Tensor | None:
        """The places of the examples that it is for, or None for all."""
        wanted = None if table.is_gone is None else ~table.is_gone
        if self.spans is not None:
            edges = np.ravel(self.spans).astype(np.int64)
            inside = tf.searchsorted(edges, table[keys.INDEX], side="right") % 2 == 1
            wanted = inside if wanted is None else inside & wanted
        return None if wanted is None else where(wanted)

    def _arguments(self, examples: Examples, chosen: tf.Tensor | None) -> tuple[Columns, Random]:
        given = self.columns(examples, chosen)
        index = given[keys.INDEX]
        # Outside training, every pass is alike, so that losses can be compared.
        passes = tf.zeros_like(index)
        if PASS in examples and self._mode == "train":
            passes = examples[PASS] if chosen is None else tf.gather(examples[PASS], chosen)
        return given, Random(self.plugin, self._key, passes, index)

    def _changes(self, given: Columns, random: Random) -> tuple[Any, Examples]:
        """What the transform changes: as it returns that, and checked, by the columns' names."""
        # An op that fails in the middle of training shows its scope.
        scope = "transform_" + re.sub(r"\W", "", self.plugin.short_name, flags=re.ASCII)
        with self.plugin.blamed():
            with tf.name_scope(scope):
                result = self.function(given, random)
            changes = checked_result(self.plugin, result, given, may_add=self.phase == "ids")
        changed = {name: result[name] for name in changes}
        return changed, {given.column_of(name): each for name, each in changes.items()}

    def _unchanged(self, table: Table, name: str) -> Field:
        """What the examples that it is not for have in one of its columns."""
        if name == KEEP:
            return tf.ones_like(table[keys.INDEX], tf.bool)
        if name in table.columns:
            return table[name]
        column = self.writes[name]
        ids = table[table.schema.axes[column.axis or ""].columns.ids]
        return ids.with_values(tf.zeros(ids.row_splits[-1:], column.dtype))

    def _alignment_checks(self, examples: Examples, changes: Examples) -> list[Any]:
        """Checks that all columns on a token axis still have a value for each token."""
        schema, checks = self.schema_after(self._schema), []
        for axis in schema.axes.values():
            ids = axis.columns.ids
            for name in schema.on(axis.name).keys() & examples.keys() - {ids}:
                message = (
                    f"leaves {name} with other lengths than {axis.name}, for whose every token it "
                    "has a value. Keep them equally long: `examples.take_tokens` changes all alike."
                )
                if {name, ids} & changes.keys():
                    are_equal = tf.reduce_all(examples[name].row_splits == examples[ids].row_splits)
                    with self.plugin.blamed():
                        checks.append(self.plugin.require(are_equal, message))
        return checks

    def _new_field(
        self, name: str, field: tf.RaggedTensor, given: Columns, taken_names: Collection[str]
    ) -> ColumnType:
        """It lies on the axis that its name begins with, or else on the one its rows come from."""
        if name in taken_names or name in [each.key for each in self._schema.columns.values()]:
            raise self.fault(f"adds the field {name!r}, which batches have already. Rename it.")
        axes, behind = list(self._schema.axes), graphs.inputs_behind(field.row_splits)
        found = {
            axis
            for key, column in given.read.items()
            if (axis := given.type_of(key).axis)
            and graphs.inputs_behind(column.row_splits) & behind
        }
        if named := [each for each in axes if name.startswith(f"{each}_")]:
            found = {max(named, key=len)}
        if len(found or axes) != 1:
            raise self.fault(
                f"adds the field {name!r}, but to the tokens of which feature? Begin its name "
                f"with that feature's, as in {axes[0]}_{name}."
            )
        return ColumnType(field.dtype, 1, axis=next(iter(found or axes)), key=name)

    def _check_mode(self) -> None:
        if self.is_filter and self._mode != "train":
            raise self.fault(
                f"returns `keep` for data.{self._mode}, but only training may drop examples. "
                "Remove it from that split."
            )
        if self.is_random and self._mode == "infer":
            raise self.fault(
                "draws random numbers for data.infer, where a text must always give the same "
                "ids. Remove it from that split."
            )


def _may_resize(result: Examples, given: Columns, name: str) -> bool:
    """Whether a changed column is a text, or has tokens in other rows than before."""
    if name not in given or not (given.type_of(name).axis or given[name].dtype == tf.string):
        return False
    return getattr(result[name], "row_splits", None) is not getattr(given[name], "row_splits", 0)


def _placed(old: Field, chosen: tf.Tensor, new: Field) -> Field:
    count = old.nrows(tf.int32) if isinstance(old, tf.RaggedTensor) else tf.size(old)
    places = tf.tensor_scatter_nd_update(
        tf.range(count), chosen[:, None], count + tf.range(tf.size(chosen))
    )
    return tf.gather(tf.concat([old, new], 0), places)
