"""What each phase of training draws, and for how long."""

from typing import Any

from tfseq.pipeline.input_fn import InputFn
from tfseq.pipeline.phases import OpenPhase


def phase_figures(input_fn: InputFn) -> list[dict[str, Any]]:
    """Those of the last phase are for one epoch of it."""
    found, update = [], 0
    for phase in input_fn.phases:
        updates = max(round(float(phase.epochs or 1) * phase.updates_per_epoch), 1)
        found.append(
            {
                "first_update": update + 1,
                "updates": updates,
                "is_endless": phase.epochs is None,
                "max_tokens": phase.split.batching.max_tokens,
                "corpora": _corpora(phase),
            }
        )
        update += updates
    return found


def _corpora(phase: OpenPhase) -> dict[str, dict[str, float]]:
    split, epochs = phase.split, phase.epochs or 1
    examples, tokens = split.expected_shares
    return {
        name: {
            "share": examples[number],
            "token_share": tokens[number],
            "passes": float(epochs * split.quotas[number] / split.sizes[number]),
        }
        for number, name in enumerate(split.settings.corpus_names)
        if split.quotas[number]
    }
