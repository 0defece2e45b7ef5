"""Tokenizes a corpus once, and keeps the ids in the cache.

Training finds them by itself, and gives the same batches faster. If it is interrupted, run it
again: it goes on where it stopped.
"""

import re
import shlex

from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import ConfigError


def define_flags(flags: absl_flags.FlagValues) -> None:
    common.define_config(flags)
    absl_flags.DEFINE_multi_enum(
        "split",
        None,
        ["train", "eval", "infer"],
        "Prepare only this split. Repeat it for others.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "part",
        "1/1",
        "I/N: do only the Ith of N shares of the work. N hosts that use the same cache folder "
        "each run one.",
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "beam",
        None,
        'Do the work in Apache Beam, with these options, as in "--runner=DataflowRunner ...".',
        flag_values=flags,
    )


def run(flags: absl_flags.FlagValues) -> None:
    given = re.fullmatch(r"(\d{1,9})/(\d{1,9})", flags.part)
    part, parts = map(int, given.groups()) if given else (0, 0)
    if not 1 <= part <= parts:
        raise ConfigError(
            f"--part is {flags.part!r}. Write it as I/N, from 1/4 to 4/4 for 4 hosts."
        )

    from tfseq.config import parse_config
    from tfseq.pipeline.prepare import prepare

    config = parse_config(flags.config, common.overrides(flags))
    try:
        beam = None if flags.beam is None else shlex.split(flags.beam)
    except ValueError as error:
        raise ConfigError(
            f"--beam cannot be split into options: {error}. Mend its quotes."
        ) from None
    prepare(config, flags.split, part=part, parts=parts, beam=beam)
