"""What a run tells the user: log lines, TensorBoard's figures, and `evaluations.jsonl`."""

import json
import math
import os
import re
import time
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfseq.config.training import NO_LIMIT, Training
from tfseq.support.files import read_bytes
from tfseq.support.log import logger
from tfseq.support.writing import WrittenLocally, write_atomically
from tfseq.training import checkpoints
from tfseq.training.checkpoints import State
from tfseq.training.inference import Scores
from tfseq.training.updater import Outcome

EVALUATIONS_VERSION = 1
# TensorBoard's file is uploaded whole each time.
_SECONDS_BETWEEN_COPIES = 60
_FIGURES = (
    "loss {loss:.3f}, rate {learning_rate:.2g}, {tokens_per_second:,.0f} tokens/s, "
    "padding {padding:.1%}, waiting for input {input_wait:.1%}"
)


class Monitor:
    """Without a `model_dir`, as on every worker but the chief, it writes no file."""

    def __init__(self, model_dir: str | None, training: Training) -> None:
        self._writer, self._folder = tf.summary.create_noop_writer(), None
        if model_dir:
            self._folder = WrittenLocally(os.path.join(model_dir, "tensorboard"))
            self._writer = tf.summary.create_file_writer(self._folder.local)
        self._copied = time.monotonic()
        self._model_dir, self._training = model_dir, training
        # Scores that are texts, such as BLEU's signature, are logged once.
        self._shown: set[str] = set()
        self._outcomes: list[Outcome] = []
        self._seconds = self._waited = 0.0

    def report_start(self, state: State, trained: list[tf.Variable], devices: int) -> None:
        weights = sum(each.shape.num_elements() for each in trained)
        start = f", resuming after update {state.update:,}" if state.update else ""
        logger.info(f"Training {weights:,} weights on {devices} device{'s' * (devices > 1)}{start}")

    def record(self, outcome: Outcome, began: float, waited: float) -> None:
        """An update that began at this `time.monotonic()`, and waited so long for its input."""
        self._outcomes.append(outcome)
        self._seconds += time.monotonic() - began
        self._waited += waited

    def report_training(self, state: State, rate: float) -> None:
        sums = Outcome(*(np.sum(each, 0) for each in zip(*self._outcomes, strict=True)))
        real_tokens, padded_tokens = sums.figures
        figures = {
            "loss": sums.loss_total / max(sums.loss_count, 1),
            "learning_rate": rate,
            "gradient_norm": sums.gradient_norm / len(self._outcomes),
            "tokens_per_second": real_tokens / self._seconds,
            "padding": 1 - real_tokens / padded_tokens,
            "input_wait": self._waited / self._seconds,
        }
        updates, epochs = self._training.updates, self._training.epochs
        place = f"update {state.update:,}" + (f" of {updates:,}" if updates < NO_LIMIT else "")
        place += f", epoch {min(state.epochs + 1, epochs)} of {epochs}" if epochs else ""
        logger.info(f"{place} ({state.seconds / 60:.1f} min): {_FIGURES.format(**figures)}")
        self._write("train", state.update, figures)
        self._outcomes, self._seconds, self._waited = [], 0.0, 0.0

    def report_evaluation(self, state: State, scores: Scores) -> None:
        figures = {name: each for name, each in scores.items() if not isinstance(each, str)}
        listed = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        logger.info(f"update {state.update:,} on data.eval: {listed}")
        for name in sorted(scores.keys() - figures.keys() - self._shown):
            logger.info(f"{name}: {scores[name]}")
            self._shown.add(name)
        self._write("eval", state.update, figures)
        if self._model_dir:
            _add_evaluation(os.path.join(self._model_dir, "evaluations.jsonl"), state, scores)

    def close(self) -> None:
        self._writer.close()
        if self._folder:
            self._folder.copy()

    def _write(self, group: str, update: int, figures: Mapping[str, float]) -> None:
        with self._writer.as_default(step=update):
            for name, value in figures.items():
                tf.summary.scalar(f"{group}/{name}", value)
        self._writer.flush()
        if self._folder and time.monotonic() > self._copied + _SECONDS_BETWEEN_COPIES:
            self._folder.copy()
            self._copied = time.monotonic()


def as_json(scores: Scores) -> str:
    """JSON has no NaN."""
    odd = [
        key for key, each in scores.items() if isinstance(each, float) and not math.isfinite(each)
    ]
    return json.dumps(scores | dict.fromkeys(odd), ensure_ascii=False)


def _add_evaluation(path: str, state: State, scores: Scores) -> None:
    """A run that resumes may score an update again. The later lines of the lost run then go."""
    lines = read_bytes(path).splitlines(keepends=True) if checkpoints.exists(path) else []
    updates = (re.search(rb'"update": (\d+)', line) for line in lines)
    kept = [
        line for line, at in zip(lines, updates, strict=True) if not at or int(at[1]) < state.update
    ]
    place = {"update": state.update, "epochs": state.epochs, "seconds": round(state.seconds, 1)}
    line = as_json({"version": EVALUATIONS_VERSION, **place, **scores})
    write_atomically(path, b"".join(kept) + f"{line}\n".encode())
