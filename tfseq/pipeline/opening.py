"""Opens a split: its tokenizers, its stores, its stages, and what they make of a sample."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import tensorflow as tf

from tfseq.config import Config, Mode
from tfseq.corpus import Location, open_stores
from tfseq.corpus.blocks.mixing import whole_quotas
from tfseq.corpus.blocks.sample import sample_each, sample_mix
from tfseq.corpus.blocks.table import Blocks, BlockTable
from tfseq.corpus.pools import mean_bytes
from tfseq.corpus.records import Column
from tfseq.corpus.sample import sample_of
from tfseq.corpus.shard_reader import reading_now
from tfseq.corpus.shares import epoch_quotas
from tfseq.corpus.shelf import Shelf
from tfseq.errors import DataError
from tfseq.pipeline import position, statistics
from tfseq.pipeline.filtering import WholeSplitFilters
from tfseq.pipeline.stages import stages_for
from tfseq.rows.questions.token_features import check_token_counts
from tfseq.support import order
from tfseq.support.hashing import digest
from tfseq.support.ragged import Examples
from tfseq.support.randomness import PASS
from tfseq.tables.rows import Rows, rows_of
from tfseq.tables.table import Table


class SampleSummary(NamedTuple):
    """All that pools, buckets, checks and the log need of the rows of a split's sample."""

    # As in `input_fn.stats()`.
    counts: dict[str, Any]
    # By corpus: its examples in the sample, and how many of those are kept.
    given: list[int]
    kept: list[int]
    # By row.
    indices: list[int]
    sizes: list[int]
    lengths: dict[str, list[int]]

    @classmethod
    def of(cls, table: Table, corpus_sizes: list[int]) -> Self:
        given, kept = statistics.kept_by_corpus(table, corpus_sizes)
        rows = rows_of(table)
        return cls(
            statistics.as_integers(statistics.count(table.outcomes)),
            _listed(given),
            _listed(kept),
            _listed(rows.fields["index"]),
            _listed(rows.sizes),
            {name: _listed(each) for name, each in rows.lengths.items()},
        )

    @property
    def rows(self) -> Rows:
        """The sample's rows, with no field but `index`."""
        lengths = {name: tf.constant(each, tf.int32) for name, each in self.lengths.items()}
        index = tf.constant(self.indices, tf.int64)
        return Rows({"index": index}, lengths, tf.constant(self.sizes, tf.int32))


class OpenSplit:
    """All that does not depend on the order in which the examples are read.

    Attributes:
      fingerprints: Hashes of what the updates depend on: "corpus", "plan", "tokenizer:<feature>".
      quotas: Each corpus's examples in an epoch.
      blocks: Those of its stores, in position formats 1 and 2.
      is_reordered: Whether its epochs read a copy of the corpus that is sorted by length.
      summary, sample_counts: What the sample comes to.
    """

    def __init__(self, config: Config, mode: Mode, position_format: int) -> None:
        self.config, self.mode = config, mode
        self.settings, self.batching = config.split(mode), config.batching_for(mode)
        self.encoders = config.encoders(mode)
        self.stores = open_stores(config.sources(mode), config.cache_dir, config.runner)
        self.sizes, self.format = [store.examples for store in self.stores], position_format
        has_blocks = position_format < position.NEWEST_FORMAT
        self.blocks = BlockTable(list(map(Blocks, self.stores))) if has_blocks else None
        hashed = self.blocks.corpora if self.blocks else self.stores
        self.fingerprints = {
            "corpus": digest([each.fingerprint for each in hashed]),
            "plan": position.plan_fingerprint(config, mode),
            **{
                f"tokenizer:{name}": encoder.tokenizer.fingerprint
                for name, encoder in self.encoders.items()
                if encoder.tokenizer
            },
        }
        self.shelf = Shelf(self.stores)
        weights = [corpus.weight for corpus in self.settings.corpora]
        shared_out = whole_quotas if self.blocks else epoch_quotas
        self.quotas: list[Any] = shared_out(self.sizes, weights, self.settings.temperature)
        self.is_reordered = mode == "train" and self.batching.order != "shuffled"
        filters = WholeSplitFilters(config, self.stores)
        held = [*self.shelf.columns, Column(PASS, "int64")]
        self.stages = stages_for(
            config, mode, self.settings, self.encoders, held, self.sizes, filters
        )
        self.filter_digests = filters.digests
        if filters.digests:
            self.fingerprints["corpus"] = digest([self.fingerprints["corpus"], filters.digests])
        for store in self.stores if config.task == "qa" else ():
            check_token_counts(store, self.stages.context)
        self.summary = self._summary()
        self.sample_counts = self.summary.counts

    @functools.cached_property
    def sample(self) -> Examples:
        """Evenly spread raw examples."""
        if not self.blocks:
            numbers = sample_of(self.shelf, self.quotas)
        elif self.format > 1 and len(self.stores) > 1:
            numbers = sample_mix(self.blocks, self.quotas, mean_bytes(self.shelf, self.quotas))
        else:
            numbers = sample_each(self.blocks)
        with reading_now():
            examples = self.shelf.read(tf.constant(numbers, tf.int64))
            return examples | {PASS: tf.zeros_like(examples["index"])}

    @functools.cached_property
    def sample_table(self) -> Table:
        """The last table of the sample."""
        with tf.init_scope(), tf.device("CPU"):
            return self.stages(self.sample)

    @property
    def sample_is_whole(self) -> bool:
        return self.sample_counts["examples"] == sum(self.sizes)

    @property
    def corpus_names(self) -> list[str]:
        """Empty for a lone corpus without a name."""
        corpora = self.settings.corpora
        return self.settings.corpus_names if len(corpora) > 1 or corpora[0].name else []

    @functools.cached_property
    def has_own_code(self) -> bool:
        """Whether a user's tokenizer or transform has a part in its rows."""
        return any(each.cache_key() for each in self.config.tokenizers.values()) or any(
            not each.is_built_in for each in self.settings.all_transforms
        )

    @functools.cached_property
    def cache_key(self) -> str:
        """For what is worked out from the rows. Unlike a position's check, it knows the code."""
        corpus = [[store.fingerprint for store in self.stores], self.filter_digests]
        stages = [each.fingerprint for each in self.stages]
        return digest([self.mode, self.fingerprints | {"corpus": corpus}, stages])

    def _summary(self) -> SampleSummary:
        def work_out() -> SampleSummary:
            return SampleSummary.of(self.sample_table, self.sizes)

        # The order of updates rests on it, and a user's code can change in ways that no key shows.
        if self.has_own_code or self.shelf.examples <= order.SAMPLE_EXAMPLES:
            return work_out()
        key = f"sample {self.format} {self.cache_key}"
        return SampleSummary(*self.stores[0].entry.remembered(key, work_out))

    def locate(self, index: int | tf.Tensor) -> Location:
        rest = int(index)
        for store in self.stores:
            if 0 <= rest < store.examples:
                return store.locate(rest)
            rest -= store.examples
        raise DataError(
            f"index is {int(index)}, but data.{self.mode} has {sum(self.sizes):,} "
            "examples, numbered from 0. A filler row has index -1 and no source."
        )

    def values(self, feature: str) -> Iterator[Any]:
        for store in self.stores:
            yield from store.values(feature)


def _listed(values: tf.Tensor) -> list[int]:
    return values.numpy().tolist()
