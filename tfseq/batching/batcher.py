"""Plan, split and pad: everything between a pool's rows and one worker's device batches."""

from typing import Any

import tensorflow as tf

from tfseq.batching import padding
from tfseq.batching.budget import Budget
from tfseq.batching.copies import identities
from tfseq.batching.devices import Worker, split_updates
from tfseq.batching.fitting import shape_lengths
from tfseq.batching.nested import within_budget
from tfseq.batching.packing import Packer
from tfseq.batching.padding import Padded
from tfseq.batching.plan import Planner
from tfseq.batching.settings import Batching
from tfseq.batching.shapes import FixedShapes
from tfseq.errors import ConfigError
from tfseq.support.cores import usable_cores
from tfseq.support.graphs import as_written, map_in_one_thread
from tfseq.support.ragged import Field, between, row_maxima, row_numbers, sorted_by, take
from tfseq.support.randomness import permutation, random_numbers
from tfseq.tables import keys
from tfseq.tables.rows import Rows, RowShapes

# About how many tokens are gathered and padded at once.
_TOKENS_AT_ONCE = 2**19
_MOST_GROUPS_AT_ONCE = 8
_FEWEST_AHEAD, _MOST_AHEAD = 8, 64
# Some batches, and their keys that describe the update.
Group = tuple[Padded, dict[str, tf.Tensor]]


