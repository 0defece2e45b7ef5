"""The keys of a batch, as users name them."""

from collections.abc import Iterable

import tensorflow as tf

from tfseq.errors import ConfigError, suggest

Batch = dict[str, tf.Tensor]


def require_keys(keys: Iterable[str], known: Iterable[str], argument: str) -> None:
    for key in keys:
        if key not in known:
            raise ConfigError(
                f"{argument} names {key!r}, which the batches lack. {suggest(key, known)}"
            )
