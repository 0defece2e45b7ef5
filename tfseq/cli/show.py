"""Prints the files, lines and texts of the examples in one update of a training run."""

import json

from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import visible


def define_flags(flags: absl_flags.FlagValues) -> None:
    common.define_model_dir(flags)
    absl_flags.DEFINE_integer(
        "update",
        None,
        "The update's number, from 1, as in the log.",
        1,
        flag_values=flags,
        required=True,
    )
    absl_flags.DEFINE_string(
        "config", None, "Replaces the config that the model was trained with.", flag_values=flags
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.training import history, model_dir

    config = model_dir.read_config(flags.model_dir, flags.config, common.overrides(flags))
    for example in history.examples_of(flags.model_dir, config, flags.update):
        print(visible(example.place))
        for name, value in example.text.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            print(visible(f"  {name}: {text}"))
