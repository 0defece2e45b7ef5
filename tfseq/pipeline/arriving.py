"""The batches of `infer` for lines that are still arriving, as from a pipe."""

from collections.abc import Iterator
from typing import IO

import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.batching.devices import Worker
from tfseq.config import Config
from tfseq.errors import DataError
from tfseq.pipeline import position, preflight, statistics
from tfseq.pipeline.export_requests import Request
from tfseq.pipeline.stages import stages_for
from tfseq.support.lines import read_lines
from tfseq.support.log import logger
from tfseq.support.ragged import Examples
from tfseq.support.signatures import refuse_markup
from tfseq.tables import keys
from tfseq.tables.rows import rows_of
from tfseq.tables.table import MALFORMED


class ArrivingLines:
    """Takes whatever lines a file has ready as one pool. The request must have one text column."""

    def __init__(self, config: Config, request: Request, file: IO[bytes]) -> None:
        self._file, batching = file, config.batching_for("infer")
        split, encoders = config.split_for_other_data("infer"), config.encoders("infer")
        stages = stages_for(config, "infer", split, encoders, request.held)
        batcher = Batcher(batching, stages.shapes, False, config.seed, sample=None)
        self._ceiling = preflight.tightest_ceiling(batching, stages)

        def of_pool(columns: Examples) -> tuple:
            (texts,) = columns.values()
            index = tf.range(tf.cast(tf.shape(texts)[0], tf.int64))
            table = stages({**columns, keys.INDEX: index, MALFORMED: index < 0})
            rows, zero = rows_of(table), tf.constant(0, tf.int64)
            largest = preflight.largest_row(rows)
            if self._ceiling:
                # The plan would fail before the row could be named.
                rows = rows._replace(sizes=tf.minimum(rows.sizes, self._ceiling[1]))
            rows, updates = batcher.plan(rows, zero, zero)
            positions = position.positions(zero, zero, updates.nrows(), version=1, check=0)
            batches = batcher.batches(batcher.schedule(rows, updates, positions, Worker()))
            return batches, largest, statistics.count(table.outcomes).get("cut", zero)

        with tf.device("CPU"):
            self._of_pool = request.function(of_pool).get_concrete_function()
        self.element_spec = self._of_pool.structured_outputs[0].element_spec

    def __iter__(self) -> Iterator[dict[str, tf.Tensor]]:
        name, done = getattr(self._file, "name", "<input>"), 0
        for lines in read_lines(self._file):
            if not done:
                refuse_markup(name, lines[0].encode())
            with tf.device("CPU"):
                batches, (size, example), cut = self._of_pool(tf.constant(lines))
            if self._ceiling and size > self._ceiling[1]:
                raise DataError(
                    f"{name}:{done + example + 1}: the line takes up {size} tokens, but batching."
                    f"{self._ceiling[0]} is {self._ceiling[1]}. Raise it, or set max_length."
                )
            if cut:
                where = f"{done + 1:,} to {done + len(lines):,}"
                logger.warning(f"Of the lines {where}, {int(cut):,} too long and cut.")
            for batch in batches:
                index = batch[keys.INDEX]
                yield batch | {keys.INDEX: tf.where(index < 0, index, index + done)}
            done += len(lines)
