"""Makes rows of windows: a row for each (flat), or for all of one example's (stacked)."""

from collections.abc import Mapping

import tensorflow as tf

from tfseq.rows import keys
from tfseq.rows.base import Padding, Rows
from tfseq.rows.windows.cuts import Cuts
from tfseq.rows.windows.settings import Windows
from tfseq.support.ragged import Field, row_numbers, take


class WindowLayout:
    def __init__(self, windows: Windows) -> None:
        self._is_stacked = windows.layout == "stacked"
        self._fixed_length = windows.length if windows.pad_to_length else None
        self.largest_size = None if self._is_stacked else windows.length

    def padding(self, value: int = 0, *inner: int | None) -> Padding:
        """For a field with an entry for each token. `inner` fixes the axes of an entry."""
        windows = (None,) if self._is_stacked else ()
        return Padding(value, (*windows, self._fixed_length, *inner))

    def rows(
        self, name: str, cuts: Cuts, by_window: Mapping[str, Field], by_example: Mapping[str, Field]
    ) -> Rows:
        """`by_window` holds the windows' tokens as `<name>_ids`."""
        lengths = tf.cast(by_window[keys.keys_of(name).ids].row_lengths(), tf.int32)
        sizes = tf.maximum(lengths, self._fixed_length or 1)
        fields = {**by_window, keys.WINDOW: cuts.numbers.values}
        if not self._is_stacked:
            fields |= {**take(by_example, cuts.example), keys.WINDOW_COUNT: cuts.count_in_example}
            return Rows(fields, {name: lengths}, sizes, {keys.UPDATE_WINDOWS: tf.ones_like(sizes)})

        fields[keys.WINDOW_MASK] = tf.ones_like(lengths, tf.bool)
        stack = cuts.numbers.with_values
        counts = tf.cast(cuts.numbers.row_lengths(), tf.int32)
        # The first of several windows is full, so a batch's largest row has its longest window.
        sizes = counts * tf.gather(sizes, cuts.numbers.row_starts())
        return Rows(
            {**{key: stack(field) for key, field in fields.items()}, **take(by_example, cuts.kept)},
            {name: tf.math.segment_sum(lengths, row_numbers(cuts.numbers))},
            sizes,
            {keys.UPDATE_WINDOWS: counts},
        )
