"""Judges a survey: an error would stop or spoil training, and a warning deserves a look."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from tfseq.corpus import Store
from tfseq.pipeline.holdout import HELD_OUT
from tfseq.report.figures import Figures
from tfseq.report.survey import Place, Survey
from tfseq.tokenizers import looks_like_pieces
from tfseq.transforms.duplicates import repeats
from tfseq.transforms.length_ratio import SMOOTHING, times_off

_MOST_PIECES_PER_WORD = 2.5
_FEWEST_CHARACTERS_PER_PIECE = 2.5
# Past this a script has no spaces, and its "words" are sentences.
_LONGEST_MEAN_WORD = 15
_SUSPECT_RATIO = 3
_STRETCH, _LEAST_CORRELATION = 200, 0.25
_LINES_SEARCHED_FOR_PIECES = 200

_REMEDIES = {
    "empty": "Remove them, or look for a shifted file.",
    "too_long": "To keep them, raise max_length or set `overflow: truncate`.",
    "malformed": "Correct them.",
    "no_label": "Their label is one that the feature's `ignore` lists.",
    "cut": "To keep them whole, raise max_length.",
    "word_without_tokens": "The tokenizer removes all of a word, whose tag is then not trained on.",
    "nothing_to_train_on": "Look for empty answers, and for chats without the role of `train_on`.",
    "answer_fits_no_window": "Raise windows.overlap.",
    "answer_misplaced": "They are scored, but left out of the loss. Correct their answer_start.",
}


@dataclasses.dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning", "note"]
    kind: str
    message: str
    count: int | None = None
    places: list[Place] = dataclasses.field(default_factory=list)
    # The transform that would drop these examples from training, as a config holds it.
    filter: dict[str, Any] | None = None


def judge(survey: Survey, figures: Figures) -> Iterator[Finding]:
    yield from _losses(figures, survey.filters)
    texts = [name for name in survey.columns if survey.input_fn.encoders[name].tokenizer]
    for name in texts:
        yield from _wrong_vocabulary(survey, name, figures["features"][name])
    if len(texts) == 2 and not survey.input_fn.config.windows:
        yield from _suspect_ratios(survey, *texts)
        if survey.input_fn.config.task == "translation":
            yield from _misalignment(survey, *texts)


def of_readers(stores: Iterable[Store]) -> Iterator[Finding]:
    for notice in (notice for store in stores for notice in store.notices):
        yield Finding("warning", notice.kind, str(notice), notice.times)


def small_embedding(survey: Survey, name: str, rows: int) -> Iterator[Finding]:
    tokenizer = survey.input_fn.encoders[name].tokenizer
    if tokenizer and rows < tokenizer.vocab_size:
        outside = survey.columns[name].highest_id >= rows
        message = (
            f"features.{name}.embedding_rows is {rows}, but the vocabulary has "
            f"{tokenizer.vocab_size} ids, and an id overruns it in {_share(outside)}. Enlarge "
            "the embedding, or use the vocabulary that it was built for."
        )
        yield Finding("error", "embedding", message, *_listed(survey, outside, name))


def overlap(held_out: Survey, training: Survey) -> Iterator[Finding]:
    """Examples that training has too, whitespace aside; then those whose input alone it has."""
    shared = [name for name in held_out.columns if name in training.columns]
    inputs = shared if held_out.input_fn.config.task == "qa" else shared[:1]
    unreported = held_out.is_kept & np.all([held_out.columns[n].tokens > 0 for n in shared], axis=0)
    for kind, names in (("in_training", shared), ("input_in_training", inputs)):
        ours, theirs = (_hashes(each, names) for each in (held_out, training))
        found = unreported & np.isin(ours, theirs[training.is_kept])
        unreported &= ~found
        if found.any():
            message = (
                f"data.train has the same {' and '.join(names)} as {_share(found)}, which "
                "inflates scores. Remove them from training."
            )
            columns_of = training.input_fn.config.row_settings.columns_of
            columns = list(dict.fromkeys(each for name in names for each in columns_of(name)))
            which = {"together": columns} if len(columns) > 1 else {"feature": columns[0]}
            remedy = {"type": "in_eval", **which}
            yield Finding("warning", kind, message, *_listed(held_out, found), remedy)


def repetitions(training: Survey) -> Iterator[Finding]:
    """Examples whose two texts are equal, and those that equal an earlier example."""
    config = training.input_fn.config
    texts = [name for name in training.columns if config.features[name].tokenizer]
    columns = [config.row_settings.columns_of(name) for name in texts]
    if list(map(len, columns)) == [1, 1] and columns[0].keys() != columns[1].keys():
        found = training.is_kept & np.equal(*(training.columns[name].hash for name in texts))
        if found.any():
            message = (
                f"In {_share(found)}, {' and '.join(texts)} are the same text, which teaches a "
                "model to copy."
            )
            yield Finding(
                "warning", "copies", message, *_listed(training, found), {"type": "copies"}
            )
    is_sound = ~training.outcomes.dropped["malformed"]
    found = np.zeros_like(is_sound)
    found[is_sound] = repeats(training.hash[is_sound]) & training.is_kept[is_sound]
    if found.any():
        message = f"An earlier example is repeated by {_share(found)}, and so counts for more."
        remedy = {"type": "duplicates"}
        yield Finding("warning", "duplicates", message, *_listed(training, found), remedy)


def filtered(training: Survey) -> Iterator[Finding]:
    """What each of the config's own filters drops."""
    for name in dict.fromkeys(training.filters):
        if (found := training.outcomes.dropped[name]).any():
            what = "The holdout takes" if name == HELD_OUT else f"The filter {name} drops"
            message = f"{what} {_share(found)}."
            yield Finding("note", "filtered", message, *_listed(training, found))


