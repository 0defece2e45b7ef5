"""What `task: qa` asks of a config, and how it chooses an answer."""

from tfseq.corpus import Corpus
from tfseq.corpus.questions.token_features import SIDES, per_token_ranks
from tfseq.rows.rules import check_overlap, check_windowed
from tfseq.rows.settings import RowSettings
from tfseq.support.settings import BadSetting, Count, Section

QUESTION_LENGTH = 64
# One before the question, and one after each side, unless a pretrained model has its own.
_USUAL_MARKS = 3

TAKEN_NAMES = {
    *("id", "answers", "answer_start", "answer_end", "labelled"),
    *("input", "input_ids", "attention_mask", "token_type", "token_type_ids"),
    *("offsets", "start_positions", "end_positions"),
}


class Answers(Section):
    """How the built-in model of `task: qa` chooses an answer."""

    max_length: Count = 30
    """The most tokens in an answer."""
    no_answer_threshold: float | None = 0.0
    """The model gives no answer if the score for "no answer" beats that of the best answer by more
    than this. With `null`, it answers every question.
    """


def check_features(settings: RowSettings) -> None:
    check_windowed("context", settings)
    features = settings.features
    ranks = per_token_ranks(features)
    for name, feature in features.items():
        if feature.type in ("text", "frames", "tags") and name not in SIDES:
            raise BadSetting(
                ["features", name],
                f"features.{name}: a window has no place for a third text, for frames or for "
                "tags. Remove it.",
            )
        unused = {"template", "sampling", "pad_to", "infer_padding", "overflow"}
        unused |= {"rank"} if name in SIDES else {"max_length"}
        unused -= {"overflow"} if name == "question" else set()
        for key in sorted(unused & feature.model_dump(exclude_defaults=True).keys()):
            raise BadSetting(
                ["features", name, key],
                f"features.{name}.{key} does not apply with `task: qa`, whose answers point into "
                "the context as it is, and whose rows `windows` lays out. Remove it.",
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


def check_batching(joins_examples: bool, sort_by: str | None) -> None:
    if joins_examples:
        raise BadSetting(
            ["batching", "method"],
            "the windows of `task: qa` cannot be packed, since a label is a place in its row. Set "
            "batching.method to buckets or sorted.",
        )
    if sort_by:
        raise BadSetting(
            ["batching", "sort_by"],
            "the windows of `task: qa` are sorted by their own length. Remove batching.sort_by.",
        )
