"""Makes the rows of a pool, from its text or from its prepared ids."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.corpus.orders import picked
from tfseq.corpus.pools import Pools
from tfseq.support import order
from tfseq.support.graphs import in_turns
from tfseq.support.ragged import Examples, where
from tfseq.tables.rows import Rows, rows_of
from tfseq.tables.table import Outcomes, Table


class PoolReader(NamedTuple):
    """Pools, and what makes the last table of the examples that they read."""

    pools: Pools
    last_table: Callable[[Examples], Table]
    # The text features whose ids are read, and not made anew.
    prepared: tuple[str, ...] = ()
    reads_text: bool = True
    # One that reads just the lengths of a pool, and the ids of the rows that a worker takes.
    sparing: "PoolReader | None" = None

    def rows(self, selected: Any) -> tuple[Rows, Outcomes, tf.Tensor]:
        """Graph ops: the rows of a pool, what became of each of its examples, and their indices."""
        if not self.pools.is_oversized:
            return self._rows(selected)
        sizes = self.pools.order.bytes_of(selected)
        turn = tf.cumsum(sizes, exclusive=True) // order.POOL_BYTES

        def rows_in(number: tf.Tensor) -> Any:
            rows, *of_examples = self._rows(picked(selected, where(turn == number)))
            # Only the rows are kept of each turn, and none of its text.
            whole = rows._replace(fields=rows.all_fields(), totals={**rows.totals}, deferred=None)
            return [*whole[:4], {**rows.nested}], *of_examples

        turns = tf.reduce_max(tf.concat([[0], turn], 0)) + 1
        (*parts, nested), outcomes, index = in_turns(turns, rows_in)
        return Rows(*parts)._replace(nested=nested), outcomes, index

    def _rows(self, selected: Any) -> tuple[Rows, Outcomes, tf.Tensor]:
        table = self.last_table(self.pools.read(selected))
        return rows_of(table), table.outcomes, table["index"]
