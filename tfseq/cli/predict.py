"""Writes one line for each input example, in order: a translation, an answer, or a JSON object.

It reads --input; without that, the config's data.infer; and without that, standard input.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator

from absl import flags as absl_flags

from tfseq.cli import trained


def define_flags(flags: absl_flags.FlagValues) -> None:
    trained.define_flags(flags)
    absl_flags.DEFINE_string(
        "input", None, "The file to read, or - for standard input.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "output", None, "The file to write. By default, standard output.", flag_values=flags
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.pipeline.input_fn import make_input_fn
    from tfseq.support.writing import replacing

    task = trained.load_task(flags)
    with contextlib.ExitStack() as stack:
        corpus = None
        if flags.input or not task.config.has_data("infer"):
            corpus = task.corpus_at(stack.enter_context(_seekable(flags.input or "-")), "infer")
        input_fn = make_input_fn(
            stack.enter_context(trained.reading(task.config, "infer", corpus)), "infer"
        )
        to_file = flags.output not in (None, "-")
        output = stack.enter_context(replacing(flags.output)) if to_file else sys.stdout.buffer
        for prediction in task.predict(input_fn):
            output.write(trained.as_line(prediction))
        output.flush()


@contextlib.contextmanager
def _seekable(path: str) -> Iterator[str]:
    """The path itself, or for a pipe that of a temporary copy."""
    from tfseq.support.writing import is_stream

    if path != "-" and not is_stream(path):
        yield path
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe,
    ):
        copy = os.path.join(folder, "stdin")
        with open(copy, "wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy
