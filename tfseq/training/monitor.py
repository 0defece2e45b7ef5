"""What a run tells the user: log lines, and the same figures for TensorBoard."""

import os
import time
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfseq.support.log import logger
from tfseq.training.updater import Outcome

_FIGURES = (
    "loss {loss:.3f}, rate {learning_rate:.2g}, {tokens_per_second:,.0f} tokens/s, "
    "padding {padding:.1%}, waiting for input {input_wait:.1%}"
)


class Monitor:
    """Without a `model_dir`, as on every worker but the chief, it writes no file."""

    def __init__(self, model_dir: str | None, last_update: int) -> None:
        self._writer = (
            tf.summary.create_file_writer(os.path.join(model_dir, "tensorboard"))
            if model_dir
            else tf.summary.create_noop_writer()
        )
        self._last_update = last_update
        self._outcomes: list[Outcome] = []
        self._seconds = self._waited = 0.0

    def record(self, outcome: Outcome, began: float, waited: float) -> None:
        """An update that began at this `time.monotonic()`, and waited so long for its input."""
        self._outcomes.append(outcome)
        self._seconds += time.monotonic() - began
        self._waited += waited

    def report_training(self, update: int, rate: float) -> None:
        sums = Outcome(*np.sum(self._outcomes, 0))
        figures = {
            "loss": sums.loss_total / max(sums.loss_count, 1),
            "learning_rate": rate,
            "gradient_norm": sums.gradient_norm / len(self._outcomes),
            "tokens_per_second": sums.real_tokens / self._seconds,
            "padding": 1 - sums.real_tokens / sums.padded_tokens,
            "input_wait": self._waited / self._seconds,
        }
        minutes = self._outcomes[-1].seconds / 60
        logger.info(
            f"update {update:,} of {self._last_update:,} ({minutes:.1f} min): "
            + _FIGURES.format(**figures)
        )
        self._write("train", update, figures)
        self._outcomes, self._seconds, self._waited = [], 0.0, 0.0

    def report_evaluation(self, update: int, metrics: Mapping[str, float]) -> None:
        scores = ", ".join(f"{name} {value:.2f}" for name, value in metrics.items())
        logger.info(f"update {update:,} on data.eval: {scores}")
        self._write("eval", update, metrics)

    def close(self) -> None:
        self._writer.close()

    def _write(self, group: str, update: int, figures: Mapping[str, float]) -> None:
        with self._writer.as_default(step=update):
            for name, value in figures.items():
                tf.summary.scalar(f"{group}/{name}", value)
        self._writer.flush()
