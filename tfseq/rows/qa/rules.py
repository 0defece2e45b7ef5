"""What `task: qa` asks of a config."""

from tfseq.corpus import Corpus
from tfseq.corpus.questions.token_features import SIDES, per_token_ranks
from tfseq.rows.base import RowSettings
from tfseq.rows.windows.base import check_no_length_limits, check_overlap
from tfseq.support.settings import BadSetting

QUESTION_LENGTH = 64
# One before the question, and one after each side, unless a pretrained model has its own.
_USUAL_MARKS = 3

TAKEN_NAMES = {
    *("id", "answers", "answer_start", "answer_end", "labelled"),
    *("input", "input_ids", "attention_mask", "token_type", "token_type_ids"),
    *("offsets", "start_positions", "end_positions"),
}


def check_features(settings: RowSettings) -> None:
    check_no_length_limits(settings, may_be_cut="question")
    features = settings.features
    ranks = per_token_ranks(features)
    for name, feature in features.items():
        if feature.type == "text" and name not in SIDES:
            raise BadSetting(
                ["features", name],
                f"features.{name}: a window has no place for a third text. Remove it.",
            )
        if feature.max_per_token and ranks.get(name, 0) < 2:
            raise BadSetting(
                ["features", name, "max_per_token"],
                f"features.{name}: max_per_token needs a list for each token. Set `rank: 2`.",
            )
    question, context = (features[side] for side in SIDES)
    if question.tokenizer != context.tokenizer:
        raise BadSetting(
            ["features", "context", "tokenizer"],
            "question and context share input_ids, but their tokenizers differ. Give "
            "both the same.",
        )
    check_room(settings, _USUAL_MARKS)


def check_room(settings: RowSettings, marks: int) -> None:
    longest = settings.features["question"].max_length or QUESTION_LENGTH
    check_overlap(
        settings,
        longest + marks,
        f"a question of {longest} tokens and {marks} marks",
        " or features.question.max_length",
    )


def check_corpus(corpus: Corpus) -> None:
    if not corpus.kind.records:
        raise BadSetting(
            ["path" if corpus.path else "files"],
            "`task: qa` reads JSON, JSON Lines, Parquet or TFRecord. Give a `path` to such a file.",
        )
