"""The orders in which a stream goes through its corpus, in position format 3."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus.shelf import Shelf
from tfseq.support import order
from tfseq.support.ragged import row_numbers
from tfseq.support.randomness import mixed, random_numbers

_LOT_RANGE = 2**30


class Picks(NamedTuple):
    """Some examples: their numbers on a shelf, and the pass over its corpus that each is from."""

    number: tf.Tensor
    passes: tf.Tensor


class Order(abc.ABC):
    """Turns places in streams into examples. What it selects is a tuple of vectors."""

    # Whether a plan has to look for copies of an example in a pool.
    may_repeat = False

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    @abc.abstractmethod
    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Any:
        """What lies between these places of each stream."""

    def picks(self, selected: Any) -> Picks:
        return selected

    def for_division(self, selected: Any) -> Any:
        """In the order in which a stretch is divided into pools."""
        return selected

    def bytes_of(self, selected: Any) -> tf.Tensor:
        """About those of each entry."""
        return self._shelf.bytes_of(selected.number)

    def continued(self, shelf: Shelf, seed: int) -> "Order":
        """The order of a later phase, whose shelf may have further corpora."""
        return Strata(shelf, seed)

    def most_bytes(self, taken: Sequence[int], stretches: int) -> int:
        """In a stretch that takes at most so many examples of each stream."""
        pairs = zip(self._shelf.stores, taken, strict=True)
        return sum(_most_bytes(store.bands, count) for store, count in pairs)


class InOrder(Order):
    """One stream, through all of a shelf from its start to its end."""

    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Picks:
        places, size = tf.range(start[0], stop[0]), max(self._shelf.examples, 1)
        return Picks(places % size, places // size)

    def most_bytes(self, taken: Sequence[int], stretches: int) -> int:
        return _most_bytes(self._shelf.bands, taken[0])


class Strata(Order):
    """A stream for each corpus, which takes turns among hundreds of equal parts of it.

    At each turn it takes the next short run of a stratum. So any stretch of the stream has the
    corpus's domains in their true shares, and the next stretch reads on at the same places. Each
    pass shifts the strata, shuffles them, and begins each at another example.
    """

    may_repeat = True

    def __init__(self, shelf: Shelf, seed: int) -> None:
        super().__init__(shelf)
        self._seed, self._sizes = seed, np.maximum(shelf.sizes, 1)
        mean_bytes = np.array([store.text_bytes for store in shelf.stores]) // self._sizes + 1
        most = self._sizes // (order.STRATA * order.FEWEST_TURNS)
        self._runs = np.minimum(most, order.TURN_BYTES // mean_bytes).clip(1, order.TURN_EXAMPLES)
        self._lengths = np.maximum(self._sizes // (order.STRATA * self._runs), 1) * self._runs
        self._strata = self._sizes // self._lengths

    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Picks:
        # Each pass that a stream meets, and each of its strata in their shuffled order.
        met = tf.ragged.range(start // self._sizes, -(-stop // self._sizes))
        keys = random_numbers((self._seed, order.PASS_DRAW), mixed(row_numbers(met), met.values))
        strata = tf.ragged.range(tf.gather(self._strata, row_numbers(met)))
        visit = row_numbers(strata)
        lots = mixed(tf.gather(keys, visit), strata.values)
        ranks = tf.argsort(visit * _LOT_RANGE + lots % _LOT_RANGE, stable=True)
        stratum, rotation = tf.gather(strata.values, ranks), lots // _LOT_RANGE

        # From here on, an entry for each example.
        places = tf.ragged.range(start, stop)
        corpus = row_numbers(places)
        size, run, length, count, first, to_visit = (
            tf.gather(each, corpus)
            for each in (
                *(self._sizes, self._runs, self._lengths, self._strata, self._shelf.starts),
                met.row_starts() - start // self._sizes,
            )
        )
        passes, place = places.values // size, places.values % size
        visit, turn = to_visit + passes, place // run
        slot = tf.gather(strata.row_splits, visit) + turn % count
        inside = (turn // count * run + place % run + tf.gather(rotation, slot)) % length
        # The few examples that equal strata leave over lie between them, and come last.
        spare, own = size - count * length, tf.gather(stratum, slot)
        late = place - count * length
        after = ((late + 1) * count - 1) // tf.maximum(spare, 1) + 1
        number = tf.where(
            late < 0, own * length + own * spare // count + inside, after * length + late
        )
        return Picks(first + (number + tf.gather(keys, visit)) % size, passes)

    def for_division(self, selected: Picks) -> Picks:
        """Shuffled, so that each part has all corpora."""
        return picked(selected, tf.argsort(mixed(*selected), stable=True))


class Continued(Strata):
    """As `Strata`, but the first corpora go on in the order of an earlier position format."""

    def __init__(self, shelf: Shelf, seed: int, earlier: Order, corpora: int) -> None:
        super().__init__(shelf, seed)
        self._earlier, self._corpora = earlier, corpora

    def continued(self, shelf: Shelf, seed: int) -> Order:
        return Continued(shelf, seed, self._earlier, self._corpora)

    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Picks:
        old = self._earlier.select(start[: self._corpora], stop[: self._corpora])
        new = super().select(start, tf.concat([start[: self._corpora], stop[self._corpora :]], 0))
        return Picks(*(tf.concat(x, 0) for x in zip(self._earlier.picks(old), new, strict=True)))


def picked(selected: Any, places: tf.Tensor) -> Any:
    """Some entries of what an order has selected."""
    return type(selected)(*(tf.gather(each, places) for each in selected))


def _most_bytes(bands: np.ndarray, count: int) -> int:
    """Were so many examples to be the longest, as often as they can come."""
    ends, sizes = bands.T
    longest_first = np.argsort(-sizes, stable=True)
    copies = -(-count // max(int(ends[-1]), 1))
    reached = np.minimum((np.diff(ends, prepend=0)[longest_first] * copies).cumsum(), count)
    return int(np.diff(reached, prepend=0) @ sizes[longest_first])
