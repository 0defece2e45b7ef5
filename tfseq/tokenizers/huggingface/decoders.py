"""The steps that turn rows of tokens back into text."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import joined, row_numbers, row_sums
from tfseq.tokenizers.characters import code_points, previous
from tfseq.tokenizers.huggingface import parts
from tfseq.tokenizers.huggingface.charsets import escaped
from tfseq.tokenizers.huggingface.parts import Spec, Unsupported
from tfseq.tokenizers.huggingface.pre_tokenizers import BYTE_CHARACTERS, prepend_scheme
from tfseq.tokenizers.huggingface.text import numbered
from tfseq.tokenizers.words import singly

Decoder = Callable[[tf.RaggedTensor], tf.RaggedTensor]

_BYTES = [bytes([byte]) for byte in range(256)]
_CLEANUPS = (
    *((f" {mark}", mark) for mark in ".?!,"),
    (" ' ", "'"),
    *((f" {ending}", ending) for ending in ("n't", "'m")),
    (" do not", " don't"),
    *((f" {ending}", ending) for ending in ("'s", "'ve", "'re")),
)


def read_decoder(spec: Spec | None) -> list[Decoder]:
    if not spec:
        return [lambda tokens: singly(joined(tokens, " "))]

    def with_spec(function: Callable) -> Callable[[Spec], list[Decoder]]:
        return lambda spec: [functools.partial(function, spec)]

    return parts.build(
        "decoder",
        spec,
        {
            "ByteFallback": lambda _: [_byte_fallback],
            "ByteLevel": lambda _: [_byte_level],
            "Fuse": lambda _: [lambda tokens: singly(joined(tokens))],
            "Metaspace": with_spec(_metaspace),
            "Replace": _replace,
            "Strip": with_spec(_strip),
            "WordPiece": with_spec(_wordpiece),
        },
    )


def _byte_level(tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    byte_of = np.full(ord(max(BYTE_CHARACTERS)) + 2, -1, np.int32)
    byte_of[code_points(BYTE_CHARACTERS)] = np.arange(256)
    codes = tf.strings.unicode_decode(tokens.values, "UTF-8")
    found = tf.gather(byte_of, tf.minimum(codes.values, len(byte_of) - 1))
    spelled = joined(codes.with_values(tf.gather(_BYTES, tf.maximum(found, 0))))
    # An added token is plain text, which shows in a character that stands for no byte.
    is_text = row_sums(codes.with_values(tf.cast(found < 0, tf.int32))) > 0
    return singly(_valid(joined(tokens.with_values(tf.where(is_text, tokens.values, spelled)))))


def _byte_fallback(tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    """A run of byte tokens becomes one token: its text or, if it is no UTF-8, U+FFFD for each."""
    is_byte = tf.strings.regex_full_match(tokens.values, "<0x[0-9A-Fa-f]{2}>")
    digits = tf.strings.upper(tf.strings.substr(tf.where(is_byte, tokens.values, "<0x00>"), 3, 2))
    digits = tf.cast(tf.io.decode_raw(digits, tf.uint8, fixed_length=2), tf.int32)
    digits -= tf.where(digits >= ord("A"), ord("A") - 10, ord("0"))
    values = tf.where(is_byte, tf.gather(_BYTES, digits[:, 0] * 16 + digits[:, 1]), tokens.values)
    opens = _is_first(tokens) | ~(is_byte & previous(is_byte, False))
    run, count = numbered(opens), tf.reduce_sum(tf.cast(opens, tf.int32))
    texts, marks = (
        tf.strings.unsorted_segment_join(each, run, count)
        for each in (values, tf.where(is_byte, "\ufffd", values))
    )
    splits = tf.gather(tf.pad(run + 1, [[1, 0]]), tokens.row_splits)
    texts = tf.where(_valid(texts) == texts, texts, marks)
    return tf.RaggedTensor.from_row_splits(texts, tf.cast(splits, tf.int64), validate=False)


def _metaspace(spec: Spec, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    spaced, bare = (_replaced(tokens.values, spec["replacement"], new) for new in (" ", ""))
    return tokens.with_values(
        tf.where(_is_first(tokens) & (prepend_scheme(spec) != "never"), bare, spaced)
    )


def _replace(spec: Spec) -> list[Decoder]:
    if not (old := spec["pattern"].get("String")):
        raise Unsupported(f"a Replace decoder with the pattern {spec['pattern']}")
    return [lambda tokens: tokens.with_values(_replaced(tokens.values, old, spec["content"]))]


def _strip(spec: Spec, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    values, mark = tokens.values, escaped(spec["content"])
    for pattern, most in ((r"\A%s{1,%d}", spec["start"]), (r"%s{1,%d}\z", spec["stop"])):
        if most:
            values = tf.strings.regex_replace(values, pattern % (mark, most), "", False)
    return tokens.with_values(values)


def _wordpiece(spec: Spec, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    later = tf.strings.regex_replace(" " + tokens.values, rf"\A {escaped(spec['prefix'])}", "")
    values = tf.where(_is_first(tokens), tokens.values, later)
    for old, new in _CLEANUPS if spec["cleanup"] else ():
        values = _replaced(values, old, new)
    return tokens.with_values(values)


def _is_first(tokens: tf.RaggedTensor) -> tf.Tensor:
    rows = row_numbers(tokens)
    return rows != previous(rows, -1)


def _replaced(texts: tf.Tensor, old: str, new: str) -> tf.Tensor:
    return tf.strings.regex_replace(texts, escaped(old), new.replace("\\", "\\\\"))


def _valid(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
