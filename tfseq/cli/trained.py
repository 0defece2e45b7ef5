"""What the commands that use a trained model share."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import ConfigError

if TYPE_CHECKING:
    from tfseq.config import Config, Mode
    from tfseq.training.task import Task


def define_flags(
    flags: absl_flags.FlagValues, model_dir_required: bool = True, searches: bool = True
) -> None:
    absl_flags.DEFINE_string(
        "model_dir",
        None,
        "The folder of the trained model.",
        flag_values=flags,
        required=model_dir_required,
    )
    absl_flags.DEFINE_string(
        "config", None, "Replaces the config that the model was trained with.", flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "average",
        1,
        "Average the weights of this many of the newest checkpoints.",
        1,
        flag_values=flags,
    )
    absl_flags.DEFINE_bool(
        "best", False, "Use the checkpoint with the best training.best_metric.", flag_values=flags
    )
    if searches:
        absl_flags.DEFINE_integer(
            "beam_size",
            None,
            "How many candidates the beam search keeps. Replaces decoding.beam_size.",
            1,
            1024,
            flag_values=flags,
        )


def load_task(flags: absl_flags.FlagValues, config: "Config | None" = None) -> "Task":
    """`config` is the one that the flags name, if it has been read already."""
    from tfseq.training import model_dir

    config = config or model_dir.read_config(flags.model_dir, flags.config, common.overrides(flags))
    _require_known_constants(config, flags)
    given = {key: getattr(flags, key, None) for key in ("beam_size", "bleu_tokenize")}
    decoding = config.decoding.model_copy(update={key: given[key] for key in given if given[key]})
    config = config.model_copy(update={"decoding": decoding})
    return model_dir.load_trained(flags.model_dir, config, average=flags.average, best=flags.best)


def _require_known_constants(config: "Config", flags: absl_flags.FlagValues) -> None:
    """A model makes something up for a tag that it has never seen."""
    from tfseq.config import parse_config
    from tfseq.training import model_dir

    given = [each for own in config.row_settings.constants for each in own.items()]
    if not (flags.set and given):
        return
    known = list(model_dir.saved_config(flags.model_dir).row_settings.constants)
    if flags.config:
        known += parse_config(flags.config).row_settings.constants
    for name, value in given:
        values = sorted({own[name] for own in known if name in own})
        if value not in values:
            raise ConfigError(
                f"--set gives the constant {name} the value {value!r}, with which the model was "
                f"not trained. Choose from {', '.join(map(repr, values))}."
            )


@contextlib.contextmanager
def reading(config: "Config", mode: "Mode", corpus: dict[str, Any] | None) -> Iterator["Config"]:
    """The config or, with its batching and transforms, another corpus, which is left uncached."""
    from tfseq.config import Split
    from tfseq.support.validation import validate

    if corpus is None:
        yield config
        return
    other = config.split_for_other_data(mode)
    kept = {"transforms": other.transforms, "constants": other.constants}
    settings = {**corpus, **kept, "batching": config.batching_for(mode)}
    split = validate(Split, settings, lambda _: "--input")
    with tempfile.TemporaryDirectory() as cache_dir:
        yield config.with_split(mode, split).model_copy(update={"cache_dir": cache_dir})


@contextlib.contextmanager
def writing(path: str | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that is replaced only if all goes well."""
    from tfseq.support.writing import replacing

    is_file = path and path != "-"
    with replacing(str(path)) if is_file else contextlib.nullcontext(sys.stdout.buffer) as output:
        yield output
        output.flush()


def as_line(prediction: Any) -> bytes:
    text = prediction if isinstance(prediction, str) else json.dumps(prediction, ensure_ascii=False)
    return f"{text}\n".encode()
