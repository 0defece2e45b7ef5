"""Scores the sets of data.eval, and follows the best checkpoint."""

import math
from collections.abc import Collection

from tfseq.config import Config
from tfseq.config.training import Training
from tfseq.errors import ConfigError, suggest
from tfseq.pipeline.input_fn import InputFn, make_input_fn
from tfseq.support.hashing import digest
from tfseq.support.log import logger
from tfseq.training.checkpoints import Best, State
from tfseq.training.inference import Scores
from tfseq.training.task import Task


class EvalSets:
    """Each named corpus is a set, whose scores are `name/score`. The others are one together."""

    def __init__(self, task: Task, config: Config) -> None:
        self._task, split = task, config.split("eval")
        self.input_fns: dict[str, InputFn] = {}
        for name in dict.fromkeys(corpus.name for corpus in split.corpora):
            corpora = tuple(corpus for corpus in split.corpora if corpus.name == name)
            own = config.with_split("eval", split.model_copy(update={"corpora": corpora}))
            own = own.unpacked("eval") if task.evaluates_unpacked else own
            self.input_fns[f"{name}/" if name else ""] = make_input_fn(own, "eval")

    def score_names(self) -> list[str] | None:
        """Checks that each set can be scored."""
        found = {prefix: self._task.score_names(each) for prefix, each in self.input_fns.items()}
        return [prefix + name for prefix in found for name in found[prefix] or ()] or None

    def evaluate(self, predictions: list | None = None) -> Scores:
        """Also adds the predictions of one set after another to a list, if given one."""
        scores: Scores = {}
        for prefix, input_fn in self.input_fns.items():
            with self._task.blamed():
                found = self._task.evaluate(input_fn)
                scores |= {
                    prefix + name: each if isinstance(each, str) else float(each)
                    for name, each in found.items()
                }
                if predictions is not None:
                    predictions += getattr(found, "lines", None) or self._task.predict(input_fn)
        return scores


class BestTracker:
    """Keeps `state.best` up to date, by training.best_metric."""

    def __init__(self, training: Training, sets: EvalSets | None, state: State) -> None:
        self._training, self._state, self._metric = training, state, training.best_metric
        names = sets.score_names() if sets else None
        if not self._metric:
            return
        if not sets:
            raise ConfigError("training.best_metric needs data.eval to score on. Add it.")
        if names:
            self._require_among(names)
        prefix = max((key for key in sets.input_fns if self._metric.startswith(key)), default=None)
        data = None if prefix is None else sets.input_fns[prefix].fingerprints["corpus"]
        self._measure = digest([self._metric, training.lowest_is_best, data])
        if state.best and state.best.measure != self._measure:
            logger.info("training.best_metric or its data changed, so the best is sought anew.")
            state.best, state.scored = None, 0

    def record(self, scores: Scores) -> None:
        """The scores after `state.update`."""
        if not self._metric:
            return
        self._require_among([name for name in scores if not isinstance(scores[name], str)])
        state, value = self._state, scores[self._metric]
        sign = -1 if self._training.lowest_is_best else 1
        gain = sign * (value - state.best.value) if state.best else math.inf
        if math.isfinite(value) and gain > self._training.min_improvement:
            state.best = Best(measure=self._measure, value=value, update=state.update)
        if state.best:
            best = f"{state.best.value:.4g}, after update {state.best.update:,}"
            logger.info(f"The best {self._metric} is {best}.")

    def is_out_of_patience(self) -> bool:
        """Counted in updates, so that a score at the end of a shorter run changes nothing."""
        training, state = self._training, self._state
        if not (training.patience and training.eval_every and state.best):
            return False
        return state.scored - state.best.update >= training.patience * training.eval_every

    def _require_among(self, names: Collection[str]) -> None:
        if self._metric not in names:
            raise ConfigError(
                f"training.best_metric is {self._metric!r}, which is no score of data.eval. "
                f"{suggest(str(self._metric), names)}"
            )
