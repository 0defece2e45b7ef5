"""Decides each pool's check, and where a position goes on.

A pool's check is that of its config and corpus, but for two cases in which these do not tell what
its updates hold. With a user's code, the check covers the pool's plan too. And where the release
of position format 2 made other rows, the check is marked, so that its positions are known.
"""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.corpus.pools import Pools
from tfseq.errors import CheckpointError
from tfseq.pipeline import position, revisions
from tfseq.pipeline.opening import OpenSplit
from tfseq.pipeline.pool_reader import PoolReader
from tfseq.pipeline.pooling import has_fixed_pools
from tfseq.pipeline.position import Start
from tfseq.support.hashing import digest
from tfseq.support.log import logger
from tfseq.tables import keys
from tfseq.tables.rows import Rows
from tfseq.tables.table import Outcomes

_CHECK_BITS = 48


class OtherStreamError(CheckpointError):
    """A position is of another stream of updates than the one with these `fingerprints`."""

    fingerprints: Mapping[str, str] = {}


class Checks:
    """The last of the five integers of each position of a phase.

    Attributes:
      fingerprints: Those of its split, with a hash of all that decides the `earlier` phases.
    """

    def __init__(self, split: OpenSplit, pools: Pools, batcher: Batcher, earlier: Any) -> None:
        self._split, self._pools, self._batcher = split, pools, batcher
        self.fingerprints = split.fingerprints | ({"phases": digest(earlier)} if earlier else {})
        self._plain = position.check_of(self.fingerprints)
        self._marked = position.check_of({**self.fingerprints, "rows": "2"})
        self._revised = revisions.revised_rows(split) if split.blocks else None

    def of_pool(
        self,
        outcomes: Outcomes,
        rows: Rows,
        updates: tf.RaggedTensor,
        epoch: tf.Tensor,
        pool: tf.Tensor,
    ) -> tf.Tensor:
        """The int64 check of a pool, from what became of its examples and from its plan."""
        check = tf.constant(self._plain, tf.int64)
        if self._revised:
            check = tf.where(self._revised(outcomes), tf.constant(self._marked, tf.int64), check)
        if self._split.has_own_code:
            check = tf.bitwise.bitwise_xor(check, _plan_digest(rows, updates))
        return tf.bitwise.bitwise_xor(check, self._mark_of_cut(epoch, pool))

    def _mark_of_cut(self, epoch: Any, pool: Any) -> tf.Tensor:
        """The end of a phase is part of the check only for the pools that it cuts short."""
        timeline = self._pools.timeline
        if not timeline.is_cut:
            return tf.constant(0, tf.int64)
        last_epoch, last_pool = self._pools.last_stretch
        mark = position.check_of({"end": str(timeline.handover(1))})
        return tf.cast((epoch == last_epoch) & (pool >= last_pool), tf.int64) * mark

    def resolve(self, start: Start) -> Start:
        """Where the data goes on after a position.

        Raises:
          CheckpointError: If the position belongs to another stream of updates.
        """
        if start.check is None:
            return start
        given, mark = start, int(self._mark_of_cut(start.epoch, start.pool))
        start = start._replace(check=start.check ^ mark)
        is_known = self._pools.holds(start.epoch, start.pool)
        if not (self._revised or self._split.has_own_code):
            if is_known and start.check == self._plain:
                return start
        elif is_known and start.check == self._marked and not self._split.has_own_code:
            return start
        else:
            check, is_revised = self._rebuilt(start) if is_known else (None, True)
            if given.check == check or (start.check == self._plain and not is_revised):
                return start
            if start.check == self._plain:
                keeps_pool = is_known and revisions.has_same_pools(self._split)
                return _rewound(start, keeps_pool)
        released = revisions.released_fingerprints(self._split) if self._split.blocks else None
        if released and start.check == position.check_of(released) != self._plain:
            # Blocks are cut by their bytes, so other values can move an example to another pool.
            has_same_blocks = released["corpus"] == self._split.fingerprints["corpus"]
            return _rewound(start, is_known and has_same_blocks and has_fixed_pools(self._split))
        own_code = ", or one of your plug-ins has changed" * self._split.has_own_code
        error = OtherStreamError(
            f"start {list(given)} is a position of another corpus, vocabulary, seed or "
            f"batching{own_code}. Restore those, or pass start=None to begin the data anew."
        )
        error.fingerprints = self.fingerprints
        raise error

    def _rebuilt(self, start: Start) -> tuple[int | None, bool]:
        """The check of a position's pool, and whether an earlier release made other rows of it."""
        pools = self._pools.dataset(start.epoch + 1, start.epoch, start.pool)
        for epoch, pool, selected in pools.take(1):
            rows, outcomes, _ = PoolReader(self._pools, self._split.stages).rows(selected)
            check = self.of_pool(outcomes, *self._batcher.plan(rows, epoch, pool), epoch, pool)
            return int(check), bool(self._revised and self._revised(outcomes))
        return None, True


def _rewound(start: Start, keeps_pool: bool) -> Start:
    where = f"pool {start.pool} of epoch {start.epoch}" if keeps_pool else f"epoch {start.epoch}"
    logger.warning(
        "The position is from a release of tfseq that made other rows of this data. It goes on "
        f"from the start of its {'pool' if keeps_pool else 'epoch'}, {where}, so some examples "
        "come again, and none is skipped."
    )
    return start._replace(pool=start.pool if keeps_pool else 0, update=0)


def _plan_digest(rows: Rows, updates: tf.RaggedTensor) -> tf.Tensor:
    """A hash of which examples each update holds."""
    indices = tf.gather(rows.fields[keys.INDEX], updates.values)
    parts = getattr(indices, "flat_values", indices), tf.cast(updates.row_splits, tf.int64)
    flat = tf.concat([tf.reshape(each, [-1]) for each in parts], 0)
    return tf.bitcast(tf.fingerprint(flat[None]), tf.int64)[0] % 2**_CHECK_BITS
