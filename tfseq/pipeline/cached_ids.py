"""The ids that `prepare` keeps: which stages give them, where they are, and how they are read."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.corpus import Store, cache_folders
from tfseq.corpus.building import whole_manifest
from tfseq.corpus.cache import Entry
from tfseq.corpus.pages import INDEX
from tfseq.corpus.pools import Pools, mean_bytes
from tfseq.corpus.records import Column
from tfseq.corpus.shelf import Shelf
from tfseq.pipeline.opening import OpenSplit
from tfseq.pipeline.pool_reader import PoolReader
from tfseq.rows import cutting
from tfseq.rows.concatenating import CutWhereRowsFill
from tfseq.rows.raw import NumberCorpora
from tfseq.rows.rewriting import ChangeAxis
from tfseq.rows.templates.truncation import TruncateTemplates
from tfseq.support import order, storage
from tfseq.support.log import logger
from tfseq.support.plugins import is_of_unknown_code
from tfseq.support.ragged import Examples
from tfseq.tables.table import MALFORMED, Stage, Table
from tfseq.transforms.step import UNKNOWN_CODE, Step

KIND = "ids"
# A stored column with this prefix flags the examples that were dropped for one reason.
_DROPPED = "dropped:"
# These act on a feature's ids only after they are made.
_LATER_KEYS = {"max_length", "overflow", "pad_to", "embedding_rows", "infer_padding", "sampling"}
# These look at no id of a plain text.
_BLIND_STAGES = (
    *(cutting.DropEmpty, cutting.CheckLengths, cutting.DropUntrained, cutting.ChooseRows),
    *(cutting.SplitIntoPieces, cutting.Frame, CutWhereRowsFill, ChangeAxis),
    *(NumberCorpora, TruncateTemplates),
)


def is_one_text(columns: list[Column]) -> bool:
    """Whether these stored columns have one list of ids. Only such a store gets an outline."""
    return [each.rank for each in columns if each.rank] == [1]


class CachedIds:
    """The results of a split's steady stages: those up to the tokenizers that never vary.

    Each corpus's are a store of their own, which other mixes with that corpus find too.

    Attributes:
      features: The text features whose ids depend on steady stages alone.
      left_out: By text feature that is not among those, the reason.
    """

    def __init__(self, split: OpenSplit, shelf: Shelf) -> None:
        """`shelf` is the one that the split's epochs read."""
        self._split, self.shelf, stages = split, shelf, split.stages
        causes = _unsteady_stages(split)
        self._steady = [stage for stage, cause in causes.items() if not cause]
        self.features = [name for stage in self._steady for name in stage.tokenizes]
        self.left_out = {name: why for x, why in causes.items() if why for name in x.tokenizes}
        self._is_everything = len(self._steady) == len(causes)
        # A transform of ids is also given the texts, such as those of a template's fields.
        later = {name for stage in stages if stage not in causes for name in stage.reads}
        texts = {name for name, each in stages.schema.columns.items() if each.dtype == tf.string}
        self._reads_text = not self._is_everything or bool(later & texts)
        self._of_tokenizers = {
            k: x for each in self._steady if each.tokenizes for k, x in each.writes.items()
        }

    def entries(self) -> list[Entry]:
        """The place of each store's ids, whether they are there yet or not."""
        shared, constants = self._settings(), self._split.settings.all_constants
        entries = []
        for store, first, own in zip(self.shelf.stores, self.shelf.starts, constants, strict=False):
            span = int(first), int(first) + store.examples
            steps = [x for x in self._steady if isinstance(x, Step) and x.is_for(span)]
            family = [KIND, store.entry.family, shared, [x.plugin.settings() for x in steps], own]
            # The files' content counts, and not their times, so a copy or a `touch` costs no ids.
            own_stages = (x.fingerprint for x in self._steady if not isinstance(x, Step))
            state = [store.fingerprint, list(filter(None, own_stages))]
            state += [self._split.cache_key] if self._split.is_reordered else []
            state += [each.fingerprint_for(span) for each in steps if not self._split.is_reordered]
            folder = cache_folders.folder_for(store.entry.cache, family, state)
            entries.append(Entry(folder, KIND, {}, store.entry.paths))
        return entries

    def is_drawn(self, number: int) -> bool:
        """Whether this phase reads a store of the shelf."""
        return bool(self._split.is_reordered or self._split.quotas[number])

    def tokenize(self, number: tf.Tensor, ahead: float) -> Examples:
        """Graph ops: the columns to store for these examples of the shelf."""
        stages = self._split.stages
        table = stages.run(stages.table_of(self.shelf.read(number, ahead)), self._steady)
        if not self._is_everything:
            return {name: table[name] for name in self._of_tokenizers}
        numbers = {name: each for name, each in table.columns.items() if each.dtype != tf.string}
        if not self._split.is_reordered:
            del numbers[INDEX.name]
        return numbers | {_DROPPED + k: x for k, x in table.dropped.items() if k != MALFORMED}

    def columns(self, tokenized: Examples) -> list[Column]:
        """How the result of `tokenize` is stored. Most vocabularies need two bytes for an id."""
        narrow = [k for k, x in self._of_tokenizers.items() if x.bounds and x.bounds[1] < 2**16]
        return [
            Column(name, "uint16" if name in narrow else each.dtype.name, each.shape.rank - 1)
            for name, each in tokenized.items()
        ]

    def reader(self, pools: Pools) -> PoolReader:
        """It reads the ids if those of all corpora are there, and else the text."""
        split, online = self._split, PoolReader(pools, self._split.stages)
        entries = self.entries() if self.features else []
        wanted = [entry for number, entry in enumerate(entries) if self.is_drawn(number)]
        if not wanted:
            return online
        cache = wanted[0].cache
        manifests = dict(
            zip(wanted, storage.side_by_side(cache, whole_manifest, wanted), strict=True)
        )
        if not all(manifests.values()):
            self._warn_if_begun([each for each in wanted if not manifests[each]], len(wanted))
            return online

        # A corpus that is not drawn needs no ids.
        stores = [
            Store(entry, manifest) if (manifest := manifests.get(entry)) else text
            for entry, text in zip(entries, self.shelf.stores, strict=True)
        ]
        own = (store for store in stores if store.entry in manifests)
        columns = list(dict.fromkeys(each for store in own for each in store.columns))
        if self._reads_text:
            columns = [each for each in columns if each.name in self._of_tokenizers]
        flags = {each.name: False for each in columns if each.name.startswith(_DROPPED)}
        types = {name: each.dtype for name, each in self._of_tokenizers.items()}
        shelf = _IdShelf(stores, columns, flags, types, self.shelf if self._reads_text else None)
        logger.info(f"data.{split.mode}: reading the prepared ids of {', '.join(self.features)}.")
        reader = PoolReader(
            pools.on(shelf), self._last_table, tuple(self.features), self._reads_text
        )
        if not self._plans_from_lengths(columns):
            return reader
        (ids,) = (each for each in columns if each.rank)
        lengths = [Column(ids.name, "int32") if each.rank else each for each in columns]
        outlines = Shelf(stores, lengths, flags, of_outlines=True)
        last_table = functools.partial(self._unread_table, ids.name, shelf)
        return reader._replace(
            sparing=reader._replace(pools=pools.on(outlines), last_table=last_table)
        )

    def _plans_from_lengths(self, columns: list[Column]) -> bool:
        """Whether the pools are of long documents, whose ids are only cut and put into rows."""
        split = self._split
        later = [stage for stage in split.stages if stage not in self._steady]
        is_long = mean_bytes(split.shelf, split.quotas) > order.POOL_BYTES_PER_EXAMPLE
        is_plain = is_one_text(columns) and all(isinstance(x, _BLIND_STAGES) for x in later)
        return is_long and is_plain and not (self._reads_text or split.is_reordered)

    def _unread_table(self, name: str, shelf: Shelf, examples: Examples) -> Table:
        def read(places: tf.Tensor) -> tf.RaggedTensor:
            return shelf.read(tf.gather(examples[INDEX.name], places))[name]

        lengths, nothing = tf.cast(examples[name], tf.int64), tf.zeros([0], tf.int32)
        ids = tf.RaggedTensor.from_row_lengths(nothing, lengths, validate=False)
        return self._last_table(examples | {name: ids}, {name: read})

    def _last_table(self, examples: Examples, unread: Mapping[str, Any] = {}) -> Table:
        stages = self._split.stages
        # With the text at hand, the steady transforms run again: later stages need their results.
        done = [stage for stage in self._steady if stage.tokenizes or not self._reads_text]
        flags = [name for name in examples if name.startswith(_DROPPED)]
        table = stages.table_of(
            {name: each for name, each in examples.items() if name not in flags},
            {name.removeprefix(_DROPPED): examples[name] for name in flags},
        )
        table = dataclasses.replace(table, unread=unread)
        return stages.run(table, [stage for stage in stages if stage not in done])

    def _settings(self) -> list[Any]:
        """What tells these ids from those of another config. Both may be kept side by side."""
        split = self._split
        features = {
            name: each.model_dump(exclude_defaults=True, exclude={"tokenizer", *_LATER_KEYS})
            for name, each in split.config.features.items()
        }
        tokenizers = {key: each for key, each in split.fingerprints.items() if ":" in key}
        ends = [each.eos_after_cut for each in split.encoders.values()]
        held = [each for each in self.shelf.columns if each.name != "weight"]
        of_split = [split.mode, split.config.task, held, split.config.holdout]
        return [of_split, features, tokenizers, ends, self.features, self._is_everything]

    def _warn_if_begun(self, missing: list[Entry], corpora: int) -> None:
        begun = cache_folders.versions_of([each.folder for each in missing])
        fault = "are from before a change to the files, or to code that reads them"
        if len(missing) < corpora or any(each.folder in begun for each in missing):
            fault = f"are not complete, for {os.path.basename([*missing[0].paths, 'records'][0])}"
        elif not begun:
            return
        logger.warning(
            f"The prepared ids of data.{self._split.mode} {fault}. The text is tokenized as it is "
            "read, with the same result. To be faster, run `tfseq prepare`."
        )


