"""Turns an OpenNMT-tf YAML, a Nematus JSON config or Nematus's flags into a tfseq config.

It lists each default that it assumed and each setting that it could not carry over.
"""

import os

from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import ConfigError, visible_lines


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_multi_string(
        "config",
        [],
        "The config to convert. If you give several, a later one wins.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "nematus_flags",
        None,
        "Nematus's flags, in quotes. They win over --config.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "bpe_codes",
        None,
        "For Nematus: the codes of subword-nmt or fastBPE, which tfseq is then to apply.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "output", None, "The tfseq config to write.", flag_values=flags, required=True
    )
    absl_flags.DEFINE_bool("overwrite", False, "Replace files that exist.", flag_values=flags)
    absl_flags.DEFINE_string(
        "data_dir",
        None,
        "A folder in which to look for files with a relative path. It is tried before the current "
        "folder and the config's folder.",
        flag_values=flags,
    )
    absl_flags.DEFINE_integer(
        "devices", None, "How many devices the run had. Assumed to be 1.", 1, flag_values=flags
    )
    absl_flags.DEFINE_string(
        "model_type",
        None,
        "OpenNMT-tf's --model_type. Assumed to be Transformer.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool(
        "auto_config",
        None,
        "Whether OpenNMT-tf ran with --auto_config. By default yes, unless its YAML says no.",
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> None:
    if not (flags.config or flags.nematus_flags):
        raise ConfigError("There is nothing to convert. Give --config or --nematus_flags.")
    if os.path.realpath(flags.output) in map(os.path.realpath, flags.config):
        raise ConfigError(f"--output is {flags.output}, the config to convert. Name a new file.")
    from tfseq.cli.convert import nematus, opennmt, settings

    given = settings.merged(map(settings.read_settings, flags.config))
    beside = os.path.dirname(flags.config[0]) if flags.config else ""
    folders = [*filter(None, [flags.data_dir]), "", beside]
    if opennmt.is_opennmt(given):
        for name in filter(lambda name: flags[name].value, ("nematus_flags", "bpe_codes")):
            raise ConfigError(f"--config is OpenNMT-tf's. Remove it, or --{name}.")
        conversion = opennmt.from_opennmt(
            given, flags.output, folders, flags.devices, flags.model_type, flags.auto_config
        )
    else:
        if flags.config and not nematus.is_nematus(given):
            raise ConfigError(
                f"{flags.config[0]} has neither OpenNMT-tf's `data` section nor Nematus's "
                "settings, such as batch_size. Check --config."
            )
        if flags.model_type or flags.auto_config is not None:
            raise ConfigError("--model_type and --auto_config are for OpenNMT-tf. Remove them.")
        given |= nematus.parse_flags(flags.nematus_flags) if flags.nematus_flags else {}
        conversion = nematus.from_nematus(
            given, flags.output, folders, flags.devices, flags.bpe_codes
        )
    conversion.save(flags.overwrite, common.overrides(flags))
    written = ", ".join([flags.output, *conversion.files])
    print(visible_lines(f"{conversion.report()}\nWrote {written}."))
