"""Knows which configs' rows differ from those of the release of position format 2.

A position of that release goes on at its very update wherever the plan is still the same.
"""

import contextlib
import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfseq.corpus import open_store
from tfseq.corpus.blocks.table import Blocks
from tfseq.errors import VocabularyError
from tfseq.pipeline import pooling
from tfseq.pipeline.opening import OpenSplit
from tfseq.rows.features import tags_of
from tfseq.rows.templates.stages import FillTemplate
from tfseq.support import order
from tfseq.support.hashing import digest
from tfseq.tables.table import Outcomes


def revised_rows(split: OpenSplit) -> Callable[[Outcomes], tf.Tensor] | None:
    """What tells from a pool's outcomes whether its plan differs, or None if no plan does."""
    counts = split.sample_counts
    if _differs_always(split):
        return lambda _: tf.constant(True)
    if not _differs_when_cut(split):
        return None
    # A chat that is cut before its first answer is dropped.
    truncates = any(each.overflow == "truncate" for each in split.config.features.values())
    reasons = ["nothing_to_train_on"] * truncates
    # Pools and buckets are fitted to the sample, so what changes it changes every plan.
    in_sample = any([counts["cut"], counts["split"], *map(counts["dropped"].get, reasons)])

    def differs(outcomes: Outcomes) -> tf.Tensor:
        dropped = [outcomes.dropped[each] for each in reasons if each in outcomes.dropped]
        return tf.reduce_any([outcomes.noted["cut"], outcomes.noted["split"], *dropped]) | in_sample

    return differs


def has_same_pools(split: OpenSplit) -> bool:
    """Whether a pool is sure to hold the same examples, though it is sized by the sample's rows."""
    has_template = any(each.template for each in split.config.features.values())
    only_ends_differ = split.mode == "train" and not (has_template or _differs_always(split))
    return only_ends_differ or pooling.has_fixed_pools(split)


def released_fingerprints(split: OpenSplit) -> dict[str, str]:
    """Those from when a chat was only its roles and contents, and a tokenizer.json stood alone."""
    fingerprints = dict(split.fingerprints)
    for name, settings in split.config.tokenizers.items():
        if (earlier := settings.as_released()) != settings:
            with contextlib.suppress(VocabularyError):
                fingerprints[f"tokenizer:{name}"] = earlier.load().fingerprint
    sources = split.config.sources(split.mode)
    if any(source.chat_parts and not source.renderings for source in sources):
        bare = (dataclasses.replace(source, has_bare_chats=True) for source in sources)
        stores = (open_store(each, split.config.cache_dir) for each in bare)
        corpus = digest([Blocks(each).fingerprint for each in stores])
        filters = split.filter_digests
        fingerprints["corpus"] = digest([corpus, filters]) if filters else corpus
    return fingerprints


def _differs_always(split: OpenSplit) -> bool:
    config, batching, stages = split.config, split.batching, split.stages
    filters = {each.name for each in split.settings.all_transforms if each.is_built_in}
    templates = [
        template for each in config.features.values() if (template := each.parsed_template)
    ]
    constants = split.settings.all_constants
    packed_rows = 0
    if batching.method == "packed" and batching.fixed_shapes and batching.max_tokens:
        packed_rows = batching.max_tokens // max(stages.shapes.widths.values())
    return bool(
        any(axis.is_nested for axis in stages.schema.axes.values())
        or any(isinstance(each, FillTemplate) and each.has_own_marks for each in stages)
        or packed_rows % order.ROW_MULTIPLE
        or (config.windows and any(each.closes for each in split.encoders.values()))
        or (filters & {"min_words", "length_ratio"} and any(each.is_chat for each in templates))
        or ("duplicates" in filters and any(each != constants[0] for each in constants))
        or any(not isinstance(item, str) for each in templates for item in each.system or ())
        or any(each.system == "{system}" for each in config.features.values())
    )


def _differs_when_cut(split: OpenSplit) -> bool:
    """A truncated row keeps its length, and so its place, unless whole turns or prompts go."""
    features, settings = split.config.features, split.config.row_settings
    shown = [
        key for name in features if features[name].template for key in settings.columns_of(name)
    ]
    for name, encoder in split.encoders.items():
        feature = features[name]
        template = feature.parsed_template
        is_chat = template is not None and template.is_chat
        loses_ends = encoder.closes or (template and not encoder.eos_after_cut)
        if feature.overflow == "split" and (loses_ends or feature.train_on):
            return True
        if is_chat or (split.mode != "train" and tags_of(name, features)):
            return True
    return len(set(shown)) < len(shown)
