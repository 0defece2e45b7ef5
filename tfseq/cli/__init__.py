"""The command line. Each command is a module with `define_flags(flags)` and `run(flags)`.

TensorFlow is imported only after the flags are read, so that help and flag errors come at once.
"""

import importlib
import logging
import math
import os
import signal
import sys
from collections.abc import Sequence

from absl import flags as absl_flags

from tfseq.cli import common, startup
from tfseq.errors import ConfigError, Error, suggest, visible_lines
from tfseq.support.log import console, logger

COMMANDS = {
    "demo": "train, evaluate and export a model on a small synthetic corpus",
    "init": "look at data files, and write a config for them",
    "vocab": "build the vocabularies or the SentencePiece model that a config names",
    "tokenize": "turn lines of text into pieces or ids",
    "detokenize": "turn lines of pieces or ids into text",
    "check": "report what training would make of a corpus",
    "prepare": "tokenize a corpus once, so that training reads it faster",
    "cache": "list or clear the stored copies of corpora and their ids",
    "train": "train a model, or resume it",
    "show": "print the examples of one update of a training run",
    "evaluate": "score a trained model",
    "predict": "translate lines, answer questions, or give your own model's outputs",
    "score": "give the log-probability of each translation",
    "export": "write a SavedModel that takes raw text",
    "convert": "turn an OpenNMT-tf or Nematus config into a tfseq config",
}
_HELP = ("-h", "-help", "--help", "--helpfull", "--helpshort")


def main() -> None:
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    if not arguments or arguments[0] in (*_HELP, "help"):
        print(_overview())
        return 0
    handler, level = _ConsoleHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        return _dispatch(arguments[0], arguments[1:])
    except (Error, absl_flags.Error) as error:
        print(visible_lines(f"error: {error}"), file=sys.stderr)
        return 1 if isinstance(error, Error) else 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would complain about the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True


def _dispatch(name: str, arguments: Sequence[str]) -> int:
    if name not in COMMANDS:
        raise ConfigError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    command = importlib.import_module(f"tfseq.cli.{name}")
    flags = absl_flags.FlagValues()
    command.define_flags(flags)
    common.define_set(flags)
    if any(argument in _HELP for argument in arguments):
        print(_usage(name, command.__doc__ or "", flags))
        return 0
    _read_flags(name, arguments, flags, getattr(command, "POSITIONAL", None))
    startup.import_tensorflow(name)
    import tensorflow as tf

    try:
        with common.importing_from_here():
            return command.run(flags) or 0
    except BrokenPipeError:
        raise
    except (OSError, tf.errors.OpError) as error:
        # These name the path, or else the operation and the code that made it.
        raise Error(getattr(error, "message", str(error))) from None


def _read_flags(
    name: str, arguments: Sequence[str], flags: absl_flags.FlagValues, positional: str | None
) -> None:
    try:
        words = flags.read_flags_from_files(arguments)
        "".join(words).encode()
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        found = error.object[max(error.start - 20, 0) : error.end + 20]
        raise ConfigError(f"Flags and flag files must be UTF-8, but found {found!r}.") from None
    stray = flags([f"tfseq {name}", *words])[1:]
    if positional:
        flags[positional].value = [*(flags[positional].value or ()), *stray]
    elif stray:
        raise ConfigError(f"Unexpected argument {stray[0]!r}. See `tfseq {name} --help`.")
    for flag in (flags[key] for key in flags):
        if isinstance(flag.value, float) and math.isnan(flag.value):  # It passes every bound.
            raise ConfigError(f"--{flag.name} is nan. Give a number.")
        if flag.present > 1 and not isinstance(flag, absl_flags.MultiFlag):
            logger.warning(
                f"--{flag.name} is given {flag.present} times. Only the last counts: {flag.value}"
            )


def _overview() -> str:
    rows = "\n".join(f"  {name:<11} {summary}" for name, summary in COMMANDS.items())
    return f"usage: tfseq COMMAND [flags]\n\n{rows}\n\n`tfseq COMMAND --help` lists its flags."


def _usage(name: str, description: str, flags: absl_flags.FlagValues) -> str:
    lines = [f"usage: tfseq {name} [flags]", "", description.strip(), ""]
    for flag in (flags[key] for key in flags):
        default = "" if flag.default in (None, []) else f" (default: {flag.default_as_str})"
        text = f"--{flag.name}: {flag.help}{default}"
        lines.append(absl_flags.text_wrap(text, indent="      ", firstline_indent="  "))
    return "\n".join([*lines, "  --flagfile: Read more flags from this file."])


class _ConsoleHandler(logging.Handler):
    """Prints through the console that draws progress bars, so that the two do not collide."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        console.print(prefix + self.format(record), soft_wrap=True)
