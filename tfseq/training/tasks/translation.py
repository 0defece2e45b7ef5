"""Translation: the Transformer's loss, its beam search and its scores."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import tensorflow as tf

from tfseq.adapters.ordering import restore_order
from tfseq.config import Mode
from tfseq.corpus.settings import format_of_suffix
from tfseq.errors import ConfigError
from tfseq.pipeline import task_rules
from tfseq.pipeline.arriving import ArrivingLines
from tfseq.pipeline.export_requests import Request
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.log import logger
from tfseq.support.ragged import Examples
from tfseq.support.randomness import mixed, random_numbers
from tfseq.tables import keys
from tfseq.tokenizers import Tokenizer
from tfseq.training.inference import Batch, Scores, Sums, counted
from tfseq.training.models import ops
from tfseq.training.models.layers import TokenPlaces
from tfseq.training.models.search import Step, beam_search, sampling
from tfseq.training.models.transformer import EncodedSource, Transformer
from tfseq.training.tasks import bleu
from tfseq.training.tasks.reference import ReferenceTask, ScoresAndLines

_EXTRA_LENGTH = 10
_READ = ("source", "target", "weight")
_IDS_AND_LENGTHS = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]
_INPUTS = [tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.bool), *_IDS_AND_LENGTHS * 2]


class Search(NamedTuple):
    """How many translations to find for a source. With a temperature they are drawn at random."""

    n_best: int = 1
    temperature: float | None = None
    top_k: int | None = None
    seed: int = 0


class Translated(NamedTuple):
    text: str
    log_probability: float
    # That divided by the length penalty.
    score: float


_BEST = Search()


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
        source_rows = None if source.fingerprint == target.fingerprint else source.vocab_size
        return Transformer(self.size, source_rows, target.vocab_size, config.seed, self.precision)

    def loss(self, batch: Batch, training: bool) -> Sums:
        losses, _, count = self._token_losses(batch, training)
        return tf.reduce_sum(losses), tf.reduce_sum(count)

    def _token_losses(self, batch: Batch, training: bool) -> tuple[tf.Tensor, ...]:
        """The weighted losses of the target's tokens, their rows, and the tokens in each row."""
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
        places = tf.range(tf.size(real, tf.int64))
        if not self.config.batching_for("train").fixed_shapes:
            places = tf.where(real)[:, 0]
            states, labels, weights = (tf.gather(x, places) for x in (states, labels, weights))
        table = tf.convert_to_tensor(self.model.embedding.table.value)
        losses = ops.cross_entropy(tf.identity(states), table, labels, self.smoothing(training))
        shape = tf.shape(segments, tf.int64)
        counts = tf.reduce_sum(tf.reshape(tf.cast(real, tf.float32), shape), 1)
        return losses * weights, places // shape[1], counts

    def log_probabilities(self, input_fn: InputFn) -> Iterator[tuple[float, int]]:
        """Yields that of each pair's target, and its number of tokens, in input order."""
        task_rules.require_features(input_fn, "source", "target")

        @tf.function(input_signature=[input_fn().element_spec], autograph=False)
        def score(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
            unweighted = batch | {"weight": tf.ones_like(batch["weight"])}
            losses, rows, counts = self._token_losses(unweighted, training=False)
            return -tf.math.unsorted_segment_sum(losses, rows, tf.size(counts)), counts

        scored = ((batch, score(batch)) for batch in counted(input_fn(), "Scoring"))
        return ((float(total), int(count)) for total, count in restore_order(scored))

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
        return (own[0].text for own in self.translations(counted(input_fn(), "Translating")))

    def translations(
        self, batches: Iterable[Batch], search: Search = _BEST
    ) -> Iterator[list[Translated]]:
        """Yields those of each source, in input order."""
        if search not in self.graphs:
            translate = functools.partial(self._translate, search)
            self.graphs[search] = tf.function(translate, _INPUTS, autograph=False)
        graph = self.graphs[search]
        found = ((each, graph(each["index"], *self._inputs_in(each))) for each in batches)
        for texts, *figures in restore_order(found):
            yield list(map(Translated, map(bytes.decode, texts), *figures))

    def corpus_at(self, path: str, mode: Mode, reference: str | None = None) -> dict[str, Any]:
        if not reference and format_of_suffix(path) in ("tmx", "wmt"):
            return super().corpus_at(path, mode)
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

    def arriving_lines(self, pipe: IO[bytes]) -> ArrivingLines | None:
        request = self._request()
        return ArrivingLines(self.config, request, pipe) if request.is_one_text else None

    def _request(self) -> Request:
        return Request(self.config, ["source", "target"] if self._has_prompt else ["source"])

    def serving_function(self) -> Callable:
        request = self._request()
        preprocess = self.preprocessor(request)

        def serve(columns: Examples) -> Batch:
            batch = preprocess(columns)
            texts, *_ = self._translate(_BEST, batch["index"], *self._inputs_in(batch))
            return {"translation": texts[:, 0]}

        return request.function(serve, request.lone_text_as("text"))

    @property
    def _has_prompt(self) -> bool:
        """Whether the target's template has text that the decoder is given, such as a tag."""
        return self.config.features["target"].template is not None

    def _inputs_in(self, batch: Batch) -> list[tf.Tensor]:
        """Which sources are blank, their ids and lengths, and those of the decoder's prompts."""
        ids, lengths = batch["source_ids"], batch["source_length"]
        blank = batch.get(keys.is_blank("source"), lengths <= self.encoders["source"].marks)
        if not self._has_prompt:
            return [blank, ids, lengths, ids[:, :0], lengths * 0]
        # In evaluation, a target goes on after its prompt.
        untrained = tf.cast(tf.cumsum(batch["target_loss_mask"], 1) == 0, tf.int32)
        bos = int(self.config.features["target"].bos)
        given = tf.minimum(tf.reduce_sum(untrained, 1), batch["target_length"]) - bos
        return [blank, ids, lengths, batch["target_ids"][:, bos:], tf.maximum(given, 0)]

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

    def _translate(
        self,
        search: Search,
        index: tf.Tensor,
        blank: tf.Tensor,
        ids: tf.Tensor,
        length: tf.Tensor,
        prompts: tf.Tensor,
        prompt_length: tf.Tensor,
    ) -> tuple[tf.Tensor, ...]:
        """The fields of `Translated`, each of the shape `[rows, n_best]`."""
        decoding, target, n_best = self.config.decoding, self.encoders["target"], search.n_best
        limits = tf.cast(tf.cast(length, tf.float32) * decoding.max_length_ratio, tf.int32)
        limits += _EXTRA_LENGTH
        if target.room is not None:
            limits = tf.minimum(limits, target.room + 1 - prompt_length)
        limits, given = (
            tf.where(blank, 1, limits),
            tf.RaggedTensor.from_tensor(prompts, prompt_length),
        )
        source: Any = self._encode(ids, TokenPlaces.padded(ids, length))
        step: Step = self.model.step
        beam_size = max(decoding.beam_size, n_best)
        if search.temperature:
            # Each sample is a row of its own, with a beam of one.
            rows = tf.repeat(tf.range(tf.size(index)), n_best)
            source, limits, given, index = tf.nest.map_structure(
                lambda each: tf.gather(each, rows), (source, limits, given, index)
            )
            draw = mixed(index, tf.range(tf.size(rows)) % n_best)
            source = source, random_numbers([search.seed], draw)
            step, beam_size = sampling(step, search.temperature, search.top_k), 1
        found = beam_search(
            step,
            source,
            self.model.empty_past(tf.size(limits) * beam_size),
            limits,
            start_id=self._start_id,
            eos_id=self._eos_id,
            beam_size=beam_size,
            length_penalty=decoding.length_penalty,
            prompts=given if self._has_prompt else None,
            n_best=min(n_best, beam_size),
        )
        # Byte fallback can spell a line break, which would misalign every later line.
        lines = tf.strings.regex_replace(self._tokenizer("target").decode(found.ids), "[\r\n]", " ")
        return tuple(
            tf.where(blank[:, None], tf.zeros([], each.dtype), tf.reshape(each, [-1, n_best]))
            for each in (lines, found.log_probabilities, found.scores)
        )


def _layout(batch: Batch, name: str) -> TokenPlaces:
    if f"{name}_segment_ids" in batch:
        own = f"{name}_segment_ids", f"{name}_positions"
        return TokenPlaces(*(tf.cast(batch[key], tf.int64) for key in own))
    return TokenPlaces.padded(batch[f"{name}_ids"], batch[f"{name}_length"])
