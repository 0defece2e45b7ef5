"""What the commands that use a trained model share."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from absl import flags as absl_flags

from tfseq.cli import common

if TYPE_CHECKING:
    from tfseq.config import Config, Mode
    from tfseq.pipeline.input_fn import InputFn
    from tfseq.training.tasks import Task


def define_flags(flags: absl_flags.FlagValues, model_dir_required: bool = True) -> None:
    absl_flags.DEFINE_string(
        "model_dir", None, "The trained model.", flag_values=flags, required=model_dir_required
    )
    absl_flags.DEFINE_string(
        "config", None, "Replaces the config that the model was trained with.", flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "average", 1, "Use the mean of this many last checkpoints.", 1, flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "beam_size", None, "Replaces decoding.beam_size.", 1, 1024, flag_values=flags
    )


def load_task(flags: absl_flags.FlagValues) -> "Task":
    from tfseq.training import model_dir

    config = model_dir.read_config(flags.model_dir, flags.config, common.overrides(flags))
    given = {key: getattr(flags, key, None) for key in ("beam_size", "bleu_tokenize")}
    decoding = config.decoding.model_copy(update={key: given[key] for key in given if given[key]})
    config = config.model_copy(update={"decoding": decoding})
    return model_dir.load_trained(flags.model_dir, config, flags.average)


@contextlib.contextmanager
def reading(config: "Config", mode: "Mode", corpus: dict[str, Any] | None) -> Iterator["InputFn"]:
    """The config's split, or with its batching and transforms another corpus, left uncached."""
    from tfseq.config import Split
    from tfseq.pipeline.input_fn import make_input_fn

    if corpus is None:
        yield make_input_fn(config.unpacked(mode), mode)
        return
    transforms = config.split_for_other_data(mode).transforms
    split = Split.model_validate(
        {**corpus, "batching": config.batching_for(mode), "transforms": transforms}
    )
    with tempfile.TemporaryDirectory() as cache_dir:
        config = config.with_split(mode, split).model_copy(update={"cache_dir": cache_dir})
        yield make_input_fn(config.unpacked(mode), mode)
