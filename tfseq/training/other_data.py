"""How a command reads the file that --input names."""

from typing import Any

import pydantic

from tfseq.config import Config, Corpus, Mode
from tfseq.corpus.settings import suffix_of
from tfseq.errors import ConfigError


def corpus_at(
    config: Config, inputs: list[str], path: str, mode: Mode, reference: str | None
) -> dict[str, Any]:
    """A table is read as the config's own are. Any other file has an input on each line."""
    if config.task == "qa":
        if reference:
            raise ConfigError("With `task: qa`, --input holds the answers. Remove --reference.")
        return {"path": path, "format": "squad"}
    if reference:
        answers = [name for name in config.row_settings.columns if name not in (*inputs, "weight")]
        if (len(inputs), len(answers)) != (1, 1):
            raise ConfigError(
                "--reference needs one input feature and one other, but the config has "
                f"{', '.join(config.features)}. Give --input a table that holds them all."
            )
        return {"files": {inputs[0]: path, answers[0]: reference}}

    modes: tuple[Mode, ...] = (mode, "eval", "train")
    corpora = [config.split(each).corpora[0] for each in modes if config.has_data(each)]
    model = next((each for each in corpora if each.path), None)
    is_alike = model and model.path and suffix_of(path) == suffix_of(model.path[0])
    if len(inputs) == 1 and not (is_alike or _is_table(path)):
        return {"files": {inputs[0]: path}}
    if not model:
        return {"path": path}
    own = set(Corpus.model_fields) - {"on_error", "side_file"}
    if not is_alike and _is_table(path):
        own = {"columns"} if model.names_columns else set()
    settings = model.model_dump(include=own, exclude_defaults=True) | {"path": path}
    if mode == "infer" and (columns := settings.pop("columns", None)):
        # The file need not hold the answers.
        settings["columns"] = {key: columns[key] for key in columns if key in inputs}
    return settings


def _is_table(path: str) -> bool:
    """Whether its suffix names a format."""
    try:
        Corpus.model_validate({"path": path})
    except pydantic.ValidationError:
        return False
    return True
