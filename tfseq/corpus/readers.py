"""Chooses a corpus's reader, checks the values that it finds, and applies `on_error`."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

from tfseq.corpus import values
from tfseq.corpus.chats.columns import ChatColumns
from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.formats.json_array import JSON_ARRAY, is_nested
from tfseq.corpus.formats.squad import SQUAD
from tfseq.corpus.frames import frames_of
from tfseq.corpus.labels import NO_LABEL
from tfseq.corpus.notices import Notices, log_notices
from tfseq.corpus.questions.reader import QUESTION_KEYS, read_questions
from tfseq.corpus.record_keys import read_keyed
from tfseq.corpus.records import Chunk, Column, Malformed, Reading, closed_after
from tfseq.corpus.settings import Corpus
from tfseq.corpus.source import Piece, Source
from tfseq.errors import DataError
from tfseq.support.packed_texts import PackedTexts


def read_texts(sources: Iterable[Source], features: Sequence[str]) -> Iterator[list[str]]:
    """Chunks of these text features' raw texts. Builds no store."""
    for source in sources:
        reading = read_records(dataclasses.replace(source, renderings={}))
        for chunk, name in ((chunk, name) for chunk in reading.chunks for name in features):
            texts = enumerate(chunk.values.get(name, ()))
            if kept := [_spaced(text).decode() for row, text in texts if row not in chunk.faults]:
                yield kept
        log_notices(reading.notices or ())


def _spaced(value: Any) -> bytes:
    return value if isinstance(value, bytes) else b" ".join(map(_spaced, value))


def read_records(source: Source, pieces: Sequence[Piece] | None = None) -> Reading:
    """Records with converted values, texts as UTF-8. A skipped one stays, with empty values."""
    columns, chunks, notices = read_raw(source, source.whole_files if pieces is None else pieces)
    notices = notices or Notices()
    chunks = _first(source.corpus.limit, chunks) if source.corpus.limit else chunks
    if lacking := source.defaults.keys() - {each.name for each in columns}:
        own = source.columns([*lacking, *(each.name for each in columns)])
        columns = [*own, *(each for each in columns if each not in own)]
    ranks = source.settled("ranks", lambda: _ranks_of_ids(source, columns))
    columns = [each._replace(rank=ranks.get(each.name, each.rank)) for each in columns]
    chats = ChatColumns(source, [each.name for each in columns])
    return Reading(
        [*columns, *chats.added], _checked(source, columns, chats, chunks, notices), notices
    )


def read_raw(source: Source, pieces: Sequence[Piece]) -> Reading:
    corpus, kind = cast(Corpus, source.corpus), kind_of(source)
    if kind.table:
        return kind.table(source, corpus.options, pieces)
    options = corpus.options.model_dump(exclude_none=True)
    if kind.is_binary:
        others = QUESTION_KEYS if source.is_qa else source.chat_parts.values()
        options["wanted"] = dict.fromkeys(others, 0) | {
            source.key_of(name): feature.depth for name, feature in source.features.items()
        }
    assert kind.records, "a format has a table or records"
    read = read_questions if source.is_qa or kind.holds_questions else read_keyed
    return read(source, functools.partial(kind.records, **options), pieces)


def kind_of(source: Source) -> FormatKind:
    """Without a `format`, .json may stand for SQuAD's nested layout."""
    corpus = cast(Corpus, source.corpus)
    if corpus.format or corpus.kind is not JSON_ARRAY:
        return corpus.kind
    nested = map(is_nested, map(source.file, source.paths))
    return SQUAD if source.is_qa or source.settled("nested", lambda: any(nested)) else JSON_ARRAY


