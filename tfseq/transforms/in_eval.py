"""The filter `in_eval`."""

import collections

import numpy as np
import tensorflow as tf

from tfseq.support.settings import BadSetting
from tfseq.transforms.base import Columns
from tfseq.transforms.columns import SeveralNames, hashes_of_words, joint_hashes
from tfseq.transforms.whole_split import Fault, HeldOut, Measure, SplitFilter


class InEval(SplitFilter):
    """Drops the examples with a text that `eval` or `infer` has too, whitespace aside.

    With `feature`, only that one counts. With `together`, one example there must have them all.
    """

    reads_held_out = True

    def __init__(self, feature: str | None = None, together: SeveralNames | None = None) -> None:
        self._named = [feature] if feature else together

    @staticmethod
    def check_options(options: dict) -> None:
        if options.get("feature") and options.get("together"):
            raise BadSetting(["together"], "in_eval has both feature and together. Keep one.")

    def measurer(self, held_out: HeldOut, fault: Fault) -> Measure:
        runs = collections.defaultdict(list)
        for measures in held_out(self._hashes):
            for key, values in measures.items():
                runs[key].append(values[values != 0])
        if not runs:
            raise fault(
                f"finds no {' with '.join(self._named or ['text'])} in data.eval or data.infer to "
                "compare with. Add such a split, or remove the transform."
            )
        # In the end stands a number that no search passes.
        last = np.array([np.iinfo(np.int64).max])
        known = {key: np.unique(np.concatenate([*each, last])) for key, each in runs.items()}

        def measure(examples: Columns) -> tf.Tensor:
            found = []
            for key, values in self._hashes(examples).items():
                if key in known:
                    nearest = tf.gather(known[key], tf.searchsorted(known[key], values))
                    found.append(nearest == values)
            return tf.reduce_any(found, axis=0)

        return measure

    def _hashes(self, examples: Columns) -> dict[str, tf.Tensor]:
        groups = [self._named] if self._named else [[name] for name in examples.texts(least=0)]
        return {
            str(names): joint_hashes(hashes_of_words(examples[name]) for name in names)
            for names in groups
            if all(name in examples for name in names)
        }
