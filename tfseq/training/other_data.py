"""How a command reads the file that --input names."""

from typing import Any

from tfseq.config import Config, Corpus, Mode
from tfseq.corpus.formats import FORMATS
from tfseq.corpus.settings import format_of_suffix, suffix_of
from tfseq.errors import ConfigError


def corpus_at(
    config: Config, inputs: list[str], path: str, mode: Mode, reference: str | None
) -> dict[str, Any]:
    """A table is read as the config's own are. Any other file has an input on each line."""
    if config.task == "qa":
        if reference:
            raise ConfigError("With `task: qa`, --input holds the answers. Remove --reference.")
        found = format_of_suffix(path)
        return {"path": path, "format": found if found and FORMATS[found].is_binary else "squad"}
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
    model = next((each for each in corpora if not each.files), None)
    is_alike = model and model.path and suffix_of(path) == suffix_of(model.path[0])
    if len(inputs) == 1 and not (is_alike or format_of_suffix(path)):
        return {"files": {inputs[0]: path}}
    if not model:
        return {"path": path}
    own = set(Corpus.model_fields) - {"on_error", "side_file", "records", "limit"}
    if not is_alike and format_of_suffix(path):
        own = {"columns"} if model.names_columns else set()
    settings = model.model_dump(include=own, exclude_defaults=True) | {"path": path}
    if mode == "infer" and (columns := settings.pop("columns", None)):
        # The file need not hold the answers.
        settings["columns"] = {key: columns[key] for key in columns if key in inputs}
    return settings