def _first(count: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    with closed_after(chunks):
        for file_set, lines, columns, faults in chunks:
            kept = {name: each[:count] for name, each in columns.items()}
            yield Chunk(
                file_set, lines[:count], kept, {k: x for k, x in faults.items() if k < count}
            )
            if (count := count - len(lines)) <= 0:
                return


def _ranks_of_ids(source: Source, columns: Sequence[Column]) -> dict[str, int]:
    """For ids whose feature gives no rank, that of the first example that has any."""
    features = {each.name: source.all_features.get(each.name) for each in columns}
    waiting = {k: x for k, x in features.items() if x and x.type == "ids" and not x.rank}
    ranks: dict[str, int] = {}
    chunks = read_raw(source, source.whole_files).chunks if waiting else iter(())
    with closed_after(chunks):
        for chunk in chunks:
            _fill_defaults(source, chunk)
            for name in waiting.keys() - ranks.keys():
                found = (values.rank_of_ids(name, waiting[name], x) for x in chunk.values[name])
                if rank := next(filter(None, found), 0):
                    ranks[name] = rank
            if len(ranks) == len(waiting):
                break
    return ranks


def _checked(
    source: Source,
    columns: list[Column],
    chats: ChatColumns,
    chunks: Iterator[Chunk],
    notices: Notices,
) -> Iterator[Chunk]:
    converters: dict[str, Callable[[Any], Any]] = {}
    for name, kind, rank in (each for each in columns if each.name not in chats.names):
        if (feature := source.all_features.get(name)) and feature.type != "frames":
            feature = (
                feature.model_copy(update={"rank": rank}) if feature.type == "ids" else feature
            )
            converters[name] = values.converter(name, feature, source.is_inference)
        elif kind == "text":
            converters[name] = functools.partial(values.text, rank=rank)
    before: collections.Counter[int] = collections.Counter()
    with closed_after(chunks):
        for chunk in chunks:
            parts = {key: chunk.values.pop(key) for key in source.chat_parts if key in chunk.values}
            _fill_defaults(source, chunk)
            for name, feature in source.features.items():
                if feature.width and name in chunk.values:
                    folder = os.path.dirname(source.file_sets[chunk.file_set][name])
                    _convert(chunk, name, functools.partial(frames_of, feature.width, folder))
            chats.convert(chunk, parts)
            for name, convert in converters.items():
                # Line files' texts are checked already, and too many to visit one by one.
                if not (name in (source.corpus.files or ()) and convert is values.text):
                    _convert(chunk, name, convert)
            for name, tags in source.features.items():
                if tags.of and {name, tags.of} <= converters.keys():
                    _count_tags(chunk, name, tags.of, source.is_inference and tags.is_answer)
            if chunk.faults and source.corpus.on_error == "stop":
                # A doubt about the file may be what explains the fault.
                log_notices(notices)
                raise _first_fault(source, chunk, before[chunk.file_set])
            before[chunk.file_set] += len(chunk.lines)
            if chunk.faults:
                _blank_faulty(chunk, [*columns, *chats.added])
            _notice_nul(source, columns, chunk, notices)
            yield chunk


def _fill_defaults(source: Source, chunk: Chunk) -> None:
    """A blank cell is missing too, unless it stands for a text, which may be empty."""
    for name, default in source.defaults.items():
        is_text = source.all_features[name].type == "text" and not source.all_features[name].rank
        missing = [None] if is_text else [None, "", b""]
        given = chunk.values.get(name, [None] * len(chunk.lines))
        are_missing = (isinstance(each, str | bytes | None) and each in missing for each in given)
        chunk.values[name] = [
            default if no else x for no, x in zip(are_missing, given, strict=True)
        ]


def _blank_faulty(chunk: Chunk, columns: list[Column]) -> None:
    for name, kind, rank in columns:
        column = chunk.values[name] = list(chunk.values[name])
        for row in chunk.faults:
            column[row] = [] if rank else b"" if kind == "text" else 0


def _notice_nul(source: Source, columns: list[Column], chunk: Chunk, notices: Notices) -> None:
    for name, kind, rank in columns:
        if kind == "text" and name in source.features and _holds_nul(chunk.values[name], rank):
            cause = f"{name} holds a NUL byte, as a damaged file does. Check the text."
            for line, value in zip(chunk.lines, chunk.values[name], strict=True):
                if _holds_nul([value], rank):
                    notices.add("nul_bytes", source.file_sets[chunk.file_set][name], line, cause)


def _holds_nul(texts: Iterable[Any], rank: int) -> bool:
    if rank:
        return _holds_nul(itertools.chain.from_iterable(texts), rank - 1)
    return texts.any_holds(b"\0") if isinstance(texts, PackedTexts) else b"\0" in b"".join(texts)


def _convert(chunk: Chunk, name: str, convert: Callable[[Any], Any]) -> None:
    column = chunk.values[name] = list(chunk.values[name])
    for row, value in enumerate(column):
        if row not in chunk.faults:
            try:
                column[row] = convert(value)
            except ValueError as error:
                chunk.faults[row] = Malformed(str(error), name)


def _count_tags(chunk: Chunk, name: str, of: str, may_be_missing: bool) -> None:
    for row, (tags, words) in enumerate(zip(chunk.values[name], chunk.values[of], strict=True)):
        if row in chunk.faults:
            continue
        if may_be_missing and not tags:
            chunk.values[name][row] = [NO_LABEL] * len(words)
        elif len(tags) != len(words):
            cause = f"found {len(tags)} tags for {len(words)} words in {of}. Give each word one."
            chunk.faults[row] = Malformed(cause, name)


def _first_fault(source: Source, chunk: Chunk, before: int) -> DataError:
    row = min(chunk.faults)
    fault = chunk.faults[row]
    path = source.file_sets[chunk.file_set].get(fault.column or "", source.paths[chunk.file_set])
    skip = " To drop and count such examples, set `on_error: skip`." if source.is_training else ""
    # A line tells little if a whole array stands on it.
    which = f" It is record {before + row + 1:,}." * (chunk.lines[row] < before + row + 1)
    return source.error_for(fault.column)(f"{path}:{chunk.lines[row]}: {fault}{which}{skip}")
