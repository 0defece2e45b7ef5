"""Reads TFRecord files of tf.train.Example or tf.train.SequenceExample."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.records import Malformed, plain_value
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError
from tfseq.support.compression import Unreadable
from tfseq.support.files import read_pieces
from tfseq.support.tfrecords import records_in


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    number = 0
    try:
        for number, record in enumerate(records_in(read_pieces(file.path)), 1):
            yield number, _parsed(record, wanted)
    except Unreadable as error:
        raise DataError(f"{file}: {error}") from None
    except ValueError as error:
        raise DataError(
            f"{file}: not valid TFRecord: {error}{f' after record {number:,}' * bool(number)}. "
            "Copy it again or, if it was written with GZIP, end its name in .gz."
        ) from None


def _parsed(serialized: bytes, wanted: Wanted) -> dict[str, Any] | Malformed:
    try:
        # An Example is stored as a SequenceExample that has only a context.
        example = tf.train.SequenceExample.FromString(serialized)
    except DecodeError:
        return Malformed("the record is no tf.train.Example. Write it as one.")
    features, lists = example.context.feature, example.feature_lists.feature_list
    # Those that are not read keep their names, for the message about a key that is missing.
    record: dict[str, Any] = dict.fromkeys(sorted([*features, *lists]))
    depths = {key.lower(): depth for key, depth in (wanted or {}).items()}
    for key in list(record):
        outer, slash, inner = key.partition("/")
        if wanted is None or key.lower() in depths or outer.lower() in depths:
            depth = depths.get(key.lower(), 0)
            values = _steps(lists[key], depth) if key in lists else _values(features[key])
            # An Example holds only lists, so the feature tells whether a lone value is one.
            record[key] = values[0] if len(values) == 1 and not depth else values
            # TensorFlow Datasets writes {"answers": {"text": ...}} as answers/text.
            if slash and outer.lower() in depths and outer not in features:
                record.setdefault(outer, {})[inner] = values
    return record


def _values(feature: Any) -> list[Any]:
    kind = feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else []
    return plain_value(values) if kind == "bytes_list" else values


def _steps(feature_list: Any, depth: int) -> list[Any]:
    """A list for each step or, if each has one value and the feature is not nested, that value."""
    steps = list(map(_values, feature_list.feature))
    return [each[0] for each in steps] if depth < 2 and {*map(len, steps)} == {1} else steps


TFRECORD = FormatKind(_records, suffixes=(".tfrecord", ".tfrecords", ".tfrec"), is_binary=True)
