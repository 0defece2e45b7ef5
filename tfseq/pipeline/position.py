"""The `position` of a batch: `[epoch, pool, next update, format version, check]`.

The check is a hash of the corpus, the plan's settings and the vocabularies. It keeps a position
from resuming a different stream of updates, which would skip some examples and repeat others.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.batching.settings import DEVICE_CAPS
from tfseq.config import Config, Mode
from tfseq.errors import CheckpointError
from tfseq.support.hashing import digest

# Every new run has it. `support.order` says how the formats differ.
NEWEST_FORMAT = 3


class Start(NamedTuple):
    epoch: int = 0
    pool: int = 0
    update: int = 0
    # Both are None at the very start.
    format: int | None = None
    check: int | None = None


def plan_fingerprint(config: Config, mode: Mode) -> str:
    """Covers each setting that decides the updates. Defaults stay out, so new keys can be added."""
    split = config.split(mode)
    # Where `eos_after_cut` changes a plan, the check is marked; see `resuming`.
    apart = {"tokenizer", "embedding_rows", "eos_after_cut"}
    features = {
        name: feature.model_dump(exclude_defaults=True, exclude=apart)
        # The corpus's hash covers what a Jinja template renders, wherever its file is.
        | ({"template": "jinja"} if feature.is_jinja else {})
        for name, feature in config.features.items()
    }
    batching = config.batching_for(mode).model_dump(exclude_defaults=True, exclude={*DEVICE_CAPS})
    mixing = [split.temperature, *(corpus.weight for corpus in split.corpora)]
    others = config.model_dump(exclude_defaults=True, include={"windows"})
    if split.all_transforms:
        chains = [*(corpus.transforms for corpus in split.corpora), split.transforms]
        others["transforms"] = [[each.fingerprint for each in chain] for chain in chains]
    if split.weight_by != "examples" and split.is_resampled:
        others["weight_by"] = split.weight_by
    if any(split.all_constants):
        others["constants"] = split.all_constants
    return digest([config.seed if mode == "train" else 0, features, batching, mixing, others])


def check_of(fingerprints: Mapping[str, str]) -> int:
    """48 bits, which survive JSON readers that know only doubles."""
    return int(digest(fingerprints)[:12], 16)


def positions(
    epoch: tf.Tensor, pool: tf.Tensor, updates: tf.Tensor, version: int, check: tf.Tensor | int
) -> tf.Tensor:
    """The position after each of a pool's updates."""
    following = tf.range(tf.cast(updates, tf.int64)) + 1
    columns = [epoch, pool, following, *(tf.cast(each, tf.int64) for each in (version, check))]
    return tf.stack([tf.broadcast_to(each, tf.shape(following)) for each in columns], axis=1)


def parse_start(position: Sequence[int] | tf.Tensor | None) -> Start:
    if position is None:
        return Start()
    values = np.asarray(position)
    if values.shape != (5,) or values.dtype.kind not in "iu" or values.min() < 0:
        raise CheckpointError(
            f"start is {values.tolist()}, which is no position. Pass the five integers of one "
            "batch's `position`, or None."
        )
    start = Start(*values.tolist())
    if start.format not in range(1, NEWEST_FORMAT + 1):
        raise CheckpointError(
            f"start has position format {start.format}, but this tfseq reads formats 1 to "
            f"{NEWEST_FORMAT}. Upgrade tfseq."
        )
    return start
