"""Turns a YAML file or a dict into a checked config."""

import contextlib
import os
import reprlib
from collections.abc import Mapping
from typing import Any

from tfseq.config.names import with_names_from_data
from tfseq.config.overrides import Overrides, blame, marked, overridden
from tfseq.config.root import Config
from tfseq.errors import ConfigError
from tfseq.rows.encoders import check_tokenizer
from tfseq.support import storage
from tfseq.support.files import is_there
from tfseq.support.limits import check_limits
from tfseq.support.settings import checked_storage_options
from tfseq.support.validation import Keys, validate
from tfseq.support.yaml_file import line_of, read_yaml

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]


def load_config(source: ConfigLike, overrides: Overrides | None = None) -> Config:
    """Reads and checks a config, given as a YAML file's path or as a dict.

    The vocabularies need not exist yet. One that does must fit its feature's `embedding_rows`.
    Each `names: auto` is replaced by the names that the training data has.

    Args:
      source: The path, the dict, or a config that was loaded before.
      overrides: Values by dotted key, such as `{"batching.max_tokens": 8192}`, which replace the
        source's. A path among them starts from the current folder.
    """
    config = parse_config(source, overrides)
    for name, settings in config.tokenizers.items():
        feature = config.features[name]
        settings.check()
        if feature.embedding_rows and all(map(is_there, settings.files().values())):
            check_tokenizer(name, feature, settings.load())
    return with_names_from_data(config)


def parse_config(
    source: ConfigLike, overrides: Overrides | None = None, model_dir: str | None = None
) -> Config:
    """Checks the settings alone. `model_dir` is the model's folder that they come from, if any."""
    overrides, name, folder, tree = overrides or {}, "config", "", None
    if not isinstance(overrides, Mapping):
        raise ConfigError(f"overrides is {reprlib.repr(overrides)}. Pass a dict.")
    if isinstance(source, Config):
        if not overrides:
            return _in_use(source)
        settings: Mapping[str, Any] = source.as_written(as_json=False)
    elif isinstance(source, Mapping):
        settings = source
    elif isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        reach_storage(overrides)
        folder, (settings, tree) = os.path.dirname(name), read_yaml(name)
    else:
        raise ConfigError(
            f"The config is {reprlib.repr(source)}. Pass a YAML file's path, or a dict."
        )

    def place_of(keys: Keys) -> str:
        return blame(overrides, keys, f"{name}:{line_of(tree, keys)}" if tree and keys else name)

    check_limits(settings, name)
    check_limits(overrides, "overrides")
    settings = overridden(settings, marked(overrides))
    # A plug-in's remote files are fetched while it is checked.
    with contextlib.suppress(ValueError):
        options: dict[str, Any] = checked_storage_options(settings.get("storage_options", {}))
        if model_dir:
            # The options that reached the model's folder are newer than those it holds.
            settings["storage_options"] = options = options | {**storage.settings_in_use().options}
        storage.use_settings(storage.StorageSettings(options))
    return _in_use(validate(Config, settings, place_of, folder=folder, model_dir=model_dir))


def reach_storage(overrides: Overrides) -> None:
    """Applies the overrides of `storage_options`, which the config's own file may need."""
    own = {key: x for key, x in overrides.items() if str(key).startswith("storage_options")}
    with contextlib.suppress(ValueError, KeyError):
        options = checked_storage_options(overridden({}, own)["storage_options"])
        storage.use_settings(storage.StorageSettings(options))


def _in_use(config: Config) -> Config:
    storage.use_settings(
        storage.StorageSettings(config.storage_options, config.input_disk_mb * 10**6)
    )
    return config
