"""A split's stores side by side, read by one graph however many there are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.corpus.pages import INDEX, MALFORMED, PAGE_EXAMPLES
from tfseq.corpus.records import Column
from tfseq.corpus.shard_reader import ShardReader
from tfseq.corpus.store import Store
from tfseq.errors import DataError
from tfseq.support.graphs import in_turns
from tfseq.support.packed_texts import edges_of
from tfseq.support.ragged import Examples

# With more stores, each gives few examples of each page, and the pages are read in turns.
_MOST_STORES_AT_ONCE, _PLACES_AT_ONCE = 8, 2**11


class Shelf:
    """Numbers examples across the stores.

    Attributes:
      sizes: The examples of each store.
      starts: By store, and one more: the number of its first example.
      columns: What `read` gives.
      bands: As in a store.
    """

    def __init__(
        self,
        stores: Sequence[Store],
        columns: Sequence[Column] | None = None,
        defaults: Mapping[str, Any] = {},
        of_outlines: bool = False,
    ) -> None:
        """By default it reads all columns that the stores share. Some may lack the `defaults`."""
        self.stores = stores
        self.sizes = np.array([store.examples for store in stores], np.int64)
        self.starts = edges_of(self.sizes)
        self.examples = int(self.starts[-1])
        self._stored = [*shared_columns(stores), MALFORMED] if columns is None else list(columns)
        self.columns = list(dict.fromkeys([*self._stored, INDEX]))
        self._defaults = {
            name: value
            for name, value in {"weight": 1.0, **defaults}.items()
            if not all(any(each.name == name for each in store.columns) for store in stores)
        }
        sections = [store.outline if of_outlines else store.sections for store in stores]
        # A store without an outline is one that no pool draws from.
        sections = [
            own if len(own) else x.sections for own, x in zip(sections, stores, strict=True)
        ]
        firsts = edges_of(np.array([len(store.shards) for store in stores]))
        self._reader = ShardReader(
            [shard for store in stores for shard in store.shards],
            np.concatenate(
                [each + [at, 0, 0, 0] for each, at in zip(sections, firsts, strict=False)]
            ),
        )
        self.bands = np.concatenate(
            [store.bands + [at, 0] for store, at in zip(stores, self.starts, strict=False)]
        )

    def bytes_of(self, index: tf.Tensor) -> tf.Tensor:
        """Graph ops: about how many bytes each of these examples has, going by its neighbours."""
        ends, sizes = self.bands.T
        return tf.gather(sizes, tf.searchsorted(ends, index, side="right"))

    def read(self, index: tf.Tensor, ahead: float = 0.0) -> Examples:
        """Graph ops: these examples, by column. See `ShardReader.read`."""
        is_wide = len(self.stores) > _MOST_STORES_AT_ONCE
        # A store that is sorted by length has an `index` of its own.
        return {INDEX.name: index} | (self._read_in_turns if is_wide else self._read)(index, ahead)

    def _read(self, index: tf.Tensor, ahead: float | tf.Tensor) -> Examples:
        return self._reader.read(index, self._stored, self._defaults, ahead)

    def _read_in_turns(self, index: tf.Tensor, ahead: float) -> Examples:
        is_new = tf.abs(index - tf.roll(index, 1, 0)) > PAGE_EXAMPLES // 4
        turn = tf.cumsum(tf.cast(is_new, tf.int64)) // _PLACES_AT_ONCE
        turns = tf.reduce_max(tf.concat([[0], turn], 0)) + 1
        share = ahead / tf.cast(turns, tf.float32)
        return in_turns(turns, lambda at: self._read(tf.boolean_mask(index, turn == at), share))


def shared_columns(stores: Sequence[Store]) -> list[Column]:
    """The columns that every store has, and `weight` if any has."""
    filled = [store for store in stores if store.examples] or stores
    shared: dict[str, Column] = {}
    for column in (column for store in filled for column in store.columns):
        first = shared.setdefault(column.name, column)
        if first != column:
            raise DataError(
                f"{column.name} has rank {first.rank} in one corpus and {column.rank} in another. "
                "Nest them alike, and set the feature's `rank`."
            )
    return [
        column
        for column in shared.values()
        if column.name == "weight" or all(column in store.columns for store in filled)
    ]
