"""What training and scoring a task ask beyond the pipeline. None of it needs a model."""

import collections

from tfseq.config import Config
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline.input_fn import InputFn


def check_trainable(config: Config) -> None:
    if config.task == "translation" and not config.features["target"].eos:
        raise ConfigError(
            "features.target has no EOS, so the model could not learn where a translation "
            "ends. Add `eos: true` to it."
        )
    if config.task == "translation" and config.features["target"].template:
        raise ConfigError(
            "features.target has a template, whose text the model would have to write and BLEU "
            "would score. Put tags and prefixes into the template of source."
        )


def check_scorable(input_fn: InputFn) -> None:
    if input_fn.config.task == "translation":
        require_features(input_fn, "source", "target")
        if not any(input_fn.split.sizes):
            raise DataError("The evaluation data holds no examples. Check its files.")
    elif input_fn.config.task == "qa":
        if not question_ids(input_fn):
            raise DataError("The evaluation data holds no questions. Check its path.")
        for index, labelled in enumerate(input_fn.values("labelled")):
            if not labelled:
                raise DataError(
                    f'{input_fn.locate(index).place}: it has no "answers", so it cannot be scored. '
                    "Add them, or use `tfseq predict`."
                )


def require_features(input_fn: InputFn, *names: str) -> None:
    for name in names:
        if name not in input_fn.split.stages.maker.features:
            raise ConfigError(f"data.{input_fn.mode} has no {name}. Give it a file or a column.")


def question_ids(input_fn: InputFn) -> list[str]:
    ids = list(input_fn.values("id"))
    counts = collections.Counter(ids)
    for index in (index for index, id_ in enumerate(ids) if counts[id_] > 1):
        raise DataError(
            f"{input_fn.locate(index).place}: {counts[ids[index]]} questions have this id, "
            "but answers are written by id. Give each question its own."
        )
    return ids
