"""Finds once, and keeps beside the store, what a filter over the whole split drops."""

import hashlib
import itertools
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.config import MODES, Config
from tfseq.corpus import Store, open_store
from tfseq.corpus.cache import Manifest, derived_entry
from tfseq.corpus.pools import Pools
from tfseq.corpus.shelf import Shelf
from tfseq.pipeline.stream import scan
from tfseq.support.ragged import Examples
from tfseq.transforms.base import Columns
from tfseq.transforms.step import Step
from tfseq.transforms.whole_split import Measure

# Short runs take little memory, and are no slower than whole pools.
_RUN_BYTES = 2**21


class Sieve:
    """Gives each `SplitFilter` of the training split its examples.

    Attributes:
      digests: A hash of each set of dropped examples that other splits have decided.
    """

    def __init__(self, config: Config, stores: Sequence[Store]) -> None:
        self._config, self._stores = config, stores
        self.digests: list[str] = []

    def __call__(self, step: Step) -> bytes:
        config, stores, own = self._config, self._stores, step.function
        modes = [mode for mode in MODES if mode != "train" and config.has_data(mode)]
        held_out = [
            open_store(source, config.cache_dir)
            for mode in modes
            if own.reads_held_out
            for source in config.sources(mode)
        ]
        edges = list(itertools.accumulate((store.examples for store in stores), initial=0))
        by_span = dict(zip(itertools.pairwise(edges), ([store] for store in stores), strict=True))
        # A corpus's own filter looks at that corpus alone.
        parts = {span: by_span[span] for span in step.spans or ()} or {(0, edges[-1]): [*stores]}

        def build(path: str) -> Manifest:
            dropped = np.zeros(edges[-1], bool)
            for (start, end), part in parts.items():
                if end > start:
                    dropped[start:end] = own.find(_Examples(step, part, held_out))
            pathlib.Path(path).write_bytes(np.packbits(dropped, bitorder="little").tobytes())
            return {}

        tokenizers = step.surroundings.tokenizers if own.tokenizes else {}
        state = [
            step.plugin.cache_key,
            [store.fingerprint for store in held_out],
            [each.fingerprint for each in tokenizers.values()],
            [each.cache_key() for each in config.tokenizers.values() if tokenizers],
        ]
        purpose = ["dropped", step.plugin.settings(), list(parts)]
        entry = derived_entry([store.entry for store in stores], purpose, state)
        entry.load_or_build(build)
        bits = entry.blocks.read_bytes()
        if own.reads_held_out:
            self.digests.append(hashlib.sha256(bits).hexdigest())
        return bits


class _Examples:
    """A `WholeSplit` that reads from stores."""

    def __init__(self, step: Step, stores: Sequence[Store], held_out: Sequence[Store]) -> None:
        self._step, self._stores, self._held_out = step, stores, held_out
        self.fault = step.plugin.fault

    def __len__(self) -> int:
        return sum(store.examples for store in self._stores)

    def measured(self, measure: Measure) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index, malformed, values in self._scan(self._stores, measure):
            yield index[~malformed], values[~malformed]

    def held_out(self, measure: Callable[[Columns], Mapping[str, tf.Tensor]]) -> Iterator[Mapping]:
        # One by one, since they need not hold the same features.
        for store in self._held_out:
            yield from (values for _, _, values in self._scan([store], measure))

    def _scan(self, stores: Sequence[Store], measure: Callable[[Columns], Any]) -> Iterator[Any]:
        def measured(examples: Examples, _: tf.Tensor) -> Any:
            return examples["index"], examples["malformed"], measure(self._step.columns(examples))

        count = sum(store.examples for store in stores)
        size = count * _RUN_BYTES // (sum(store.text_bytes for store in stores) + count + 1)
        purpose = f"Finding what {self._step.plugin.name} drops"
        return scan(Pools(Shelf(stores), size + 1), measured, purpose)
