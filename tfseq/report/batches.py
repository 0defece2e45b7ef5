"""Figures of one real epoch of batches, and the token budgets that match its sentence counts."""

import collections
import itertools
import math

import numpy as np
import tensorflow as tf

from tfseq.pipeline.input_fn import InputFn
from tfseq.report.figures import Figures
from tfseq.support.progress import progress

_TOKENS = "_update_tokens"


def batch_figures(input_fn: InputFn, replicas: int) -> Figures:
    """`input_fn` must make one epoch."""
    dataset = input_fn(tf.distribute.InputContext(num_replicas_in_sync=replicas))
    names = [key.removesuffix(_TOKENS) for key in dataset.element_spec if key.endswith(_TOKENS)]
    windows = input_fn.config.windows
    token_axes = 3 if windows and windows.layout == "stacked" else 2

    sums = collections.Counter[str]()
    real, padded = collections.Counter[str](), collections.Counter[str]()
    largest, longest_row = {"tokens": 0}, 0
    with progress(f"Batching data.{input_fn.mode}", unit="rows") as advance:
        batches = dataset.as_numpy_iterator()
        for _, update in itertools.groupby(batches, lambda batch: batch["position"].tolist()):
            for batch in update:
                shapes = {name: batch[f"{name}_ids"].shape[:token_axes] for name in names}
                sizes = {name: math.prod(shape) for name, shape in shapes.items()}
                name = max(sizes, key=sizes.__getitem__)
                if sizes[name] > largest["tokens"]:
                    largest = {"tokens": sizes[name], "feature": name, "shape": shapes[name]}
                longest_row = max(longest_row, math.prod(shapes[name][1:]))
                rows = int(np.count_nonzero(batch["index"] >= 0))
                sums.update(batches=1, rows=rows, tokens=sizes[name] if rows else 0)
                padded.update(sizes)
                advance(rows)
            sums["updates"] += 1
            real.update({name: int(batch[name + _TOKENS]) for name in names})

    updates = max(sums["updates"], 1)
    return {
        "replicas": replicas,
        "updates_per_epoch": sums["updates"],
        "steps_per_update": sums["batches"] / replicas / updates,
        "rows_per_update": sums["rows"] / updates,
        "tokens_per_update": {name: real[name] / updates for name in names},
        "padding": {name: 1 - real[name] / padded[name] if padded else 0.0 for name in names},
        "largest_device_batch": largest,
        "token_budgets": _budgets(input_fn, longest_row, sums["tokens"] / max(sums["rows"], 1)),
    }


def _budgets(input_fn: InputFn, longest_row: int, mean_row: float) -> Figures:
    """By each token setting that could take the place of a count of sentences."""
    batching = input_fn.config.batching_for(input_fn.mode)
    limits = [encoder.limit or longest_row for encoder in input_fn.encoders.values()]
    # Under a token budget, a feature without max_length has that whole budget as its limit.
    limits = [longest_row if each == batching.max_tokens else each for each in limits]
    length = longest_row if input_fn.config.windows else max(limits)
    counts = {
        "max_tokens": batching.max_sentences,
        "max_tokens_per_device": batching.max_sentences_per_device,
    }
    return {
        key: {
            "sentences": count,
            "same_peak_memory": count * length,
            # A smaller budget would have no room for the longest row.
            "same_average_batch": max(round(count * mean_row), longest_row),
        }
        for key, count in counts.items()
        if count
    }
