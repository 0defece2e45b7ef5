"""The marks that subword tools leave on pieces: how to spot them, and how to undo them."""

import re
from collections.abc import Sequence

import tensorflow as tf

from tfseq.support.ragged import joined

SPACER = "▁"
JOINER = "￭"
# A piece can hold what separates pieces. It is written as OpenNMT would write it.
ESCAPES = {space: f"％{ord(space):04x}" for space in " \t\n\v\f\r"}

_SIGNS = {
    SPACER: re.compile(SPACER),
    JOINER: re.compile(JOINER),
    "@@": re.compile(r"[^\s@]@@ "),
    "##": re.compile(r"\w ##\w"),
}
# Pairs of pattern and replacement, for pieces that were joined by single spaces.
_UNDOING = {
    SPACER: ((" ", ""), (f"^(?:{SPACER})+", ""), (SPACER, " ")),
    JOINER: ((f" ?{JOINER} ?", ""),),
    "@@": (("@@(?: |$)", ""),),
    "##": ((" ##", ""),),
}
# Real text holds a marker now and then; text in pieces has one on most lines.
_LEAST_SHARE_OF_LINES = 0.05


def looks_like_pieces(lines: Sequence[str]) -> str | None:
    """The subword marker that these lines still carry, or None when they look like text."""
    counts = {
        marker: sum(1 for line in lines if sign.search(line)) for marker, sign in _SIGNS.items()
    }
    marker = max(counts, key=counts.__getitem__)
    return marker if counts[marker] > _LEAST_SHARE_OF_LINES * len(lines) else None


def join(pieces: tf.RaggedTensor, marker: str | None) -> tf.Tensor:
    """Rows of pieces to lines, closing the gaps that `marker` stands for."""
    lines = joined(pieces, " ")
    for pattern, replacement in _UNDOING[marker] if marker else ():
        lines = tf.strings.regex_replace(lines, pattern, replacement)
    return lines


def undone(line: str, marker: str) -> str:
    """`join`, for one line of pieces in Python."""
    line = " ".join(line.split())
    for pattern, replacement in _UNDOING[marker]:
        line = re.sub(pattern, replacement, line)
    return line


def as_lines(pieces: tf.RaggedTensor) -> tf.Tensor:
    """Rows of pieces as a tokenized file holds them: parted by spaces, and by nothing else."""
    # Once no piece holds an LF, it can stand between them while their other spaces are escaped.
    lines = joined(tf.strings.regex_replace(pieces, "\n", ESCAPES["\n"]), "\n")
    for space in sorted(ESCAPES.keys() - {"\n"}):
        lines = tf.strings.regex_replace(lines, space, ESCAPES[space])
    return tf.strings.regex_replace(lines, "\n", " ")