def _losses(figures: Figures, filters: list[str]) -> Iterator[Finding]:
    for group, verb in (("dropped", "Dropped as"), ("noted", "Kept, but counted as")):
        for reason, found in figures[group].items():
            # These are what the config asks for, and the figures list them.
            if reason not in ("split", "split_by_turn", *filters):
                message = (
                    f"{verb} {reason}: {found['count']:,} of {figures['examples']:,} examples. "
                    f"{_REMEDIES.get(reason, 'To keep all values, raise max_per_token.')}"
                )
                yield Finding("warning", reason, message, **found)


def _wrong_vocabulary(survey: Survey, name: str, figures: Figures) -> Iterator[Finding]:
    column, settings = survey.columns[name], survey.input_fn.config.features[name].tokenizer
    tokenizer = survey.input_fn.encoders[name].tokenizer
    assert settings and tokenizer
    for kind, remark in tokenizer.remarks.items():
        yield Finding("warning", kind, f"features.{name}: {remark}")
    advice = "Was the vocabulary built for this text, with this tokenizer?"
    advice += " `tfseq vocab` builds one." * bool(settings.recipes())
    if figures["unknown_rate"] > settings.most_unknown:
        message = f"{figures['unknown_rate']:.1%} of the tokens of {name} are unknown. {advice}"
        places = survey.places(column.unknown > 0, name)
        yield Finding("warning", "unknown_tokens", message, int(column.unknown.sum()), places)

    pieces, characters = figures["pieces_per_word"], figures["characters_per_word"]
    if pieces > _MOST_PIECES_PER_WORD and characters < min(
        pieces * _FEWEST_CHARACTERS_PER_PIECE, _LONGEST_MEAN_WORD
    ):
        message = f"The words of {name} shatter into {pieces:.1f} pieces each. {advice}"
        yield Finding("warning", "shattered_words", message)

    if not settings.reads_pieces:
        first = survey.index[:_LINES_SEARCHED_FOR_PIECES]
        texts = (survey.input_fn.locate(index).text.get(name) for index in first)
        if marker := looks_like_pieces([text for text in texts if isinstance(text, str)]):
            message = (
                f"{name} is in pieces already, marked with {marker!r}, and would be tokenized "
                "twice. Use the raw text, or `type: whitespace`."
            )
            yield Finding("warning", "already_tokenized", message)


def _suspect_ratios(survey: Survey, first: str, second: str) -> Iterator[Finding]:
    distance = times_off(survey.columns[first].tokens, survey.columns[second].tokens)
    suspects = np.flatnonzero(survey.is_kept & (distance > _SUSPECT_RATIO))
    if count := len(suspects):
        message = (
            f"In {count:,} of {len(survey.index):,} examples, the ratio of the lengths of {first} "
            f"and {second} is over {_SUSPECT_RATIO} times off the usual one. Check that they "
            "belong together."
        )
        worst = survey.places(suspects[np.argsort(-distance[suspects], stable=True)])
        remedy = {"type": "length_ratio", "max": _SUSPECT_RATIO, "unit": "tokens"}
        # The filter counts the tokens of columns, which are not those of a template or of tags.
        settings = survey.input_fn.config.row_settings
        applies = survey.input_fn.mode == "train" and all(map(settings.is_plain, (first, second)))
        yield Finding("warning", "length_ratio", message, count, worst, remedy if applies else None)


def _misalignment(survey: Survey, first: str, second: str) -> Iterator[Finding]:
    """A line lost here and one gained there leave the counts equal, but not the lengths."""
    pairs, sides = _log_lengths(survey, first, second)
    stretches = len(pairs) // _STRETCH
    sides = sides[:, : stretches * _STRETCH].reshape(2, stretches, _STRETCH)
    left, right = sides - sides.mean(axis=2, keepdims=True)
    spread = left.std(axis=1) * right.std(axis=1)
    # Lengths that hardly vary, as in a word list, tell nothing.
    loose = ((left * right).mean(axis=1) < _LEAST_CORRELATION * spread) & (spread > 0.03)
    if loose.any():
        count = int(loose.sum()) * _STRETCH
        message = (
            f"In about {count:,} examples, the lengths of {first} and {second} have nothing to do "
            "with each other, as when one file has slipped by a line. Compare them from here on."
        )
        opens = np.flatnonzero(loose & ~np.append(False, loose[:-1]))
        yield Finding(
            "warning", "misaligned", message, count, survey.places(pairs[opens * _STRETCH])
        )


def _log_lengths(survey: Survey, *names: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the kept examples with no empty side, and each side's lengths in them."""
    lengths = np.stack([survey.columns[name].tokens for name in names])
    pairs = np.flatnonzero(survey.is_kept & (lengths > 0).all(axis=0))
    return pairs, np.log(lengths[:, pairs] + SMOOTHING, dtype=np.float32)


def _hashes(survey: Survey, names: list[str]) -> np.ndarray:
    hashes = np.zeros(len(survey.index), np.int64)
    for name in names:
        hashes = hashes * 31 + survey.columns[name].hash_of_words
    return hashes


def _share(mask: np.ndarray) -> str:
    return f"{mask.sum():,} of {mask.size:,} examples"


def _listed(survey: Survey, mask: np.ndarray, name: str | None = None) -> tuple[int, list[Place]]:
    return int(mask.sum()), survey.places(mask, name)
