"""Reads questions: in SQuAD's layout or in Hugging Face's, labelled or not."""

import collections
import contextlib
import itertools
import json
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tfseq.corpus import values
from tfseq.corpus.questions.side_file import SideFile
from tfseq.corpus.questions.token_features import SIDES, TokenFeatureReader, per_token_ranks
from tfseq.corpus.record_keys import RecordsOf, nested_values
from tfseq.corpus.records import Column, Malformed, Reading, chunked
from tfseq.corpus.source import Piece, Source

# A question's own object, and then those around it: its paragraph, its article, its file.
Layers = list[dict[str, Any]]

# Outside training, the start and end of a question with an answer that is not where it says.
MISPLACED = -1

_NESTING = ("data", "paragraphs", "qas")
# What is read of a record beside its features.
QUESTION_KEYS = ("id", "question", "answers", "is_impossible")
_QA_COLUMNS = [
    Column("id", "text"),
    Column("answers", "text", 1),
    # The characters of the first answer, which is the one trained on. Both are 0 without one.
    Column("answer_start", "int32"),
    Column("answer_end", "int32"),
    Column("labelled", "bool"),
]


class NestedQuestion(NamedTuple):
    """For a format that has found each question itself, in order to give its line."""

    layers: Layers


def read_questions(source: Source, records_of: RecordsOf, pieces: Sequence[Piece]) -> Reading:
    """Reads all files or, without any piece, none. Questions are numbered through them."""
    questions = (
        (file_set, *found)
        for file_set, file in source.files_of(source.whole_files)
        for found in _questions(records_of(file))
    )
    head = list(itertools.islice(questions, 1))
    reader = _QuestionReader(source, head[0][2] if head else Malformed("no questions"))
    names = [column.name for column in reader.columns]
    numbered = enumerate(itertools.chain(head, questions) if pieces else ())
    chunks = (
        chunk
        for file_set, group in itertools.groupby(numbered, lambda each: each[1][0])
        for chunk in chunked(
            file_set, names, ((line, reader(layers, number)) for number, (_, line, layers) in group)
        )
    )
    return Reading(reader.columns, chunks)


def _questions(records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Layers | Malformed]]:
    for line, record in records:
        if isinstance(record, NestedQuestion):
            yield line, record.layers
        else:
            yield from ((line, layers) for layers in unnest(record, []))


def unnest(value: Any, outer: Layers) -> Iterator[Layers | Malformed]:
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, Malformed):
            yield each
        elif not isinstance(each, dict):
            yield Malformed(
                f"found {reprlib.repr(each)} where a question belongs. Make it an object."
            )
        elif key := nesting_key(each):
            yield from unnest(each[key], [each, *outer])
        else:
            yield [each, *outer]


def nesting_key(record: dict[str, Any]) -> str | None:
    """The key under which SQuAD's layout has the questions of this record."""
    return None if "question" in record else next(filter(record.__contains__, _NESTING), None)


def id_of(layers: Layers, number: int) -> str:
    given = layers[0].get("id")
    return str(number if given is None else given)


