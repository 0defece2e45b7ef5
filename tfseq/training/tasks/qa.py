"""Question answering: the span model's loss, its answers, and exact match and F1."""

import json
from collections.abc import Callable, Iterator

import tensorflow as tf

from tfseq.corpus.questions.token_features import SIDES, per_token_ranks
from tfseq.pipeline import task_rules
from tfseq.pipeline.export_requests import Request
from tfseq.pipeline.input_fn import InputFn
from tfseq.rows.questions.answers import best_answers, best_spans, merge
from tfseq.rows.questions.scores import squad_scores
from tfseq.support.log import logger
from tfseq.support.progress import progress
from tfseq.training.inference import Batch, Scores, Sums
from tfseq.training.models import ops
from tfseq.training.models.span import SpanModel
from tfseq.training.tasks.reference import ReferenceTask, ScoresAndLines

_INPUTS = ("input_ids", "token_type_ids", "attention_mask")
_LABELS = ("start_positions", "end_positions")
_TEXTS = [tf.TensorSpec([None], tf.string, side) for side in SIDES]

Logits = tuple[tf.Tensor, tf.Tensor]


class QuestionAnswering(ReferenceTask):
    """The model reads only the text, so that question and context are all that its export needs."""

    model: SpanModel

    def build_model(self) -> SpanModel:
        tokenizer = self.encoders["context"].tokenizer
        assert tokenizer, "the config allows qa only a text as its context"
        if unread := per_token_ranks(self.config.features):
            logger.info(f"The reference encoder reads only the text, not {', '.join(unread)}.")
        self._infer = tf.function(self._logits_and_loss, autograph=False, reduce_retracing=True)
        return SpanModel(self.size, tokenizer.vocab_size, self.config.seed, self.precision)

    def loss(self, batch: Batch, training: bool) -> Sums:
        return _loss(batch, self._logits(batch, self.noise(training)), self.smoothing(training))

    def evaluate(self, input_fn: InputFn) -> Scores:
        task_rules.check_scorable(input_fn)
        answers, loss = self._answers(input_fn)
        scores = squad_scores(answers, input_fn.values("answers")) | {"loss": loss}
        return ScoresAndLines(scores, _json_lines(task_rules.question_ids(input_fn), answers))

    def score_names(self, input_fn: InputFn) -> list[str]:
        task_rules.check_scorable(input_fn)
        expected = list(input_fn.values("answers"))
        return [*squad_scores([""] * len(expected), expected), "loss"]

    def predict(self, input_fn: InputFn) -> Iterator[str]:
        return iter(_json_lines(task_rules.question_ids(input_fn), self._answers(input_fn)[0]))

    def serving_function(self) -> Callable:
        preprocess = self.preprocessor(Request(self.config, SIDES))

        def answer(question: tf.Tensor, context: tf.Tensor) -> dict[str, tf.Tensor]:
            # Offsets count a bad byte as one character, and so must the slice.
            context = tf.strings.unicode_transcode(context, "UTF-8", "UTF-8")
            batch, settings = (
                preprocess({"question": question, "context": context}),
                self.config.answers,
            )
            spans = best_spans(*self._logits(batch), batch["offsets"], settings.max_length)
            best = merge(spans, batch["index"], tf.size(context), settings.no_answer_threshold)
            text = tf.strings.substr(context, best.start, best.end - best.start, "UTF8_CHAR")
            return {"answer": text, **best._asdict()}

        return tf.function(answer, _TEXTS, autograph=False)

    def _logits(self, batch: Batch, noise: ops.Noise = ops.no_noise) -> Logits:
        shape = tf.shape(batch["input_ids"])
        inputs = (tf.reshape(tf.cast(batch[key], tf.int64), [-1, shape[-1]]) for key in _INPUTS)
        start, end = self.model(*inputs, noise)
        return tf.reshape(start, shape), tf.reshape(end, shape)

    def _logits_and_loss(self, batch: Batch) -> tuple[Logits, tf.Tensor]:
        logits = self._logits(batch)
        # A question with a misplaced answer weighs nothing, and must not dilute the mean either.
        mask = tf.cast(batch["attention_mask"], tf.float32)
        counted = tf.einsum("r...,r->r...", mask, tf.sign(batch["weight"]))
        return logits, tf.stack(_loss(batch | {"attention_mask": counted}, logits, smoothing=0.0))

    def _answers(self, input_fn: InputFn) -> tuple[list[str], float]:
        """Each question's answer, and the mean loss of a window."""
        losses = [tf.zeros([2])]

        def results() -> Iterator[tuple[Batch, Logits]]:
            with progress("Answering", unit="windows") as advance:
                for batch in input_fn():
                    logits, loss = self._infer(batch)
                    losses.append(loss)
                    advance(int(loss[1]))
                    yield batch, logits

        settings = self.config.answers.model_dump()
        answers = best_answers(results(), input_fn.values("context"), **settings)
        return [each.text for each in answers], float(tf.math.divide_no_nan(*tf.add_n(losses)))


def _loss(batch: Batch, logits: Logits, smoothing: float) -> Sums:
    """The mean of the start's and the end's cross entropy, summed over the real windows."""
    mask = tf.cast(batch["attention_mask"], tf.float32)
    spread = mask / tf.maximum(tf.reduce_sum(mask, -1, keepdims=True), 1)
    losses = 0.0
    for key, log_probabilities in zip(_LABELS, logits, strict=True):
        wanted = (1 - smoothing) * tf.one_hot(batch[key], tf.shape(mask)[-1]) + smoothing * spread
        losses -= tf.reduce_sum(wanted * mask * log_probabilities, -1) / len(_LABELS)
    by_row = tf.reduce_sum(losses, 1) if "window_mask" in batch else losses
    return tf.reduce_sum(by_row * batch["weight"]), tf.reduce_sum(mask[..., 0])


def _json_lines(ids: list[str], answers: list[str]) -> list[str]:
    """SQuAD's predictions file, one object from id to answer, with a line for each question."""
    by_id = dict(zip(ids, answers, strict=True))
    return json.dumps(by_id, ensure_ascii=False, separators=(",\n ", ": ")).split("\n")
