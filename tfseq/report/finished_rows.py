"""Rows of templates and of tags as the model gets them, with the trained tokens marked."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.config import Config
from tfseq.pipeline.input_fn import InputFn
from tfseq.rows.features import tags_of
from tfseq.tables import keys
from tfseq.tables.rows import Rows, rows_of
from tfseq.tokenizers import Tokenizer

LEGEND = "| parts the tokens, and those in ⟦ ⟧ are trained on"
_SHOWN_ROWS = 3
# Of a long stretch of tokens, this many are shown at each end.
_SHOWN_AT_ENDS = 10


def trained_on(config: Config, name: str) -> str | None:
    """The feature whose loss mask goes with this one's tokens, if any."""
    if config.features[name].train_on:
        return name
    return next(iter(tags_of(name, config.features)), None)


def token_counts(config: Config, index: tf.Tensor, rows: Rows) -> dict[str, tf.Tensor]:
    """By feature with a loss mask: for each example, the trained tokens in its rows, and all."""
    counts = {}
    for name in config.tokenizers:
        key = keys.update_loss_tokens(trained_on(config, name))
        if key in rows.totals and name in rows.lengths:
            order = tf.argsort(index)
            places = tf.searchsorted(tf.gather(index, order), rows.fields[keys.INDEX])
            both = tf.stack([rows.totals[key], rows.lengths[name]], 1)
            counts[name] = tf.math.unsorted_segment_sum(
                both, tf.gather(order, places), tf.size(index)
            )
    return counts


def shown_rows(input_fn: InputFn) -> list[dict[str, Any]]:
    """The first rows of each feature that has a template or tags."""
    config, fields = input_fn.config, rows_of(input_fn.split.sample_table).all_fields()
    shown = []
    for name in filter(config.features.__contains__, input_fn.split.stages.features):
        owner, tokenizer = trained_on(config, name), input_fn.encoders[name].tokenizer
        if not (tokenizer and (owner or config.features[name].template)):
            continue
        for row, index in enumerate(fields[keys.INDEX][:_SHOWN_ROWS].numpy()):
            tokens = _spelled(tokenizer, _flat(fields[keys.keys_of(name).ids][row]).tolist())
            mask = fields.get(keys.loss_mask(owner))
            flags = np.zeros(len(tokens)) if mask is None else _flat(mask[row])
            if owner and owner != name and owner in fields:
                names, tags = config.features[owner].names, _flat(fields[owner][row])
                for at in np.flatnonzero(flags):
                    tokens[at] += f"={names[tags[at]] if names else tags[at]}"
            found = input_fn.locate(index)
            text = "".join(_marked(tokens, flags))
            shown.append({"feature": name, "file": found.file, "line": found.line, "text": text})
    return shown


def _flat(row: Any) -> np.ndarray:
    """Stacked windows are shown one after another."""
    return getattr(row, "flat_values", row).numpy()


def _spelled(tokenizer: Tokenizer, ids: list[int]) -> list[str]:
    """What each token adds to a text. Decoded alone, it would lose its leading space."""
    anchor = tokenizer.encode(["a"]).to_list()[0]
    rows = tf.ragged.constant([anchor, *([*anchor, id_] for id_ in ids)], tf.int32)
    start, *texts = (each.decode(errors="replace") for each in tokenizer.from_ids(rows).numpy())
    specials = {id_: token for token, id_ in tokenizer.special_tokens.items()}
    return [
        specials.get(id_) or text.removeprefix(start) for id_, text in zip(ids, texts, strict=True)
    ]


def _marked(tokens: Sequence[str], flags: np.ndarray) -> Iterator[str]:
    for is_trained, group in itertools.groupby(
        zip(tokens, flags, strict=True), lambda each: each[1]
    ):
        stretch = [token for token, _ in group]
        if len(stretch) > 3 * _SHOWN_AT_ENDS:
            stretch[_SHOWN_AT_ENDS:-_SHOWN_AT_ENDS] = [
                f"…{len(stretch) - 2 * _SHOWN_AT_ENDS} more…"
            ]
        yield f"⟦{'|'.join(stretch)}⟧" if is_trained else "|".join(stretch)
