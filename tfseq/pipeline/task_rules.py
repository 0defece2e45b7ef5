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
    if config.task == "translation" and (template := config.features["target"].parsed_template):
        columns, pattern = (
            [*config.row_settings.columns_of("target")],
            template.patterns.get("", ()),
        )
        is_last = [getattr(each, "name", None) for each in pattern[-1:]] == columns
        if not (is_last and [*config.features["target"].train_on] == columns):
            raise ConfigError(
                "The model writes only the last field of features.target's template, and is given "
                "the text before it. End the template with its only column, as in `<2{language}> "
                "{target}`, and name that column as its `train_on`."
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
        if name not in input_fn.split.stages.features:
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
