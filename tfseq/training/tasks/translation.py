"""Translation: the Transformer's loss, its beam search, and BLEU."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import sacrebleu
import tensorflow as tf

from tfseq.adapters.ordering import restore_order
from tfseq.config import Config
from tfseq.pipeline import task_rules
from tfseq.pipeline.input_fn import InputFn
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.keys import keys_of
from tfseq.support.log import logger
from tfseq.support.progress import progress
from tfseq.tokenizers import Tokenizer, looks_like_pieces, markers
from tfseq.training.models import ops
from tfseq.training.models.layers import TokenPlaces
from tfseq.training.models.search import beam_search
from tfseq.training.models.transformer import EncodedSource, Transformer
from tfseq.training.tasks.base import Batch, Evaluation, Loss, Task

_EXTRA_LENGTH = 10
_READ = ("source", "target", "weight")
_TEXT = tf.TensorSpec([None], tf.string, "text")
_IDS_AND_LENGTHS = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]


class Translation(Task):
    ids_key = "target_ids"
    model: Transformer

    def __init__(self, config: Config, encoders: dict[str, SequenceEncoder], precision: str):
        super().__init__(config, encoders, precision)
        source, target = (self._tokenizer(name) for name in ("source", "target"))
        task_rules.check_trainable(config)
        assert target.eos_id is not None, "a feature with `eos` has a tokenizer with one"
        self._eos_id = target.eos_id
        self._start_id = target.eos_id if target.bos_id is None else target.bos_id
        source_rows = None if source.fingerprint == target.fingerprint else source.vocab_size
        self.model = Transformer(
            config.model, source_rows, target.vocab_size, config.seed, precision
        )
        if unread := [name for name in config.features if name not in _READ]:
            logger.warning(f"The translation model does not read the feature {', '.join(unread)}.")
        self._translate = tf.function(self._translate_ids, _IDS_AND_LENGTHS, autograph=False)

    def loss(self, batch: Batch, noise: ops.Noise) -> Loss:
        return self._loss(batch, noise, self.config.training.label_smoothing)

    def real_tokens(self, batch: Batch) -> tf.Tensor:
        return tf.reduce_sum(batch["target_length"])

    def evaluate(self, input_fn: InputFn) -> Evaluation:
        task_rules.check_scorable(input_fn)
        lines = list(self.predict(input_fn))
        references = self._joined(list(input_fn.values("target")))
        _warn_about_pieces(lines)
        bleu = sacrebleu.BLEU(tokenize=self.config.decoding.bleu_tokenize, force=True)
        total, count = tf.reduce_sum([self._eval_loss(batch) for batch in input_fn()], 0)
        metrics = {"bleu": bleu.corpus_score(lines, [references]).score, "loss": total / count}
        return Evaluation({name: float(value) for name, value in metrics.items()}, lines)

    def predict(self, input_fn: InputFn) -> Iterator[str]:
        task_rules.require_features(input_fn, "source")

        def translated() -> Iterator[tuple[Batch, Any]]:
            with progress("Translating", unit="lines") as advance:
                for batch in input_fn():
                    lines = self._translate(batch["source_ids"], batch["source_length"]).numpy()
                    advance(len(lines))
                    yield batch, lines

        return (line.decode() for line in restore_order(translated()))

    def corpus_at(self, path: str, reference: str | None = None) -> dict[str, Any]:
        return {"files": {"source": path} | ({"target": reference} if reference else {})}

    def serving_function(self) -> Callable:
        preprocess = self._preprocessing("source")

        def translate(text: tf.Tensor) -> dict[str, tf.Tensor]:
            source = preprocess(text)
            return {"translation": self._translate_ids(source["ids"], source["length"])}

        return tf.function(translate, [_TEXT], autograph=False)

    def preprocessing_functions(self) -> dict[str, Callable]:
        return {
            name: tf.function(self._preprocessing(name), [_TEXT], autograph=False)
            for name in ("source", "target")
        }

    def _joined(self, references: list[str]) -> list[str]:
        """With `undo` the output is whole words, so references in pieces must become words too."""
        marker = getattr(self.config.features["target"].tokenizer, "undo", None)
        if not marker:
            return references
        joined = markers.join(tf.strings.split(references), marker).numpy()
        return [
            words.decode() if marker in line else line
            for line, words in zip(references, joined, strict=True)
        ]

    def _tokenizer(self, name: str) -> Tokenizer:
        tokenizer = self.encoders[name].tokenizer
        assert tokenizer is not None, "the config allows a task only text features"
        return tokenizer

    def _preprocessing(self, name: str) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
        preprocess, own = self.preprocessor(name, partial=name == "target"), keys_of(name)

        def ids_and_length(text: tf.Tensor) -> dict[str, tf.Tensor]:
            batch = preprocess({name: text})
            added = {key: batch[key] for key in preprocess.added}
            return {**added, "ids": batch[own.ids], "length": batch[own.length]}

        return ids_and_length

    def _encode(
        self, ids: tf.Tensor, layout: TokenPlaces, noise: ops.Noise = ops.no_noise
    ) -> EncodedSource:
        # An empty row attends to its first pad, or it would average over its batch's width.
        first = tf.one_hot(0, tf.shape(ids)[1], dtype=tf.int64)
        layout = layout._replace(segments=tf.maximum(layout.segments, first))
        return self.model.encode(tf.cast(ids, tf.int64), layout, noise)

    @functools.cached_property
    def _eval_loss(self) -> Callable[[Batch], tf.Tensor]:
        def sums(batch: Batch) -> tf.Tensor:
            return tf.stack(self._loss(batch, ops.no_noise, smoothing=0.0))

        return tf.function(sums, autograph=False, reduce_retracing=True)

    def _loss(self, batch: Batch, noise: ops.Noise, smoothing: float) -> Loss:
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
        if not self.config.batching_for("train").fixed_shapes:
            places = tf.where(real)[:, 0]
            states, labels, weights = (tf.gather(x, places) for x in (states, labels, weights))
        table = tf.convert_to_tensor(self.model.embedding.table.value)
        losses = ops.cross_entropy(tf.identity(states), table, labels, smoothing)
        return Loss(tf.reduce_sum(losses * weights), tf.reduce_sum(tf.cast(real, tf.float32)))

    def _translate_ids(self, ids: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        decoding, target = self.config.decoding, self.encoders["target"]
        limits = tf.cast(tf.cast(length, tf.float32) * decoding.max_length_ratio, tf.int32)
        limits += _EXTRA_LENGTH
        if target.room is not None:
            limits = tf.minimum(limits, target.room + 1)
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
        )
        # Byte fallback can spell a line break, which would misalign every later line.
        lines = tf.strings.regex_replace(self._tokenizer("target").decode(found), "[\r\n]", " ")
        return tf.where(blank, "", lines)


def _layout(batch: Batch, name: str) -> TokenPlaces:
    if f"{name}_segment_ids" in batch:
        keys = f"{name}_segment_ids", f"{name}_positions"
        return TokenPlaces(*(tf.cast(batch[key], tf.int64) for key in keys))
    return TokenPlaces.padded(batch[f"{name}_ids"], batch[f"{name}_length"])


def _warn_about_pieces(lines: list[str]) -> None:
    if marker := looks_like_pieces(lines):
        logger.warning(
            f"The text to be scored holds subword pieces, marked with {marker!r}, which inflates "
            f"BLEU. Add `undo: '{marker}'` to the target's whitespace tokenizer."
        )
