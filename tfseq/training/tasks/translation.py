"""Translation: the Transformer's loss, its beam search and its scores."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfseq.adapters.ordering import restore_order
from tfseq.config import Mode
from tfseq.errors import ConfigError
from tfseq.pipeline import task_rules
from tfseq.pipeline.export_requests import Request
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.log import logger
from tfseq.support.progress import progress
from tfseq.support.ragged import Examples
from tfseq.tokenizers import Tokenizer
from tfseq.training.inference import Batch, Scores, Sums
from tfseq.training.models import ops
from tfseq.training.models.layers import TokenPlaces
from tfseq.training.models.search import beam_search
from tfseq.training.models.transformer import EncodedSource, Transformer
from tfseq.training.tasks import bleu
from tfseq.training.tasks.reference import ReferenceTask, ScoresAndLines

_EXTRA_LENGTH = 10
_READ = ("source", "target", "weight")
_IDS_AND_LENGTHS = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]


class Translation(ReferenceTask):
    model: Transformer

    def build_model(self) -> Transformer:
        config = self.config
        source, target = (self._tokenizer(name) for name in ("source", "target"))
        task_rules.check_trainable(config)
        assert target.eos_id is not None, "a feature with `eos` has a tokenizer with one"
        self._eos_id = target.eos_id
        self._start_id = target.eos_id if target.bos_id is None else target.bos_id
        if unread := [name for name in config.features if name not in _READ]:
            logger.warning(f"The translation model does not read the feature {', '.join(unread)}.")
        self._translate = tf.function(self._translate_ids, _IDS_AND_LENGTHS * 2, autograph=False)
        source_rows = None if source.fingerprint == target.fingerprint else source.vocab_size
        return Transformer(self.size, source_rows, target.vocab_size, config.seed, self.precision)

    def loss(self, batch: Batch, training: bool) -> Sums:
        noise = self.noise(training)
        source = self._encode(batch["source_ids"], _layout(batch, "source"), noise)
        labels, layout = tf.cast(batch["target_ids"], tf.int64), _layout(batch, "target")
        # A BOS in the data is what the decoder starts from anyway: it is neither seen nor scored.
        bos = int(self.config.features["target"].bos)
        positions = layout.positions - bos
        segments = tf.where(positions >= 0, layout.segments, 0)
        inputs = tf.where(positions > 0, tf.roll(labels, 1, 1), self._start_id)
        states = self.model(source, inputs, TokenPlaces(segments, positions), noise)

        by_segment = tf.pad(
            tf.reshape(batch["weight"], [tf.shape(labels)[0], -1]), [[0, 0], [1, 0]]
        )
        weights = tf.reshape(tf.gather(by_segment, segments, batch_dims=1), [-1])
        labels, real = tf.reshape(labels, [-1]), tf.reshape(segments > 0, [-1])
        if "target_loss_mask" in batch:
            counts = tf.reshape(batch["target_loss_mask"], [-1])
            weights, real = weights * counts, real & (counts > 0)
        if not self.config.batching_for("train").fixed_shapes:
            places = tf.where(real)[:, 0]
            states, labels, weights = (tf.gather(x, places) for x in (states, labels, weights))
        table = tf.convert_to_tensor(self.model.embedding.table.value)
        losses = ops.cross_entropy(tf.identity(states), table, labels, self.smoothing(training))
        return tf.reduce_sum(losses * weights), tf.reduce_sum(tf.cast(real, tf.float32))

    def evaluate(self, input_fn: InputFn) -> Scores:
        task_rules.check_scorable(input_fn)
        expected, lines = bleu.references(input_fn), list(self.predict(input_fn))
        scores = bleu.scores(lines, expected, bleu.word_splitter(input_fn, expected))
        return ScoresAndLines(scores | super().evaluate(input_fn), lines)

    def score_names(self, input_fn: InputFn) -> list[str]:
        task_rules.check_scorable(input_fn)
        bleu.word_splitter(input_fn, bleu.references(input_fn))
        return [*bleu.NAMES, "loss"]

    def architecture(self) -> dict[str, int | str | bool]:
        # The target always has EOS, and its BOS makes no difference.
        marks = self.config.features["source"].model_dump(include={"bos", "eos"})
        return super().architecture() | {f"features.source.{key}": marks[key] for key in marks}

    def predict(self, input_fn: InputFn) -> Iterator[str]:
        task_rules.require_features(input_fn, "source")

        def translated() -> Iterator[tuple[Batch, Any]]:
            with progress("Translating", unit="lines") as advance:
                for batch in input_fn():
                    lines = self._translate(*self._inputs_in(batch)).numpy()
                    advance(len(lines))
                    yield batch, lines

        return (line.decode() for line in restore_order(translated()))

    def corpus_at(self, path: str, mode: Mode, reference: str | None = None) -> dict[str, Any]:
        if mode == "eval" and not reference:
            raise ConfigError("--input needs --reference, its correct translations.")
        source, *others = self.config.row_settings.columns_of("source")
        if others:
            raise ConfigError(
                f"A line of --input is one text, but source is made of {source} and "
                f"{', '.join(others)}. Give the files under data.{mode}."
            )
        (target,) = self.config.row_settings.columns_of("target")
        return {"files": {source: path} | ({target: reference} if reference else {})}

    def serving_function(self) -> Callable:
        request = Request(self.config, ["source", "target"] if self._has_prompt else ["source"])
        preprocess = self.preprocessor(request)

        def serve(columns: Examples) -> Batch:
            return {"translation": self._translate_ids(*self._inputs_in(preprocess(columns)))}

        return request.function(serve, request.lone_text_as("text"))

    @property
    def _has_prompt(self) -> bool:
        """Whether the target's template has text that the decoder is given, such as a tag."""
        return self.config.features["target"].template is not None

    def _inputs_in(self, batch: Batch) -> list[tf.Tensor]:
        """The ids and the lengths of the sources, and those of the decoder's prompts."""
        ids, lengths = batch["source_ids"], batch["source_length"]
        if not self._has_prompt:
            return [ids, lengths, ids[:, :0], lengths * 0]
        # In evaluation, a target goes on after its prompt.
        untrained = tf.cast(tf.cumsum(batch["target_loss_mask"], 1) == 0, tf.int32)
        bos = int(self.config.features["target"].bos)
        given = tf.minimum(tf.reduce_sum(untrained, 1), batch["target_length"]) - bos
        return [ids, lengths, batch["target_ids"][:, bos:], tf.maximum(given, 0)]

    def _tokenizer(self, name: str) -> Tokenizer:
        tokenizer = self.encoders[name].tokenizer
        assert tokenizer is not None, "the config allows a task only text features"
        return tokenizer

    def _encode(
        self, ids: tf.Tensor, layout: TokenPlaces, noise: ops.Noise = ops.no_noise
    ) -> EncodedSource:
        # An empty row attends to its first pad, or it would average over its batch's width.
        first = tf.one_hot(0, tf.shape(ids)[1], dtype=tf.int64)
        layout = layout._replace(segments=tf.maximum(layout.segments, first))
        return self.model.encode(tf.cast(ids, tf.int64), layout, noise)

    def _translate_ids(
        self, ids: tf.Tensor, length: tf.Tensor, prompts: tf.Tensor, prompt_length: tf.Tensor
    ) -> tf.Tensor:
        decoding, target = self.config.decoding, self.encoders["target"]
        limits = tf.cast(tf.cast(length, tf.float32) * decoding.max_length_ratio, tf.int32)
        limits += _EXTRA_LENGTH
        if target.room is not None:
            limits = tf.minimum(limits, target.room + 1 - prompt_length)
        blank = length <= self.encoders["source"].marks
        found = beam_search(
            self.model.step,
            self._encode(ids, TokenPlaces.padded(ids, length)),
            self.model.empty_past(tf.size(length) * decoding.beam_size),
            tf.where(blank, 1, limits),
            start_id=self._start_id,
            eos_id=self._eos_id,
            beam_size=decoding.beam_size,
            length_penalty=decoding.length_penalty,
            prompts=tf.RaggedTensor.from_tensor(prompts, prompt_length)
            if self._has_prompt
            else None,
        )
        # Byte fallback can spell a line break, which would misalign every later line.
        lines = tf.strings.regex_replace(self._tokenizer("target").decode(found), "[\r\n]", " ")
        return tf.where(blank, "", lines)


def _layout(batch: Batch, name: str) -> TokenPlaces:
    if f"{name}_segment_ids" in batch:
        keys = f"{name}_segment_ids", f"{name}_positions"
        return TokenPlaces(*(tf.cast(batch[key], tf.int64) for key in keys))
    return TokenPlaces.padded(batch[f"{name}_ids"], batch[f"{name}_length"])
