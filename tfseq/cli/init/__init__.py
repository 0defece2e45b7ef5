"""Looks at data files, and writes a config for them: tfseq init FILE... --task TASK.

A file with dev, val or test in its name is kept out of training. Without one, some examples are
held out. For translation from plain files, give each source before its target. Without --tokenizer,
a SentencePiece model is built beside the config.
"""

import contextlib
import os
from typing import TYPE_CHECKING

from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import ConfigError, Error, visible_lines

if TYPE_CHECKING:
    from tfseq.config import Config

_MOST_HELD_OUT = 2000
# The flag that takes the arguments that have none.
POSITIONAL = "input"
TASKS = ("translation", "classification", "tagging", "language_model", "chat")


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_multi_string(
        "input",
        [],
        "A data file. You can also name the files without this flag.",
        flag_values=flags,
    )
    absl_flags.DEFINE_enum(
        "task", None, TASKS, "What the data is for.", flag_values=flags, required=True
    )
    for name, default, description in (
        ("output", "config.yaml", "The config to write."),
        (
            "tokenizer",
            None,
            "What to use: hf://owner/name, tokenizer.json or a SentencePiece .model.",
        ),
        ("encoding", "utf-8", "The encoding of the text files."),
    ):
        absl_flags.DEFINE_string(name, default, description, flag_values=flags)
    absl_flags.DEFINE_list(
        "columns",
        [],
        "The column of each feature, as in text=review,label=2. By default they are guessed.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool(
        "overwrite",
        False,
        "Replace the config and its vocabulary if they exist.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool(
        "header",
        None,
        "Whether a table's first row names its columns. By default its rows must show that.",
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> None:
    if not flags.input:
        raise ConfigError(
            "Name the data files, as in `tfseq init train.csv --task classification`."
        )
    given = dict(each.partition("=")[::2] for each in flags.columns)
    if not all(given.values()):
        raise ConfigError(f"--columns is {','.join(flags.columns)}. Write each as FEATURE=COLUMN.")

    from tfseq.cli.init import draft, tasks
    from tfseq.cli.init.tokenizer import ChosenTokenizer
    from tfseq.config import parse_config
    from tfseq.config.overrides import overridden
    from tfseq.support import files
    from tfseq.support.writing import write_atomically

    if files.is_there(flags.output) and not flags.overwrite:
        raise ConfigError(f"{flags.output} exists. Choose another --output, or pass --overwrite.")
    tokenizer = ChosenTokenizer(flags.tokenizer, flags.output)
    if (model := tokenizer.path_to_build) and files.is_there(model) and not flags.overwrite:
        raise ConfigError(
            f"{model} exists, and may be from other files. Pass --overwrite to build it anew, or "
            f"--tokenizer {model} to keep it."
        )
    paths = files.expand(flags.input)
    plan = tasks.plan_for(flags.task, paths, given, flags.encoding, tokenizer, flags.header)
    settings = overridden(plan.settings(), common.overrides(flags))
    if count := _holdout_for(parse_config(settings)):
        settings["data"] = settings["data"] | {"eval": {"holdout": count}}
        plan.remarks["data", "eval"] = "There is no file for this, so it is taken out of train."
    text = draft.as_yaml(settings, plan.remarks, os.path.dirname(flags.output))
    write_atomically(flags.output, text.encode())
    print(visible_lines(text))
    try:
        _try_out(flags.output, builds=bool(model))
    except Error as error:
        raise type(error)(f"{error}\n{flags.output} is written, but cannot be used yet.") from None
    print(visible_lines(f"Wrote {flags.output}. Next: tfseq check --config {flags.output}"))


def _holdout_for(config: "Config") -> int:
    """Without files to evaluate on: a tenth of a small corpus, or a usual size of such files."""
    from tfseq.corpus.readers import read_raw

    if config.has_data("eval"):
        return 0
    examples = 0
    # A bad file is reported once the config is written.
    with contextlib.suppress(Error):
        for source in config.sources("train"):
            for chunk in read_raw(source, source.whole_files).chunks:
                if (examples := examples + len(chunk.lines)) >= 10 * _MOST_HELD_OUT:
                    return _MOST_HELD_OUT
    return examples // 10


def _try_out(path: str, builds: bool) -> None:
    """Builds the tokenizer if asked, and opens each split, which reads every example."""
    from tfseq.config import MODES, load_config
    from tfseq.pipeline.input_fn import make_input_fn
    from tfseq.pipeline.vocabularies import build_vocabularies

    if builds:
        build_vocabularies(path, overwrite=True)
    config = load_config(path)
    for mode in filter(config.has_data, MODES):
        make_input_fn(config, mode)
