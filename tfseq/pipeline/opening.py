"""Opens a split: its tokenizers, its stores, its stages, and what they make of a sample."""

import functools
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfseq.config import Config, Mode
from tfseq.corpus import Location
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
from tfseq.pipeline.holdout import DropHeldOut, stores_of
from tfseq.pipeline.stages import stages_for
from tfseq.pipeline.token_rates import tokens_per_example
from tfseq.rows.questions.token_features import check_token_counts
from tfseq.support import order
from tfseq.support.hashing import digest
from tfseq.support.ragged import Examples
from tfseq.support.randomness import PASS
from tfseq.tables.rows import Rows, rows_of
from tfseq.tables.table import Table

# So little text is tokenized in about the time that a note about it takes.
_QUICK_BYTES = 2**20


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
        given, kept = statistics.kept_by_corpus(table["index"], table.is_kept, corpus_sizes)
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
    """All that does not depend on the order in which one phase reads its examples.

    Attributes:
      fingerprints: Hashes of what the updates depend on: "corpus", "plan", "tokenizer:<feature>".
      quotas: Each corpus's examples in an epoch.
      blocks: Those of its stores, in position formats 1 and 2.
      is_reordered: Whether its epochs read a copy of the corpus that is sorted by length.
      summary, sample_counts: What the sample comes to.
    """

    def __init__(self, whole: Config, mode: Mode, position_format: int, phase: int = 0) -> None:
        config = whole.in_phase(mode, phase)
        self.config, self.mode = config, mode
        self.settings, self.batching = config.split(mode), config.batching_for(mode)
        self.encoders = config.encoders(mode)
        self.stores = stores_of(config, mode)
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
        self.is_reordered = mode == "train" and self.batching.order != "shuffled"
        filters = WholeSplitFilters(config, self.stores, whole)
        held_out = DropHeldOut(whole) if whole.holdout and mode == "train" else None
        held = [*self.shelf.columns, Column(PASS, "int64")]
        self.stages = stages_for(
            config, mode, self.settings, self.encoders, held, self.sizes, filters, held_out
        )
        self.filter_digests = filters.digests + ([digest(held_out.fingerprint)] if held_out else [])
        if self.filter_digests:
            self.fingerprints["corpus"] = digest([self.fingerprints["corpus"], self.filter_digests])
        for store in self.stores if config.task == "qa" else ():
            check_token_counts(store, self.stages.context)
        self.quotas = self._quotas()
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
        return self.sample_counts["examples"] == sum(
            size for size, quota in zip(self.sizes, self.quotas, strict=True) if quota
        )

    @functools.cached_property
    def token_rates(self) -> list[Fraction]:
        """By corpus, about how many tokens training gets for an example that it draws."""

        def rate(number: int) -> Fraction:
            def work_out() -> str:
                return str(tokens_per_example(self.shelf, number, self.stages))

            return Fraction(self._remembered(number, f"tokens {number}", work_out))

        weights = (corpus.weight for corpus in self.settings.corpora)
        return [Fraction(0) if weight == 0 else rate(at) for at, weight in enumerate(weights)]

    @property
    def tokens_per_epoch(self) -> Fraction:
        return sum(map(operator.mul, self.quotas, self.token_rates), Fraction(0))

    @property
    def expected_shares(self) -> tuple[list[float], list[float]]:
        """By corpus, its share of the kept examples and of their tokens, going by samples."""
        summary, quotas = self.summary, np.array(self.quotas, float)
        corpus = self.shelf.starts.searchsorted(summary.indices, "right") - 1
        tokens = np.bincount(corpus, np.sum([*summary.lengths.values()], 0), len(quotas))
        kept, tokens = (quotas * x / np.maximum(summary.given, 1) for x in (summary.kept, tokens))
        if self._weighs_tokens:
            tokens = quotas * np.array(self.token_rates, float)
        return (kept / (kept.sum() or 1)).tolist(), (tokens / (tokens.sum() or 1)).tolist()

    @property
    def _weighs_tokens(self) -> bool:
        return self.settings.weight_by == "tokens" and self.settings.is_resampled

    def _quotas(self) -> list[Any]:
        mix = self.sizes, [each.weight for each in self.settings.corpora], self.settings.temperature
        if self.blocks:
            return whole_quotas(*mix)
        return epoch_quotas(*mix, self.token_rates if self._weighs_tokens else None)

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

        return SampleSummary(*self._remembered(0, f"sample {self.format}", work_out))

    def _remembered(self, store: int, key: str, work_out: Callable[[], Any]) -> Any:
        is_quick = self.shelf.examples <= order.SAMPLE_EXAMPLES
        is_quick &= sum(each.text_bytes for each in self.stores) <= _QUICK_BYTES
        # The order of updates rests on it, and a user's code can change in ways that no key shows.
        if self.has_own_code or is_quick:
            return work_out()
        return self.stores[store].entry.remembered(f"{key} {self.cache_key}", work_out)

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

    def locate_all(self, indices: np.ndarray) -> list[Location]:
        """In the order of the corpora's lines, and each once."""
        indices = np.unique(indices)
        parts = np.split(indices, indices.searchsorted(self.shelf.starts[1:-1]))
        own = zip(self.stores, parts, self.shelf.starts, strict=False)
        return [x for store, part, at in own if len(part) for x in store.locate_all(part - at)]

    def values(self, feature: str) -> Iterator[Any]:
        for store in self.stores:
            yield from store.values(feature)


def _listed(values: tf.Tensor) -> list[int]:
    return values.numpy().tolist()
