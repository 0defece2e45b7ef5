"""Windows for question answering: `[CLS] question [SEP] a stretch of the context [SEP]`."""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tfseq.config import Config, Mode
from tfseq.corpus.formats.token_features import column_names
from tfseq.errors import DataError
from tfseq.rows.base import Field, Outcomes, Rows, example_fields, where
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.qa.token_features import TokenFeature
from tfseq.rows.qa.tokens import Tokens
from tfseq.rows.windows.cuts import Cuts, cut_windows
from tfseq.rows.windows.layout import WindowLayout
from tfseq.rows.windows.settings import QA_MARKS, QUESTION_LENGTH, SIDES, Windows, per_token_ranks

OUTSIDE = -1


class QuestionRows:
    """The `RowMaker` of `task: qa`. `present` names the columns that the records hold."""

    def __init__(
        self,
        config: Config,
        mode: Mode,
        encoders: Mapping[str, SequenceEncoder],
        present: Collection[str],
    ) -> None:
        for side in SIDES:
            if side not in present:
                raise DataError(f"The {mode} data has no {side}. Add it to each example.")
        tokenizer = encoders["context"].tokenizer
        assert tokenizer, "the config allows qa only a text as its context"
        self.tokenizer = tokenizer
        # Place 0 means "no answer", so something must stand there even if the model has no BOS.
        separator = tokenizer.pad_id if tokenizer.eos_id is None else tokenizer.eos_id
        opener = separator if tokenizer.bos_id is None else tokenizer.bos_id
        self._marks = [opener, separator, separator]
        self._windows = windows = config.windows or Windows()
        self._question_length = config.features["question"].max_length or QUESTION_LENGTH
        self._training = mode == "train"

        ranks = per_token_ranks(config.features)
        self._scalars = [
            name for name in config.features if name in present and name not in (*SIDES, *ranks)
        ]
        self.token_features = [
            TokenFeature(name, config.features[name], rank)
            for name, rank in ranks.items()
            if column_names(name)[0] in present
        ]
        self._layout = layout = WindowLayout(windows)
        self.largest_size = layout.largest_size
        self.paddings = {
            "input_ids": layout.padding(tokenizer.pad_id),
            "attention_mask": layout.padding(),
            "token_type_ids": layout.padding(),
            "offsets": layout.padding(OUTSIDE),
        }
        is_fixed = windows.pad_to_length or bool(config.batching_for(mode).fixed_shapes)
        for feature in self.token_features:
            self.paddings |= feature.paddings(layout, is_fixed)

    def __call__(self, records: Mapping[str, Field]) -> tuple[Rows, Outcomes]:
        tokens = Tokens(self.tokenizer, tf.concat([records[side] for side in SIDES], 0))
        question, context = _by_side(tokens.lengths)
        malformed = records["malformed"]
        empty = ((question == 0) | (context == 0)) & ~malformed & self._training
        is_kept = ~(empty | malformed)
        asked = tf.minimum(question, self._question_length)
        room = self._windows.length - QA_MARKS - asked
        cuts = cut_windows(context, room, self._windows.overlap, where(is_kept))

        fields = self._inputs(tokens, asked, cuts)
        labels, fits_nowhere = _labels(records, tokens, asked, cuts)
        noted = {"cut": asked < question, "split": tf.zeros_like(malformed)}
        noted["answer_fits_no_window"] = fits_nowhere
        if self.token_features:
            in_question, in_context = _by_side(tf.cumsum(tokens.lengths, exclusive=True))
            places = _places(in_question, in_context, asked, cuts)
            for feature in self.token_features:
                own, noted[f"{feature.name}_capped"] = feature(records, tokens, places)
                fields |= own
        by_example = example_fields(records, self._scalars)
        return self._layout.rows("input", cuts, fields | labels, by_example), Outcomes(
            {"malformed": malformed, "empty": empty},
            {name: mask & is_kept for name, mask in noted.items()},
        )

    def _inputs(self, tokens: Tokens, asked: tf.Tensor, cuts: Cuts) -> dict[str, Field]:
        """Each field is one gather from a table: the marks, then the tokens once for each side."""
        ids, (question, context) = tokens.ids, _by_side(tokens.first)
        places = _places(question, tf.size(ids) + context, asked, cuts)
        offsets = tf.stack([tokens.starts, tokens.ends], axis=1)
        before = QA_MARKS + tf.size(ids)
        tables = {
            "input_ids": tf.concat([self._marks, ids, ids], 0),
            "token_type_ids": tf.concat([[0, 0, 1], tf.zeros_like(ids), tf.ones_like(ids)], 0),
            "offsets": tf.pad(offsets, [[before, 0], [0, 0]], constant_values=OUTSIDE),
        }
        fields = {key: tf.gather(table, places.values) for key, table in tables.items()}
        fields["offsets"] = tf.ensure_shape(fields["offsets"], [None, 2])
        fields["attention_mask"] = tf.ones_like(places.values)
        return {key: places.with_values(values) for key, values in fields.items()}


def _by_side(values: tf.Tensor) -> list[tf.Tensor]:
    return tf.split(values, len(SIDES))


def _places(
    question: tf.Tensor, context: tf.Tensor, asked: tf.Tensor, cuts: Cuts
) -> tf.RaggedTensor:
    """Each window's tokens in a table that opens with the marks, given where each side begins."""
    question, context, asked = (
        tf.gather(each, cuts.example) for each in (question + QA_MARKS, context + QA_MARKS, asked)
    )
    mark = tf.zeros_like(asked)
    starts = [mark, question, mark + 1, context + cuts.start, mark + 2]
    stops = [mark + 1, question + asked, mark + 2, context + cuts.stop, mark + 3]
    runs = tf.ragged.range(*(tf.reshape(tf.stack(each, 1), [-1]) for each in (starts, stops)))
    splits = runs.row_splits[:: len(starts)]
    return tf.RaggedTensor.from_row_splits(runs.values, splits, validate=False)


def _labels(
    records: Mapping[str, Field], tokens: Tokens, asked: tf.Tensor, cuts: Cuts
) -> tuple[dict[str, Field], tf.Tensor]:
    """The answer's place in each window, and the examples whose answer no window holds whole."""
    none, count = tf.zeros_like(asked), tf.size(asked)
    characters = records.get("answer_start", none), records.get("answer_end", none)
    edges = tokens.covering(count + tf.range(count), *characters)
    start, stop = (tf.gather(edge, cuts.example) for edge in edges)
    holds = (cuts.start <= start) & (start < stop) & (stop <= cuts.stop)
    shift = tf.gather(asked, cuts.example) + 2 - cuts.start
    holders = tf.math.unsorted_segment_sum(tf.cast(holds, tf.int32), cuts.example, count)
    return {
        "start_positions": tf.where(holds, start + shift, 0),
        "end_positions": tf.where(holds, stop - 1 + shift, 0),
    }, (characters[0] < characters[1]) & (holders == 0)
