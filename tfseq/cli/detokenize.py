"""Turns each line of pieces or ids, as `tfseq tokenize` writes them, into a line of text."""

import re

from absl import flags as absl_flags

from tfseq.cli import lines
from tfseq.errors import DataError

define_flags = lines.define_flags


def run(flags: absl_flags.FlagValues) -> None:
    import tensorflow as tf

    from tfseq.tokenizers import load_tokenizer
    from tfseq.tokenizers.markers import ESCAPES

    settings = lines.tokenizer_settings(flags)
    tokenizer = load_tokenizer(settings)

    def detokenize(texts: list[str], first: int) -> list[bytes]:
        rows = tf.strings.split(texts)
        if flags.ids:
            for number, text in enumerate(texts, first):
                _check_ids(text, tokenizer.vocab_size, f"{flags.input or '<stdin>'}:{number}")
            plain = tokenizer.decode(tf.strings.to_number(rows, tf.int32))
        else:
            for space, escape in ESCAPES.items() if settings.pieces_hold_spaces else ():
                rows = tf.strings.regex_replace(rows, escape, space)
            plain = tokenizer.detokenize(rows)
        # Byte fallback can spell a line break, which would put the output out of line.
        return tf.strings.regex_replace(plain, "\n", " ").numpy()

    lines.convert(flags, detokenize)


def _check_ids(line: str, vocab_size: int, place: str) -> None:
    for field in re.findall(r"\S+", line, re.ASCII):
        if not re.fullmatch("[0-9]{1,10}", field) or int(field) >= vocab_size:
            raise DataError(
                f"{place}: found {field[:40]!r}, but ids go from 0 to {vocab_size - 1}. Use the "
                "tokenizer that wrote them, or leave out --ids if these are pieces."
            )