class _IdShelf(Shelf):
    """Gives ids in their own `types` again, beside all that a shelf of their `texts` gives."""

    def __init__(
        self,
        stores: list[Store],
        columns: list[Column],
        defaults: dict[str, Any],
        types: dict[str, tf.DType],
        texts: Shelf | None,
    ) -> None:
        super().__init__(stores, columns, defaults)
        self._types, self._texts = types, texts

    def read(self, index: tf.Tensor, ahead: float = 0.0) -> Examples:
        ahead /= 2 if self._texts else 1
        stored = super().read(index, ahead)
        ids = {name: tf.cast(stored[name], dtype) for name, dtype in self._types.items()}
        return (self._texts.read(index, ahead) if self._texts else stored) | ids


def _unsteady_stages(split: OpenSplit) -> dict[Stage, str | None]:
    """For each stage up to the tokenizers, why its results may vary, or None if they cannot."""
    causes: dict[Stage, str | None] = {}
    of_columns: dict[str, str] = {}
    # A user's step may fail on what an earlier filter drops, so it never runs without that.
    of_filters = None
    for stage in split.stages:
        if stage.phase not in ("text", "tokenize"):
            continue
        cause = _cause_for_all(split) if stage.tokenizes else stage.why_unsteady
        cause = cause or next(
            (why for name, why in of_columns.items() if name in stage.reads), None
        )
        causes[stage] = cause = cause or (of_filters if stage.is_users else None)
        if cause:
            of_columns = dict.fromkeys(stage.writes, cause) | of_columns
            of_filters = of_filters or (cause if stage.is_filter else None)
    return causes


def _cause_for_all(split: OpenSplit) -> str | None:
    for name, settings in split.config.tokenizers.items():
        if is_of_unknown_code(settings.cache_key()):
            return f"the tokenizer of {name} {UNKNOWN_CODE}"
    for step in split.stages.steps if split.is_reordered else ():
        if cause := step.why_unknown:
            return f"batching.order sorts after the transform {step.plugin.name}, which {cause}"
    return None