class Batcher:
    """Batches rows of the given shapes. `sample` is what buckets and fixed shapes are fitted to."""

    def __init__(
        self,
        batching: Batching,
        shapes: RowShapes,
        training: bool,
        seed: int,
        sample: Rows | None,
        most_copies: int = 1,
    ) -> None:
        self._batching, self._seed = batching, seed if training else 0
        self.paddings, largest = shapes.paddings, shapes.largest_size
        self._packer = self._shapes = None
        if batching.joins_examples:
            self._packer = Packer(shapes.widths)
            self.paddings = self._packer.paddings(shapes.paddings)
        if batching.fixed_shapes and self._packer:
            self._shapes = FixedShapes([self._packer.size])
        elif batching.fixed_shapes and largest:
            sizes = None if sample is None else sample.sizes.numpy()
            self._shapes = FixedShapes(shape_lengths(sizes, largest, batching.fixed_shapes))
        self._planner = Planner(batching, training, largest, sample, self._shapes, most_copies)
        self._has_copies, self._fills_rows = most_copies > 1, shapes.fills_rows

    @property
    def packed_width(self) -> int | None:
        """The tokens in a packed row, and so the most examples in one."""
        return self._packer.size if self._packer else None

    def most_packed_rows(self, replicas: int) -> int:
        """The most rows in a device batch of packed rows."""
        batching, width = self._batching, self.packed_width or 1
        if self._shapes:
            return self._shapes.device_rows(batching, replicas)[0]
        share = -(-Budget(batching.max_tokens, None).rows_of(width) // replicas)
        return min(share, Budget(batching.max_tokens_per_device, None).rows_of(width))

    def steps_ahead(self, worker: Worker) -> int:
        """How many to prefetch. Small batches go by so fast that a few would not bridge a pause."""
        tokens = (self._batching.max_tokens or _TOKENS_AT_ONCE) // worker.replicas
        return min(max(_TOKENS_AT_ONCE // 2 // max(tokens, 1), _FEWEST_AHEAD), _MOST_AHEAD)

    def plan(self, rows: Rows, epoch: tf.Tensor, pool: tf.Tensor) -> tuple[Rows, tf.RaggedTensor]:
        """The rows as batches will hold them, and the row numbers of each update."""
        key = (self._seed, epoch, pool)
        if self._packer and self._fills_rows:
            rows = self._packer.in_order(rows)
        elif self._packer:
            order = permutation(key, tf.size(rows.sizes))
            if self._has_copies:
                # Side by side, copies are dealt to neighbouring rows, which the plan keeps apart.
                order = tf.argsort(random_numbers(key, identities(rows)), stable=True)
            if self._batching.method == "concatenated":
                # A long piece has no EOS, so it must end its row for a model that sees no segments.
                order = sorted_by(order, tf.gather(rows.sizes, order))
            rows = self._packer(rows, order)
        elif self._shapes:
            rows = rows._replace(sizes=self._shapes.round_up(rows.sizes))
        updates = self._planner(rows, key)
        if not rows.nested:
            return rows, updates
        budget = Budget(self._batching.max_tokens, self._batching.max_sentences)
        return within_budget(rows, updates, budget)

    def schedule(
        self, rows: Rows, updates: tf.RaggedTensor, position: tf.Tensor, worker: Worker
    ) -> tf.data.Dataset:
        """Splits the updates over devices. `position` has a row for each of them.

        Each element is a `Group` of one worker's batches. Only then are its tokens copied.
        """
        update = row_numbers(updates)
        sizes = tf.gather(rows.sizes, updates.values)
        updates = updates.with_values(sorted_by(updates.values, update, sizes))
        if self._shapes:
            largest = tf.math.unsorted_segment_max(sizes, update, updates.nrows())
            heights = self._height(largest, worker)
            allowed = tf.gather(heights, update)
        else:
            cap = Budget(
                self._batching.max_tokens_per_device, self._batching.max_sentences_per_device
            )
            # Alone, a row of nested ids fits, whatever size its update's widest row gave it.
            allowed = tf.maximum(cap.rows(tf.gather(rows.sizes, updates.values)), 1)
        batches = split_updates(updates, allowed, worker)

        summed = {
            keys.keys_of(name).update_tokens: lengths for name, lengths in rows.lengths.items()
        }
        summed[keys.UPDATE_EXAMPLES] = _examples_in(rows.fields[keys.INDEX])
        totals = {
            key: tf.math.unsorted_segment_sum(
                tf.gather(counts, updates.values), update, updates.nrows()
            )
            for key, counts in {**summed, **rows.totals}.items()
        }
        of_update = take({**totals, keys.POSITION: position}, batches.update)
        of_update[keys.ENDS_UPDATE] = batches.ends_update
        shapes = None
        if self._shapes:
            shapes = tf.gather(heights, batches.update), tf.gather(largest, batches.update)
        elif self._packer and worker.wants_one_shape:
            ones = tf.ones_like(batches.update)
            shapes = ones * self.most_packed_rows(worker.replicas), ones * self._packer.size
        return self._groups(rows, batches.rows, of_update, shapes, worker)

    def _groups(
        self,
        rows: Rows,
        batches: tf.RaggedTensor,
        of_update: dict[str, tf.Tensor],
        shapes: tuple[tf.Tensor, tf.Tensor] | None,
        worker: Worker,
    ) -> tf.data.Dataset:
        """`batches` has the row numbers of each. `shapes` are their fixed heights and lengths."""
        # A small share is copied at once. That frees the pool, and pools do it side by side.
        copied = rows.take(batches.values) if worker.is_one_of_many else {}

        @as_written
        def group(start: tf.Tensor, stop: tf.Tensor) -> Group:
            numbers, own = between(batches, start, stop), tf.range(start, stop)
            if copied:
                first, end = batches.row_splits[start], batches.row_splits[stop]
                fields = {key: between(each, first, end) for key, each in copied.items()}
            else:
                fields = rows.take(numbers.values)
            shape = [tf.gather(each, own) for each in shapes or ()]
            padded = padding.padded(fields, numbers.row_splits, self.paddings, *shape)
            return padded, take(of_update, own)

        heights, lengths = shapes or (
            batches.row_lengths(),
            row_maxima(batches, tf.gather(rows.sizes, batches.values)),
        )
        before = tf.cumsum(tf.cast(heights * lengths, tf.int64), exclusive=True)
        counts = tf.unique_with_counts(before // _TOKENS_AT_ONCE).count
        bounds = tf.cumsum(counts, exclusive=True), tf.cumsum(counts)
        groups = tf.data.Dataset.from_tensor_slices(bounds)
        at_once = min(usable_cores(), _MOST_GROUPS_AT_ONCE)
        return groups.map(group, num_parallel_calls=at_once, deterministic=True)

    def batches(self, groups: tf.data.Dataset) -> tf.data.Dataset:
        """The single batches of a dataset that `schedule` has made."""

        @as_written
        def of_group(some: Padded, of_update: dict[str, tf.Tensor]) -> tf.data.Dataset:
            def batch(places: Any, of_update: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
                return padding.batch_of(Padded(some.flat, *places), self.paddings) | of_update

            return map_in_one_thread(
                tf.data.Dataset.from_tensor_slices((some[1:], of_update)), batch
            )

        batches = groups.flat_map(of_group)
        if self._shapes:
            _refuse_free_axes({key: each.shape for key, each in batches.element_spec.items()})
        return batches

    def _height(self, sizes: tf.Tensor, worker: Worker) -> tf.Tensor:
        """The rows in the fixed shape of each of these sizes."""
        assert self._shapes
        heights = self._shapes.device_rows(self._batching, worker.replicas)
        return tf.gather(heights, self._shapes.number_of(sizes))


def _examples_in(index: Field) -> tf.Tensor:
    """By row. A piece of an example, or a flat window, counts as one."""
    if isinstance(index, tf.RaggedTensor):
        return tf.cast(index.row_lengths(), tf.int32)
    return tf.ones_like(index, tf.int32)


def _refuse_free_axes(shapes: dict[str, tf.TensorShape]) -> None:
    for key, shape in shapes.items():
        if not shape[2:].is_fully_defined():
            raise ConfigError(
                f"fixed_shapes fixes rows and length, but {key} has shape {shape}, "
                "with a further axis that varies. Remove fixed_shapes, or that feature."
            )
