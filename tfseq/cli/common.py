"""The flags that several commands share."""

from absl import flags as absl_flags


def define_config(flags: absl_flags.FlagValues, required: bool = True) -> None:
    absl_flags.DEFINE_string(
        "config", None, "The YAML config.", flag_values=flags, required=required
    )


def define_model_dir(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string(
        "model_dir", None, "The folder of the checkpoints.", flag_values=flags, required=True
    )
