"""Sums a survey up: what became of the examples, and each feature's lengths and ids."""

from typing import Any

import numpy as np

from tfseq.report.survey import Survey

Figures = dict[str, Any]

_MOST_BARS = 48


def split_figures(survey: Survey) -> Figures:
    def listed(masks: dict[str, np.ndarray]) -> Figures:
        return {
            name: {"count": int(mask.sum()), "places": survey.places(mask)}
            for name, mask in masks.items()
            if mask.any()
        }

    return {
        "examples": len(survey.index),
        "kept": int(survey.is_kept.sum()),
        "cut_share": int(survey.outcomes.noted["cut"].sum()) / max(len(survey.index), 1),
        "dropped": listed(survey.outcomes.dropped),
        "noted": listed(survey.outcomes.noted),
        "features": {name: _feature_figures(survey, name) for name in survey.columns},
    }


def _feature_figures(survey: Survey, name: str) -> Figures:
    encoder, column = survey.input_fn.encoders[name], survey.columns[name]
    tokens, words = (
        int(np.maximum(column.tokens, column.tokens_of_words).sum()),
        int(column.words.sum()),
    )
    unread = [survey.outcomes.dropped[reason] for reason in ("malformed", *survey.filters)]
    lengths = column.tokens[~np.any(unread, axis=0)] + encoder.marks
    figures: Figures = {
        "lengths": _distribution(lengths if lengths.size else np.zeros(1, np.int32)),
        "length_limit": None if survey.input_fn.config.windows else encoder.limit,
        "highest_id": int(column.highest_id.max(initial=-1)),
    }
    if tokenizer := encoder.tokenizer:
        feature = survey.input_fn.config.features[name]
        marks = [tokenizer.bos_id] * feature.bos + [tokenizer.eos_id] * feature.eos
        figures |= {
            "highest_id": max([figures["highest_id"], *marks]),
            "vocab_size": tokenizer.vocab_size,
            "unknown_rate": int(column.unknown.sum()) / max(tokens, 1),
            "pieces_per_word": int(column.tokens_of_words.sum()) / max(words, 1),
            "characters_per_word": int(column.characters.sum()) / max(words, 1),
        }
    if name in survey.token_counts and survey.input_fn.mode != "infer":
        trained, in_rows = survey.token_counts[name].sum(axis=0).tolist()
        figures["trained_share"] = trained / max(in_rows, 1)
    return figures


def _distribution(lengths: np.ndarray) -> Figures:
    median, most, nearly_all = map(int, np.percentile(lengths, [50, 95, 99.9], method="higher"))
    width = nearly_all // _MOST_BARS + 1
    return {
        "mean": float(lengths.mean()),
        "median": median,
        "95th_percentile": most,
        "longest": int(lengths.max()),
        "bar_width": width,
        # The last bar also holds all that is longer.
        "bars": np.bincount(np.minimum(lengths, nearly_all) // width).tolist(),
    }
