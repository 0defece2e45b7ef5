"""Writes the log-probability of each target given its source, one on each line, in input order.

It reads --input and --targets, or else data.eval. The sum, divided by the number of tokens, is
minus the loss that `evaluate` gives.
"""

from absl import flags as absl_flags

from tfseq.cli import trained
from tfseq.errors import ConfigError


def define_flags(flags: absl_flags.FlagValues) -> None:
    trained.define_flags(flags, searches=False)
    for name, description in (
        ("input", "The sources, one on each line."),
        ("targets", "Their translations."),
        ("output", "The file to write. By default, standard output."),
    ):
        absl_flags.DEFINE_string(name, None, description, flag_values=flags)
    absl_flags.DEFINE_bool(
        "lengths", False, "Add a tab and the number of tokens, with EOS.", flag_values=flags
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.pipeline.input_fn import make_input_fn
    from tfseq.support.log import logger
    from tfseq.training.tasks.translation import Translation

    if bool(flags.input) != bool(flags.targets):
        raise ConfigError("--input and --targets go together. Give both, or neither.")
    task = trained.load_task(flags)
    if not isinstance(task, Translation):
        raise ConfigError(
            "`score` is for the built-in model of `task: translation`. For another, return the "
            "score from its `outputs`, and use `predict`."
        )
    corpus = task.corpus_at(flags.input, "eval", flags.targets) if flags.input else None
    total, tokens = 0.0, 0
    with (
        trained.reading(task.config, "eval", corpus) as config,
        trained.writing(flags.output) as output,
    ):
        input_fn = make_input_fn(config.unpacked("eval"), "eval")
        for log_probability, length in task.log_probabilities(input_fn):
            line = f"{log_probability:.4f}" + f"\t{length}" * flags.lengths
            output.write(trained.as_line(line))
            total, tokens = total + log_probability, tokens + length
    logger.info(f"The loss is {-total / max(tokens, 1):.4f} for each of {tokens:,} tokens.")
