"""One module for each value of the config's `task`."""

from tfseq.config import Config, Mode
from tfseq.errors import ConfigError
from tfseq.training.tasks.base import Task
from tfseq.training.tasks.qa import QuestionAnswering
from tfseq.training.tasks.translation import Translation

_TASKS: dict[str | None, type[Task]] = {"translation": Translation, "qa": QuestionAnswering}


def make_task(config: Config, mode: Mode = "infer", precision: str = "float32") -> Task:
    """The config's task, with an untrained model."""
    if config.task not in _TASKS:
        choices = " or ".join(f"`task: {name}`" for name in _TASKS)
        raise ConfigError(f"The config has no task, so it names no model. Add {choices}.")
    return _TASKS[config.task](config, config.encoders(mode), precision)
