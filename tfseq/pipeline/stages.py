"""From a pool's raw examples to its rows: transform, tokenize, transform, make rows."""

import collections
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.config import Config, Mode, Split
from tfseq.corpus.labels import NO_LABEL
from tfseq.corpus.values import ValueSettings
from tfseq.pipeline.sampling import SampledFeature, sampled_features
from tfseq.rows import keys
from tfseq.rows.base import Outcomes, Padding, RowJob, Rows
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support.ragged import Examples
from tfseq.transforms.chain import Chain, Sifted, with_reasons
from tfseq.transforms.settings import TransformPlugin
from tfseq.transforms.step import Step, Surroundings


class Made(NamedTuple):
    """A pool's rows, what became of its examples, and those before and after tokenizing."""

    rows: Rows
    outcomes: Outcomes
    texts: Examples
    # Without subword sampling.
    ids: Examples


class Stages:
    """The same graph for files, for a user's dataset and for an export.

    `spec` describes the raw examples, and `sizes` counts those of each of the split's corpora.
    """

    def __init__(
        self,
        config: Config,
        mode: Mode,
        split: Split,
        encoders: Mapping[str, SequenceEncoder],
        spec: Mapping[str, Any],
        sizes: Sequence[int] = (),
        sieve: Callable[[Sequence[Step]], None] | None = None,
    ) -> None:
        batching = config.batching_for(mode)
        # By name, a value for each corpus. Examples from elsewhere may bring their own.
        self._constants = {
            name: [each[name] for each in split.all_constants]
            for name in split.all_constants[0]
            if name not in spec
        }
        spec = {**spec, **dict.fromkeys(self._constants, tf.TensorSpec([None], tf.string))}
        job = RowJob(
            config.row_settings,
            encoders,
            spec.keys(),
            mode,
            fixed_shapes=bool(batching.fixed_shapes),
            is_packed=batching.method == "packed",
            max_tokens=batching.max_tokens,
            nested=[
                name
                for name, each in config.features.items()
                if each.type == "ids" and name in spec and spec[name].shape.rank > 2
            ],
        )
        self.maker = maker = config.row_maker(job)
        self.sizes = sizes
        # The columns of single texts, each with a feature that is made from it.
        self._texts = {
            column: name
            for name in config.tokenizers
            for column, each in job.settings.columns_of(name).items()
            if column in spec and not each.depth
        }
        self._ignoring = [
            name
            for name, each in config.features.items()
            if each.type == "label" and each.ignore and mode != "infer"
        ]
        self._may_be_malformed = any(corpus.on_error == "skip" for corpus in split.corpora)

        self.spec = spec = {keys.WEIGHT: tf.TensorSpec([None], tf.float32), **spec}
        on_text, on_ids = (
            [
                Step(*each, self._surroundings(config, stage))
                for each in _planned(split, sizes, stage)
            ]
            for stage in ("text", "ids")
        )
        if searching := [step for step in on_text if step.needs_split]:
            if not sieve:
                raise searching[0].plugin.fault(
                    "must read the whole split first, which a dataset of your own does not "
                    "allow. Use make_input_fn, or remove it."
                )
            sieve(searching)
        self._sampled = sampled_features(config, encoders) if job.training else []
        self.text_steps, self.steps = on_text, [*on_text, *on_ids]
        self._on_text = Chain(on_text, spec, {})
        self._on_ids = Chain(on_ids, self._tokenized(spec) if on_ids else {}, maker.token_columns)
        self._added = {key: feature for step in on_ids for key, feature in step.adds.items()}
        paddings = dict(maker.shapes.paddings)
        for key, feature in self._added.items():
            paddings[key] = paddings[maker.ids_key(feature)].of_zeros()
        # Examples from elsewhere have no corpus, and a feature of that name comes first.
        self._names_corpus = bool(sizes) and keys.CORPUS not in {*config.features, *self._added}
        if self._names_corpus:
            paddings[keys.CORPUS] = Padding(-1)
        self.shapes = maker.shapes._replace(paddings=paddings)

    def __call__(
        self, examples: Examples, steady: bool = False, ready: Examples | None = None
    ) -> Made:
        """`steady` leaves out sampling and random transforms. `ready` has ids made earlier."""
        pool, ready = self.transformed(examples, steady=steady), ready or {}
        texts = pool.examples
        waiting = [name for name in self.maker.features if name not in ready]
        usual = texts | self.maker.ids_of(texts, waiting) | ready
        sampled = {} if steady else {each.name: each(texts, usual) for each in self._sampled}
        made = self._rows(pool._replace(examples=usual | sampled), steady)
        return made._replace(texts=texts, ids=made.ids | {name: usual[name] for name in sampled})

    def transformed(
        self, examples: Examples, only: Sequence[Step] | None = None, steady: bool = False
    ) -> Sifted:
        """The examples as the tokenizer gets them, after all transforms of texts or only some."""
        malformed, examples = examples["malformed"], self._with_constants(examples)
        examples = {keys.WEIGHT: tf.ones_like(malformed, tf.float32), **examples}
        pool = self._on_text(self._sifted(examples, {"malformed": malformed}), steady, only)
        if pool.is_gone is None or len(pool.dropped) == 1:
            return pool
        # A filter may be there to spare the tokenizer these very texts.
        gone = tf.where(pool.is_gone)
        blanks = tf.fill(tf.shape(gone)[:1], "")
        texts = {
            name: tf.tensor_scatter_nd_update(pool.examples[name], gone, blanks)
            for name in self._texts
        }
        return pool._replace(examples=pool.examples | texts)

    def from_ids(self, examples: Examples, dropped: dict[str, tf.Tensor]) -> Made:
        """Goes on from examples that are transformed and tokenized already. It gives no `texts`."""
        # A transform that loops over its columns must meet them in the order of the store.
        in_order = {name: examples[name] for name in self.spec if name in examples} | examples
        return self._rows(self._sifted(in_order, dropped), steady=False)

    def _sifted(self, examples: Examples, dropped: dict[str, tf.Tensor]) -> Sifted:
        may_be_gone = self._may_be_malformed or len(dropped) > 1
        is_gone = functools.reduce(tf.logical_or, dropped.values()) if may_be_gone else None
        return Sifted(examples, dropped, is_gone)

    def _rows(self, tokenized: Sifted, steady: bool) -> Made:
        ids, dropped, is_gone = self._on_ids(tokenized, steady)
        if labels := [name for name in self._ignoring if name in ids]:
            ids, dropped, is_gone = self._without_unlabelled(Sifted(ids, dropped, is_gone), labels)
        added = {key: feature for key, feature in self._added.items() if key in ids}
        rows, outcomes = self.maker(ids, ids["malformed"] if is_gone is None else is_gone, added)
        if self._names_corpus:
            corpus = corpus_of(rows.fields[keys.INDEX], self.sizes)
            rows = rows._replace(fields={**rows.fields, keys.CORPUS: corpus})
        return Made(
            rows, Outcomes(with_reasons(dropped, outcomes.dropped), outcomes.noted), {}, ids
        )

    def _without_unlabelled(self, pool: Sifted, labels: Sequence[str]) -> Sifted:
        """Training drops the examples that lack a label, and evaluation gives them no weight."""
        examples = pool.examples
        lacks = tf.reduce_any([examples[name] == NO_LABEL for name in labels], 0)
        if self.maker.job.training:
            is_gone = examples["malformed"] if pool.is_gone is None else pool.is_gone
            return Sifted(examples, pool.dropped | {"no_label": lacks & ~is_gone}, lacks | is_gone)
        valid = {name: tf.maximum(examples[name], 0) for name in labels}
        weight = tf.where(lacks, 0.0, examples.get(keys.WEIGHT, 1.0))
        return pool._replace(examples=examples | valid | {keys.WEIGHT: weight})

    def _with_constants(self, examples: Examples) -> Examples:
        if not self._constants:
            return examples
        corpus = corpus_of(examples[keys.INDEX], self.sizes)
        return examples | {name: tf.gather(each, corpus) for name, each in self._constants.items()}

    @property
    def is_random(self) -> bool:
        return bool(self._sampled) or any(step.is_random for step in self.steps)

    @property
    def random_lengths(self) -> TransformPlugin | SampledFeature | None:
        """A step through which some pass may hold a row longer than all the steady ones."""
        if self._sampled:
            return self._sampled[0]
        cause = None
        for step in self.steps:
            if step.resizes and (cause or step.is_random):
                return cause or step.plugin
            if cause and step.drops and not step.is_random:
                return cause
            if step.is_random and (step.changes or step.adds):
                cause = cause or step.plugin
        return None

    def _surroundings(self, config: Config, stage: str) -> Surroundings:
        job, features = self.maker.job, config.features
        tokenizers = {name: each.tokenizer for name, each in job.encoders.items() if each.tokenizer}
        weight = {keys.WEIGHT: ValueSettings(type="number")}
        bounds = {name: each.bounds(name) for name, each in {**weight, **features}.items()}
        for name, each in features.items():
            if each.ignore or (job.mode == "infer" and each.type in ("label", "tags")):
                bounds[name] = NO_LABEL, bounds[name][1]
        bounds |= {name: (0, each.vocab_size - 1) for name, each in tokenizers.items()}
        columns: Mapping[str, ValueSettings] = features
        if stage == "text":
            tokenizers = {column: tokenizers[name] for column, name in self._texts.items()}
            columns = job.settings.columns
        return Surroundings(
            job.mode,
            config.seed if job.training else 0,
            tokenizers,
            bounds,
            sequences=list(job.encoders),
            taken_names={
                *config.row_maker.taken_names(job.settings),
                *self.maker.shapes.paddings,
                *(key for name in job.encoders for key in keys.keys_of(name)),
                *features,
            },
            features={name: each.type for name, each in columns.items()},
            anchored_texts=self.maker.anchored_texts if stage == "text" else (),
            constants=sorted(job.settings.constant_names),
        )

    def _tokenized(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        @tf.function(autograph=False)
        def tokenized(examples: Examples) -> Examples:
            return examples | self.maker.ids_of(examples, self.maker.features)

        return spec_of(tokenized.get_concrete_function(spec).structured_outputs)


def corpus_of(index: tf.Tensor, sizes: Sequence[int]) -> tf.Tensor:
    """The number of each example's corpus."""
    ends = tf.constant(list(itertools.accumulate(sizes)), tf.int64)
    return tf.searchsorted(ends, index, side="right", out_type=tf.int64)


def spec_of(examples: Examples) -> dict[str, Any]:
    """What any number of such examples are like."""
    return {
        name: tf.RaggedTensorSpec([None] * column.shape.rank, column.dtype, column.ragged_rank)
        if isinstance(column, tf.RaggedTensor)
        else tf.TensorSpec([None], column.dtype)
        for name, column in examples.items()
    }


def _planned(
    split: Split, sizes: Sequence[int], stage: str
) -> list[tuple[TransformPlugin, int, list[tuple[int, int]] | None]]:
    """Each transform, its number, and the indices that it is for. A corpus's own come first.

    Corpora with equal transforms share their steps, so that hundreds cost no more than one.
    """
    spans = collections.defaultdict(list)
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    for corpus, span in zip(split.corpora, edges, strict=True):
        spans[corpus.transforms].append(span)
    planned = []
    for plugins, where in [*spans.items(), (split.transforms, None)]:
        # The split's are numbered from -1 down, so a corpus's own never change their draws.
        seen = collections.Counter[str]()
        for plugin in (each for each in plugins if each.stage == stage):
            seen[plugin.short_name] += 1 if where else -1
            planned.append((plugin, seen[plugin.short_name], where))
    return planned