class _QuestionReader:
    """Turns a question into a row. Outside training, the first shows which features all have."""

    def __init__(self, source: Source, first: Layers | Malformed) -> None:
        corpus, self._source = source.corpus, source
        self._keys = {name: source.key_of(name) for name in source.features}
        extras = [key for name, key in self._keys.items() if name not in SIDES]
        extras += [key.partition(".")[0] for key in extras if "." in key]
        self._side_file = (
            SideFile(corpus.side_file, corpus.encoding, extras) if corpus.side_file else None
        )
        self._held = {*source.required, *(set(SIDES) & source.features.keys())}
        if not isinstance(first, Malformed):
            # A missing record is reported with its line, when the question is read.
            with contextlib.suppress(ValueError):
                first = self._completed(first, id_of(first, 0))
            found = collections.ChainMap(*first)
            self._held |= {name for name, key in self._keys.items() if key in found}
        ranks = per_token_ranks(source.features) if source.is_qa else {}
        plain = source.columns(self._held - ranks.keys())
        self._converters = {
            name: values.converter(name, source.features[name]) for name, _, _ in plain
        }
        self._token_features = [
            TokenFeatureReader(name, self._keys[name], source.features[name], rank)
            for name, rank in ranks.items()
            if name in self._held
        ]
        self.columns = [*plain, *(_QA_COLUMNS if source.is_qa else ())]
        self.columns += [column for each in self._token_features for column in each.columns]

    def __call__(self, layers: Layers | Malformed, number: int) -> list[Any] | Malformed:
        if isinstance(layers, Malformed):
            return layers
        id_ = id_of(layers, number)
        try:
            return self._row(self._completed(layers, id_), id_)
        except ValueError as error:
            return Malformed(f"question {id_!r}: {error}")

    def _completed(self, layers: Layers, id_: str) -> Layers:
        """With the side file's record first, and the values of dotted keys at the top level."""
        if self._side_file:
            layers = [self._side_file.record(id_), *layers]
        dotted = [key for key in self._keys.values() if "." in key]
        return [layer | nested_values(layer, dotted) for layer in layers] if dotted else layers

    def _row(self, layers: Layers, id_: str) -> list[Any]:
        record = collections.ChainMap(*layers)
        for name, key in self._keys.items():
            if name in self._held and key not in record:
                raise ValueError(f"found no {key!r} among {', '.join(map(ascii, record))}. Add it.")
            if name not in self._held and key in record:
                raise ValueError(f"the first question has no {key!r}. Give it to all or to none.")
        plain = {name: record[self._keys[name]] for name in self._converters}
        for name, convert in self._converters.items():
            # The store converts them too, but could not name the question.
            try:
                convert(plain[name])
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        row = list(plain.values())
        if self._source.is_qa:
            row += [values.text(id_), *self._answer_values(record, plain["context"])]
        for reader in self._token_features:
            try:
                row += reader(layers, plain)
            except ValueError as error:
                if not self._side_file:
                    raise
                record_at = f"{self._side_file.path}:{self._side_file.lines[id_]}"
                raise ValueError(f"{error} Its side record is at {record_at}.") from None
        return row

    def _answer_values(self, record: Mapping[str, Any], context: str) -> list[Any]:
        impossible = record.get("is_impossible") is True
        labelled = impossible or record.get("answers") is not None
        if self._source.is_training and not labelled:
            raise ValueError(
                'it has no "answers", so there is nothing to learn. Add them, or an empty list if '
                "the context holds none."
            )
        answers = _answers(record["answers"]) if labelled and not impossible else []
        texts = [text for text, _ in answers]
        for text, start in answers:
            if start < 0 or not context.startswith(text, start):
                if self._source.is_training:
                    raise ValueError(_misplaced(text, start, context))
                return [texts, MISPLACED, MISPLACED, labelled]
        text, start = answers[0] if answers else ("", 0)
        return [texts, start, start + len(text), labelled]


def _answers(given: Any) -> list[tuple[str, int]]:
    """Each answer's text and start. A blank one is how some corpora say that there is none."""
    try:
        if isinstance(given, dict):
            texts, starts = (_as_list(given[key]) for key in ("text", "answer_start"))
            pairs = list(zip(texts, starts, strict=True))
        else:
            pairs = [(each["text"], each["answer_start"]) for each in given]
        pairs = [(text, start) for text, start in pairs if text.strip()]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            f"answers is {reprlib.repr(given)}. Give each answer a text and an answer_start."
        ) from None
    for _, start in pairs:
        if type(start) is not int:
            raise ValueError(f"answer_start is {json.dumps(start)[:40]}. Make it a whole number.")
    return pairs


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _misplaced(text: str, start: int, context: str) -> str:
    places = [found.start() for found in re.finditer(re.escape(text), context)]
    nearest = min(places, key=lambda place: abs(place - start), default=None)
    remedy = (
        "It is nowhere in the context: copy it from there exactly."
        if nearest is None
        else f"It is at {nearest}: correct answer_start, which counts characters."
    )
    there = context[start : start + len(text)] if start >= 0 else ""
    return (
        f"the answer {text[:80]!r} is not at answer_start {start}, where the context has "
        f"{there[:80]!r}. {remedy}"
    )
