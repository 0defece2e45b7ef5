"""Writes a line for each input example, in order: a translation, an answer, or a JSON object.

It reads --input; without that, the config's data.infer; and without that, standard input. Lines
from a pipe are answered as they arrive.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

from absl import flags as absl_flags

from tfseq.cli import trained
from tfseq.errors import ConfigError

if TYPE_CHECKING:
    from tfseq.training.task import Task

_OF_TRANSLATION = ("n_best", "scores", "temperature", "top_k", "seed")


def define_flags(flags: absl_flags.FlagValues) -> None:
    trained.define_flags(flags)
    absl_flags.DEFINE_string(
        "input", None, "The file to read, or - for standard input.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "output", None, "The file to write. By default, standard output.", flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "n_best", 1, "Write this many translations of each line.", 1, 1024, flag_values=flags
    )
    absl_flags.DEFINE_bool(
        "scores",
        False,
        "Begin each translation with its log-probability and its score, each before a tab.",
        flag_values=flags,
    )
    absl_flags.DEFINE_float(
        "temperature",
        None,
        "Draw translations at random. 1 follows the model, and a lower value is more careful.",
        0.001,
        1000,
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "top_k", None, "Draw each token among the likeliest so many.", 1, flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "seed", None, "For those draws. By default, the config's.", 0, 2**63 - 1, flag_values=flags
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.support.writing import is_stream

    task, path = trained.load_task(flags), flags.input
    if not (path or task.config.has_data("infer")):
        path = "-"
    with contextlib.ExitStack() as stack:
        pipe = None
        if path == "-" or (path and is_stream(path)):
            pipe = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        output = stack.enter_context(trained.writing(flags.output))
        for prediction in _predictions(task, flags, path, pipe, stack):
            output.write(trained.as_line(prediction))
            if pipe:
                output.flush()


def _predictions(
    task: "Task", flags: Any, path: str | None, pipe: IO[bytes] | None, stack: contextlib.ExitStack
) -> Iterable[Any]:
    from tfseq.pipeline import task_rules
    from tfseq.pipeline.input_fn import make_input_fn
    from tfseq.training import inference
    from tfseq.training.tasks.translation import Translation

    translator = task if isinstance(task, Translation) else None
    for name in (each for each in _OF_TRANSLATION if flags[each].present and not translator):
        raise ConfigError(f"--{name} is for the built-in model of `task: translation`. Remove it.")
    if pipe and (lines := task.arriving_lines(pipe)):
        # A bar would garble what is typed, or the answers.
        is_seen = pipe.isatty() or sys.stdout.isatty()
        batches = lines if is_seen else inference.counted(lines, "Predicting")
        if translator:
            return _translations(translator, batches, flags)
        return inference.outputs_of(task, batches, lines.element_spec)

    path = stack.enter_context(_copy_of(pipe)) if pipe else path
    corpus = task.corpus_at(path, "infer") if path else None
    config = stack.enter_context(trained.reading(task.config, "infer", corpus))
    input_fn = make_input_fn(config, "infer")
    if not translator:
        return task.predict(input_fn)
    task_rules.require_features(input_fn, "source")
    return _translations(translator, inference.counted(input_fn(), "Translating"), flags)


def _translations(task: Any, batches: Iterable[Any], flags: Any) -> Iterator[str]:
    from tfseq.training.tasks.translation import Search

    temperature = flags.temperature or (1.0 if flags.top_k else None)
    if flags.seed is not None and not temperature:
        raise ConfigError("--seed is for random draws. Add --temperature or --top_k.")
    seed = task.config.seed if flags.seed is None else flags.seed
    for own in task.translations(batches, Search(flags.n_best, temperature, flags.top_k, seed)):
        for text, log_probability, score in own:
            yield f"{log_probability:.4f}\t{score:.4f}\t{text}" if flags.scores else text


@contextlib.contextmanager
def _copy_of(pipe: IO[bytes]) -> Iterator[str]:
    """The path of a temporary file with all that the pipe brings."""
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "stdin")
        with open(copy, "wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy
