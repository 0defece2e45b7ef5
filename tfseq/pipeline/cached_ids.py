"""The ids that `prepare` keeps: which stages give them, where they are, and how they are read."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.corpus import cache_folders
from tfseq.corpus.cache import Entry
from tfseq.corpus.pools import Pools
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.token_store import LAYOUT_VERSION, IdColumn, IdShelf, IdStore
from tfseq.pipeline.opening import OpenSplit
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


class PoolReader(NamedTuple):
    """Pools, and what makes the last table of the examples that they read."""

    pools: Pools
    last_table: Callable[[Examples], Table]
    # The text features whose ids are read, and not made anew.
    prepared: tuple[str, ...] = ()
    reads_text: bool = True


class CachedIds:
    """The results of a split's steady stages: those up to the tokenizers that never vary.

    Attributes:
      features: The text features whose ids depend on steady stages alone.
      left_out: By text feature that is not among those, the reason.
    """

    def __init__(self, split: OpenSplit, shelf: Shelf) -> None:
        """`shelf` is the one that the split's epochs read."""
        self._split, self._shelf, stages = split, shelf, split.stages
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

        entries = [store.entry for store in shelf.stores]
        # The files' content counts, and not their times, so a copy or a `touch` costs no ids.
        state = [split.fingerprints["corpus"], [stage.fingerprint for stage in self._steady]]
        self.folder = cache_folders.folder_for(
            entries[0].folder.parent,
            [KIND, [each.family for each in entries], self._settings()],
            [LAYOUT_VERSION, state, split.is_reordered and split.cache_key],
        )

    def store(self) -> IdStore:
        """Makes its folder, if there is none."""
        return IdStore(Entry(self.folder, KIND, {}), self._shelf)

    def tokenize(self, blocks: tf.Tensor) -> Examples:
        """Graph ops: the columns to store for these blocks."""
        stages = self._split.stages
        table = stages.run(stages.table_of(self._shelf.read_whole(blocks)), self._steady)
        if not self._is_everything:
            return {name: table[name] for name in self._of_tokenizers}
        numbers = {name: each for name, each in table.columns.items() if each.dtype != tf.string}
        return numbers | {_DROPPED + k: x for k, x in table.dropped.items() if k != MALFORMED}

    def columns(self, tokenized: Examples) -> list[IdColumn]:
        """How the result of `tokenize` is stored. Most vocabularies need two bytes for an id."""
        narrow = [k for k, x in self._of_tokenizers.items() if x.bounds and x.bounds[1] < 2**16]
        return [
            IdColumn(
                name, x.shape.rank - 1, x.dtype.name, "uint16" if name in narrow else x.dtype.name
            )
            for name, x in tokenized.items()
        ]

    def reader(self, pools: Pools) -> PoolReader:
        """It reads the ids if all of them are there, and else the text."""
        split, online = self._split, PoolReader(pools, self._split.stages)
        if not (self.features and self.folder.exists()):
            if any(self.folder.parent.glob(f"{cache_folders.family_of(self.folder)}-*")):
                self._warn("are from before a change to the files, or to code that reads them")
            return online
        store = self.store()
        described, parts = store.entry.load(), [each.load() for each in store.parts]
        whole = [each for each in parts if each]
        if not described or len(whole) < len(parts):
            self._warn(f"are not complete: {len(whole)} of {len(parts)} parts are there and intact")
            return online

        columns = [IdColumn(*each) for each in described["columns"]]
        if self._reads_text:
            columns = [each for each in columns if each.name in self._of_tokenizers]
        read = store.reader(columns, whole)

        def read_both(blocks: tf.Tensor) -> Examples:
            return self._shelf.read_whole(blocks) | read(blocks)

        shelf = IdShelf(self._shelf, read_both if self._reads_text else read)
        logger.info(f"data.{split.mode}: reading the prepared ids of {', '.join(self.features)}.")
        return PoolReader(pools.on(shelf), self._last_table, tuple(self.features), self._reads_text)

    def _last_table(self, examples: Examples) -> Table:
        stages = self._split.stages
        # With the text at hand, the steady transforms run again: later stages need their results.
        done = [stage for stage in self._steady if stage.tokenizes or not self._reads_text]
        flags = [name for name in examples if name.startswith(_DROPPED)]
        table = stages.table_of(
            {name: each for name, each in examples.items() if name not in flags},
            {name.removeprefix(_DROPPED): examples[name] for name in flags},
        )
        return stages.run(table, [stage for stage in stages if stage not in done])

    def _settings(self) -> list[Any]:
        """What tells these ids from those of another config. Both may be kept side by side."""
        split = self._split
        features = {
            name: each.model_dump(exclude_defaults=True, exclude={"tokenizer", *_LATER_KEYS})
            for name, each in split.config.features.items()
        }
        tokenizers = {key: each for key, each in split.fingerprints.items() if ":" in key}
        steps = [each.plugin.settings() for each in self._steady if isinstance(each, Step)]
        ends = [each.eos_after_cut for each in split.encoders.values()]
        of_split = [split.mode, split.config.task, split.settings.all_constants]
        return [of_split, features, tokenizers, steps, ends, self.features, self._is_everything]

    def _warn(self, fault: str) -> None:
        logger.warning(
            f"The prepared ids of data.{self._split.mode} {fault}. The text is tokenized as it is "
            "read, with the same result. To be faster, run `tfseq prepare`."
        )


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
