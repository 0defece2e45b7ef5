"""Scores a trained model on data.eval, or on --input, and prints the scores as JSON."""

import contextlib
import json

from absl import flags as absl_flags

from tfseq.cli import trained
from tfseq.errors import ConfigError


def define_flags(flags: absl_flags.FlagValues) -> None:
    trained.define_flags(flags)
    absl_flags.DEFINE_string("input", None, "A file to score on instead.", flag_values=flags)
    absl_flags.DEFINE_string(
        "reference", None, "The correct translations of --input.", flag_values=flags
    )
    absl_flags.DEFINE_string("output", None, "Also write the predictions here.", flag_values=flags)
    absl_flags.DEFINE_enum(
        "bleu_tokenize",
        None,
        ["13a", "none", "intl", "char", "zh"],
        "Replaces decoding.bleu_tokenize. Use none for text that is already tokenized.",
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.support.writing import replacing

    if flags.reference and not flags.input:
        raise ConfigError("--reference needs --input, the lines that it translates.")
    task = trained.load_task(flags)
    if flags.input and not flags.reference and task.config.task == "translation":
        raise ConfigError("--input needs --reference, its correct translations.")
    corpus = task.corpus_at(flags.input, flags.reference) if flags.input else None
    with (
        trained.reading(task.config, "eval", corpus) as input_fn,
        replacing(flags.output) if flags.output else contextlib.nullcontext() as output,
    ):
        metrics, lines = task.evaluate(input_fn)
        if output:
            output.write("".join(f"{line}\n" for line in lines).encode())
    print(json.dumps({name: round(value, 4) for name, value in metrics.items()}))
