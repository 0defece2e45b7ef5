"""Windows over a lone text, each with the document's labels."""

from collections.abc import Mapping

import tensorflow as tf

from tfseq.config import Feature
from tfseq.rows.base import Field, Outcomes, Rows, example_fields, where
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.windows.cuts import cut_windows
from tfseq.rows.windows.layout import WindowLayout
from tfseq.rows.windows.settings import Windows


class DocumentRows:
    """The `RowMaker` for `windows` without a question."""

    def __init__(
        self,
        windows: Windows,
        features: Mapping[str, Feature],
        encoders: Mapping[str, SequenceEncoder],
        training: bool,
    ) -> None:
        ((self._name, self._encoder),) = encoders.items()
        self._scalars = features.keys() - {self._name}
        self._windows, self._layout, self._training = windows, WindowLayout(windows), training
        self.paddings = {f"{self._name}_ids": self._layout.padding(self._encoder.pad_id)}
        self.largest_size = self._layout.largest_size

    def __call__(self, records: Mapping[str, Field]) -> tuple[Rows, Outcomes]:
        ids, malformed = self._encoder.bare_ids(records[self._name]), records["malformed"]
        lengths = tf.cast(ids.row_lengths(), tf.int32)
        empty = (lengths == 0) & ~malformed & self._training
        room = self._windows.length - self._encoder.marks
        cuts = cut_windows(lengths, room, self._windows.overlap, where(~(empty | malformed)))

        first = tf.cast(tf.gather(ids.row_starts(), cuts.example), tf.int32)
        places = tf.ragged.range(first + cuts.start, first + cuts.stop)
        marked = self._encoder.mark(tf.gather(ids.values, places))
        by_window = {
            f"{self._name}_ids": marked,
            f"{self._name}_length": tf.cast(marked.row_lengths(), tf.int32),
        }
        by_example = example_fields(records, self._scalars)
        never = tf.zeros_like(malformed)
        return self._layout.rows(self._name, cuts, by_window, by_example), Outcomes(
            {"malformed": malformed, "empty": empty}, {"cut": never, "split": never}
        )
