"""Builds a vocabulary, then trains, scores and exports a model, on synthetic German-English.

The folder is left as a starting point. A second run keeps its files, and resumes the model.
"""

import os
import shlex

from absl import flags as absl_flags

from tfseq import cli
from tfseq.cli import common
from tfseq.cli.demo import starter
from tfseq.errors import CheckpointError, ConfigError
from tfseq.support.log import logger

_UPDATES = 1000
_VOCABULARY_SIZE = 300
_SHOWN = 5
_MARK = ".tfseq-demo"


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string(
        "directory", "tfseq-demo", "The folder to write to.", flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "updates",
        None,
        f"How many updates to train for. By default, {_UPDATES}.",
        1,
        2**31 - 1,
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> int:
    _fill(flags.directory, flags.updates or _UPDATES)
    config, model, export, german, english = (
        os.path.join(flags.directory, name)
        for name in ("config.yaml", "model", "export", "test.de", "test.en")
    )
    limit = ["--updates", str(flags.updates)] if flags.updates else []
    changes = [f"--set={each}" for each in flags.set]
    vocab = [["vocab", "--config", config, "--size", str(_VOCABULARY_SIZE)]]
    for name, *arguments in (
        *([] if _has_vocabularies(config, flags) else vocab),
        ["train", "--config", config, "--model_dir", model, *limit],
        ["evaluate", "--model_dir", model, "--input", german, "--reference", english],
        ["export", "--model_dir", model, "--output", export],
    ):
        arguments += changes
        logger.info(f"\n$ {shlex.join(['tfseq', name, *arguments])}")
        try:
            if status := cli._dispatch(name, arguments):
                return status
        except CheckpointError as error:
            raise CheckpointError(f"{error}\nTo let the demo start anew, delete {model}.") from None
    _show_translations(export, german, english)
    return 0


def _fill(directory: str, updates: int) -> None:
    """Writes the files that are missing. One that is there is the user's."""
    from tfseq.support import files
    from tfseq.support.writing import write_atomically

    mark = os.path.join(directory, _MARK)
    if not files.is_there(mark):
        if files.is_folder(directory) and files.listing(directory):
            raise ConfigError(
                f"{directory} is not empty, and is no demo's. Give a new --directory."
            )
        write_atomically(mark, b"")
    for name, text in starter.files(updates).items():
        path = os.path.join(directory, name)
        if files.is_there(path):
            logger.info(f"Keeping {path}")
        else:
            write_atomically(path, text.encode())


def _has_vocabularies(config: str, flags: absl_flags.FlagValues) -> bool:
    from tfseq.config import parse_config
    from tfseq.pipeline.vocabularies import missing_files

    return not missing_files(parse_config(config, common.overrides(flags)))


def _show_translations(export: str, german: str, english: str) -> None:
    import tensorflow as tf

    from tfseq.support.lines import read_lines

    sources, references = (next(read_lines(path))[:_SHOWN] for path in (german, english))
    translations = tf.saved_model.load(export)(sources)["translation"].numpy()
    print("\nUnseen sentences, through the exported model:")
    for source, translation, reference in zip(sources, translations, references, strict=True):
        print(f"\n  German:    {source}\n  model:     {translation.decode()}")
        print(f"  reference: {reference}")
