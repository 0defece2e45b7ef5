"""Windows over a lone text, each with the document's labels."""

from collections.abc import Mapping

import tensorflow as tf

from tfseq.errors import DataError
from tfseq.rows import keys
from tfseq.rows.base import Outcomes, RowJob, Rows, RowSettings, RowShapes, example_fields
from tfseq.rows.windows.base import WindowRows, check_no_length_limits, check_overlap
from tfseq.rows.windows.cuts import cut_windows
from tfseq.support.ragged import Examples, first_of_rows, where
from tfseq.support.settings import BadSetting


class DocumentRows(WindowRows):
    """The `RowMaker` for `windows` without a question."""

    def __init__(self, job: RowJob) -> None:
        super().__init__(job)
        ((self._name, self._encoder),) = job.encoders.items()
        if self._name not in job.columns:
            raise DataError(f"The {job.mode} data has no {self._name}. Add it to each example.")
        self._scalars = (job.settings.features.keys() & job.columns) - {self._name}
        padding = self._layout.padding(self._encoder.pad_id)
        self.shapes = RowShapes({self.ids_key(self._name): padding}, self._layout.largest_size)

    @classmethod
    def check_features(cls, settings: RowSettings) -> None:
        super().check_features(settings)
        sequences = {name: each for name, each in settings.features.items() if each.is_sequence}
        text = next(iter(sequences.values()))
        if len(sequences) > 1 or text.type != "text":
            raise BadSetting(
                ["windows"],
                "windows needs `task: qa` or a lone text feature, but found "
                f"{', '.join(sequences)}. Remove windows, or the other features.",
            )
        check_no_length_limits(settings)
        marks = text.bos + text.eos
        check_overlap(settings, marks, f"{marks} marks")

    def __call__(
        self, examples: Examples, is_gone: tf.Tensor, token_fields: Mapping[str, str]
    ) -> tuple[Rows, Outcomes]:
        ids, own = examples[self._name], keys.keys_of(self._name)
        lengths = tf.cast(ids.row_lengths(), tf.int32)
        empty = (lengths == 0) & ~is_gone & self.job.training
        room = self._windows.length - self._encoder.marks
        cuts = cut_windows(lengths, room, self._windows.overlap, where(~(empty | is_gone)))

        first = tf.cast(tf.gather(ids.row_starts(), cuts.example), tf.int32)
        places = tf.ragged.range(first + cuts.start, first + cuts.stop)
        by_window = {
            key: self._encoder.mark(tf.gather(tokens.values, places), key in token_fields)
            for key, tokens in {
                own.ids: ids,
                **{key: examples[key] for key in token_fields},
            }.items()
        }
        if self._encoder.closes:
            is_cut = tf.cast(cuts.stop < tf.gather(lengths, cuts.example), tf.int64)
            kept = by_window[own.ids].row_lengths() - is_cut
            by_window = {key: first_of_rows(each, kept) for key, each in by_window.items()}
        by_window[own.length] = tf.cast(by_window[own.ids].row_lengths(), tf.int32)
        rows = self._layout.rows(
            self._name, cuts, by_window, example_fields(examples, self._scalars)
        )
        never = tf.zeros_like(is_gone)
        return rows, Outcomes({"empty": empty}, {"cut": never, "split": never})
