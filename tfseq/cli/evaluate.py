"""Scores a trained model on data.eval, or on --input, and prints the scores as JSON."""

import contextlib

from absl import flags as absl_flags

from tfseq.cli import trained
from tfseq.errors import ConfigError


def define_flags(flags: absl_flags.FlagValues) -> None:
    trained.define_flags(flags)
    absl_flags.DEFINE_string(
        "input", None, "A file to score on, instead of data.eval.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "reference", None, "The correct translations of --input.", flag_values=flags
    )
    absl_flags.DEFINE_multi_string(
        "extra_reference",
        [],
        "A file with further correct translations. Repeat it for more.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "output", None, "Also write the predictions to this file.", flag_values=flags
    )
    absl_flags.DEFINE_enum(
        "bleu_tokenize",
        None,
        ["auto", "13a", "none", "intl", "char", "zh"],
        "How BLEU splits text into words. Use none for text that is already tokenized. Replaces "
        "decoding.bleu_tokenize.",
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.support.writing import replacing
    from tfseq.training.monitor import as_json
    from tfseq.training.scoring import EvalSets

    if flags.reference and not flags.input:
        raise ConfigError("--reference needs --input, the lines that it translates.")
    if flags.extra_reference and not flags.reference:
        raise ConfigError("--extra_reference needs --reference, the first one.")
    task = trained.load_task(flags)
    corpus = task.corpus_at(flags.input, "eval", flags.reference) if flags.input else None
    if corpus and flags.extra_reference:
        corpus["extra_references"] = flags.extra_reference
    with (
        trained.reading(task.config, "eval", corpus) as config,
        replacing(flags.output) if flags.output else contextlib.nullcontext() as output,
    ):
        predictions: list = []
        scores = EvalSets(task, config).evaluate(predictions if output else None)
        if output:
            output.write(b"".join(map(trained.as_line, predictions)))
    print(as_json({key: x if isinstance(x, str) else round(x, 4) for key, x in scores.items()}))
