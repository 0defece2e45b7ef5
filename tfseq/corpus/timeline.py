"""Says, for any stretch of any epoch, how far each corpus has been read.

Each corpus is an endless stream of passes, and gives each epoch its quota of examples. An epoch
is cut into equal stretches. So numbers alone tell what a stretch holds, with no state.
"""

import copy
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfseq.support import order

# Streams are counted in fractions of an example, so that a tiny share is not rounded away.
_ONE = order.SHARE_UNITS
ENDLESS = 2**62


class Handover(NamedTuple):
    """Where a phase begins: after the share `done` of an epoch, at this pool of it."""

    epoch: int = 0
    pool: int = 0
    done: Fraction = Fraction(0)
    # By corpus of the phase before: where its stream stands, its quota, and the rest of that.
    streams: Sequence[tuple[int, int, int]] = ()


class Timeline:
    """That of one phase. Its stretches are counted from 0, through all its epochs.

    Attributes:
      stretches: Those of a whole epoch.
      length: Those of the phase.
      last: The epoch and the number of the last, if the phase ends.
      is_cut: Whether it ends in the middle of that.
    """

    def __init__(
        self,
        quotas: Sequence[Fraction | int],
        size: int,
        begin: Handover = Handover(),  # noqa: B008 (it is immutable)
        rounds_down: bool = False,
    ) -> None:
        """A stretch has about `size` examples. Position formats 1 and 2 round its edges down."""
        self.quotas, self.examples, self.begin = list(quotas), round(sum(quotas)), begin
        self.stretches = max(1, math.ceil(self.examples / size))
        self._first_stretches = max(1, math.ceil((1 - begin.done) * self.examples / size))
        self.length, self.last, self.is_cut = ENDLESS, (ENDLESS, 0), False
        self._quotas = [round(each * _ONE) for each in quotas]
        fresh = (0 if rounds_down else _ONE // 2, -1, 0)
        streams = [*begin.streams, *[fresh] * (len(quotas) - len(begin.streams))]
        self._origins = [origin for origin, *_ in streams]
        # A corpus that keeps its quota gives just the rest of it, so its passes stay epochs.
        self._first_quotas = [
            rest if quota == earlier else math.floor(quota * (1 - begin.done))
            for quota, (_, earlier, rest) in zip(self._quotas, streams, strict=True)
        ]
        self._limits = [ENDLESS] * len(quotas)
        self._end: tuple[int, Fraction] | None = None

    @property
    def most_taken(self) -> list[int]:
        """By corpus, the most examples in a stretch."""
        return [
            -(-max(-(-quota // self.stretches), -(-first // self._first_stretches)) // _ONE)
            for quota, first in zip(self._quotas, self._first_quotas, strict=True)
        ]

    def keeps_passes_apart(self, sizes: Sequence[int]) -> bool:
        """Whether each corpus is either unused, or has a pass in each epoch."""
        return all(
            not quota or (quota == size * _ONE and (origin + first) // _ONE % size == 0)
            for size, quota, origin, first in zip(
                sizes, self._quotas, self._origins, self._first_quotas, strict=True
            )
        )

    def count_at(self, epoch: int, stretch: int) -> int:
        """The stretches before this one. In the first epoch they count from the phase's start."""
        if epoch <= self.begin.epoch:
            return stretch if epoch == self.begin.epoch else 0
        return self._first_stretches + (epoch - self.begin.epoch - 1) * self.stretches + stretch

    def stretches_in(self, epoch: int) -> int:
        return self._first_stretches if epoch == self.begin.epoch else self.stretches

    def at(self, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        """Graph ops: a stretch's epoch, its number there, and by corpus its start and its stop."""
        origins, quotas, firsts = (
            np.array(each, np.int64) for each in (self._origins, self._quotas, self._first_quotas)
        )
        is_first, later = count < self._first_stretches, count - self._first_stretches
        epochs = tf.where(is_first, tf.zeros_like(count), later // self.stretches + 1)
        stretch = tf.where(is_first, count, later % self.stretches)
        parts = tf.where(is_first, np.int64(self._first_stretches), np.int64(self.stretches))
        base = tf.where(is_first, origins, origins + firsts + (epochs - 1) * quotas)
        quota = tf.where(is_first, firsts, quotas)
        # As edge * quota // parts, which would overflow in a large corpus.
        start, stop = (
            (base + edge * (quota // parts) + edge * (quota % parts) // parts) // _ONE
            for edge in (stretch, stretch + 1)
        )
        return self.begin.epoch + epochs, stretch, start, tf.minimum(stop, self._limits)

    def epochs_through(self, epoch: int, stretch: int) -> Fraction:
        """How long the phase has lasted by the end of this stretch."""
        share, done = Fraction(stretch + 1, self.stretches_in(epoch)), self.begin.done
        later = epoch - self.begin.epoch
        return later + share - done if later else share * (1 - done)

    def lasting(self, epochs: Fraction) -> Self:
        """The same stretches, up to the end of so many epochs, which are more than 0."""
        ended, reached = copy.copy(self), self.begin.done + epochs
        later = math.ceil(reached) - 1
        share = reached - later if later else epochs / (1 - self.begin.done)
        stretches = share * self.stretches_in(self.begin.epoch + later)
        ended.last = self.begin.epoch + later, math.ceil(stretches) - 1
        ended.length = self.count_at(*ended.last) + 1
        ended.is_cut, ended._end = stretches.denominator > 1, (later, share)
        ended._limits = [origin // _ONE for origin, *_ in ended._streams_at_end()]
        return ended

    def handover(self, pools_per_stretch: int) -> Handover:
        """Where the next phase begins."""
        assert self._end, "only a phase that ends has another after it"
        (later, share), begin = self._end, self.begin
        if share == 1:
            streams = [(origin, quota, quota) for origin, quota, _ in self._streams_at_end()]
            return Handover(begin.epoch + later + 1, streams=streams)
        pools = math.ceil(share * self.stretches_in(begin.epoch + later)) * pools_per_stretch
        if later:
            return Handover(begin.epoch + later, pools, share, self._streams_at_end())
        done = begin.done + share * (1 - begin.done)
        return Handover(begin.epoch, begin.pool + pools, done, self._streams_at_end())

    def _streams_at_end(self) -> list[tuple[int, int, int]]:
        assert self._end
        (later, share), streams = self._end, []
        for origin, quota, first in zip(
            self._origins, self._quotas, self._first_quotas, strict=True
        ):
            base, own = (origin + first + (later - 1) * quota, quota) if later else (origin, first)
            given = math.floor(own * share)
            streams.append((base + given, quota, own - given))
        return streams
