"""Writes a SavedModel that takes raw text, with the tokenizers inside it."""

from absl import flags as absl_flags

from tfseq.cli import common, trained


def define_flags(flags: absl_flags.FlagValues) -> None:
    trained.define_flags(flags, model_dir_required=False)
    absl_flags.DEFINE_string(
        "output", None, "The folder to write.", flag_values=flags, required=True
    )
    absl_flags.DEFINE_bool(
        "preprocessing_only",
        False,
        "Export only the step from text to ids. You can then give --config instead of --model_dir.",
        flag_values=flags,
    )
    absl_flags.DEFINE_list(
        "features",
        None,
        "With --preprocessing_only: the features that the export takes, separated by commas.",
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.errors import ConfigError
    from tfseq.support.log import logger
    from tfseq.training import export, model_dir
    from tfseq.training.preprocessing_export import export_preprocessing

    if not (flags.model_dir or (flags.preprocessing_only and flags.config)):
        raise ConfigError("Give --model_dir, or --config with --preprocessing_only.")
    if flags.features and not flags.preprocessing_only:
        raise ConfigError("--features applies only with --preprocessing_only. Remove it.")
    # The config comes first, since its storage_options say how to reach the destination.
    config = model_dir.read_config(flags.model_dir or "", flags.config, common.overrides(flags))
    export.check_destination(flags.output)
    if flags.preprocessing_only:
        export_preprocessing(config, flags.output, features=flags.features)
    else:
        export.export_model(trained.load_task(flags, config), flags.output)
    logger.info(f"Exported to {flags.output}")
