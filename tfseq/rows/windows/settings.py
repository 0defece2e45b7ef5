"""How long texts are cut into windows, and how answers are chosen from them."""

from collections.abc import Mapping
from typing import Literal

from tfseq.batching.settings import Batching
from tfseq.config.data import Corpus, Mode
from tfseq.rows.features import Feature
from tfseq.support.settings import Count, Natural, Section

SIDES = ("question", "context")
QUESTION_LENGTH = 64
# One before the question, and one after each side.
QA_MARKS = 3

_TAKEN_NAMES = {"window", "window_count", "window_mask", "update_windows"}
_TAKEN_QA_NAMES = {
    *("id", "answers", "answer_start", "answer_end", "labelled"),
    *("input", "input_ids", "attention_mask", "token_type", "token_type_ids"),
    *("offsets", "start_positions", "end_positions"),
}


class Windows(Section):
    # Every id counts: the question, the marks and the stretch of text.
    length: Count = 384
    # The tokens of text that a window shares with the one before it.
    overlap: Natural = 128
    layout: Literal["flat", "stacked"] = "flat"
    # Pad to `length` and to each `max_per_token`, instead of to the batch's longest.
    pad_to_length: bool = False


class Answers(Section):
    # In tokens.
    max_length: Count = 30
    # No answer is given when that outscores the best span by more than this. None always answers.
    no_answer_threshold: float | None = 0.0


def per_token_ranks(features: Mapping[str, Feature]) -> dict[str, int]:
    """The features that `task: qa` aligns with tokens. Rank 1 is one value for each token."""
    return {
        name: feature.rank or 2
        for name, feature in features.items()
        if feature.type == "ids" or feature.rank
    }


def check_questions(windows: Windows, features: Mapping[str, Feature]) -> None:
    _check_features(features, _TAKEN_NAMES | _TAKEN_QA_NAMES, may_be_cut="question")
    ranks = per_token_ranks(features)
    for name, feature in features.items():
        if feature.type == "text" and name not in SIDES:
            raise ValueError(f"features.{name}: a window has no place for a third text. Remove it.")
        if feature.max_per_token and ranks.get(name, 0) < 2:
            raise ValueError(
                f"features.{name}: max_per_token needs a list for each token. Set `rank: 2`."
            )
    question, context = (features[side] for side in SIDES)
    if question.tokenizer != context.tokenizer:
        raise ValueError(
            "question and context share input_ids, but their tokenizers differ. Give both the same."
        )
    longest = question.max_length or QUESTION_LENGTH
    _check_overlap(
        windows,
        longest + QA_MARKS,
        f"a question of {longest} tokens and {QA_MARKS} marks",
        " or features.question.max_length",
    )


def check_documents(windows: Windows, features: Mapping[str, Feature]) -> None:
    sequences = {name: each for name, each in features.items() if each.is_sequence}
    text = next(iter(sequences.values()))
    if len(sequences) > 1 or text.type != "text":
        raise ValueError(
            f"windows needs `task: qa` or a lone text feature, but found {', '.join(sequences)}. "
            "Remove windows, or the other features."
        )
    _check_features(features, _TAKEN_NAMES)
    marks = text.bos + text.eos
    _check_overlap(windows, marks, f"{marks} marks")


def check_no_token_features(features: Mapping[str, Feature]) -> None:
    for name, feature in features.items():
        if feature.max_per_token or (feature.type == "number" and feature.rank):
            key = "max_per_token" if feature.max_per_token else "the rank of a number"
            raise ValueError(f"features.{name}: {key} applies only with `task: qa`. Remove it.")


def check_corpus(corpus: Corpus, mode: Mode, is_qa: bool) -> None:
    if is_qa and corpus.table_format not in ("squad", "jsonl"):
        raise ValueError(
            f"data.{mode}: `task: qa` reads SQuAD JSON or JSON Lines. Give a `path` to such a file."
        )
    if corpus.side_file and not is_qa:
        raise ValueError(f"data.{mode}: side_file applies only with `task: qa`. Remove it.")


def check_batching(windows: Windows, batching: Batching) -> None:
    if batching.method == "packed":
        raise ValueError("windows cannot be packed. Set batching.method to buckets or sorted.")
    if batching.sort_by:
        raise ValueError("windows are sorted by their own length. Remove batching.sort_by.")
    if batching.fixed_shapes and windows.layout == "stacked":
        raise ValueError(
            "fixed_shapes cannot fix the number of stacked windows. Remove it, or set "
            "`layout: flat`."
        )


def _check_features(features: Mapping[str, Feature], taken: set[str], may_be_cut: str = "") -> None:
    for name, feature in features.items():
        if name in taken:
            raise ValueError(f"features.{name}: windows already use this name. Rename it.")
        if feature.pad_to:
            raise ValueError(
                f"features.{name}.pad_to does not apply to windows. Remove it, and set "
                "`pad_to_length: true` under windows."
            )
        if name != may_be_cut and (feature.max_length or feature.overflow != "drop"):
            key = "max_length" if feature.max_length else "overflow"
            raise ValueError(
                f"features.{name}.{key} does not apply, since windows cover the whole text. "
                "Remove it; windows.length limits a row."
            )


def _check_overlap(windows: Windows, taken: int, by: str, other_remedy: str = "") -> None:
    room = windows.length - taken
    if room <= windows.overlap:
        raise ValueError(
            f"windows.overlap is {windows.overlap}, but after {by} a window of length "
            f"{windows.length} has room for {max(room, 0)} tokens, so it could not advance. Raise "
            f"windows.length to over {taken + windows.overlap}, or lower the overlap{other_remedy}."
        )
