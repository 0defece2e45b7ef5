"""Builds the vocabularies and models that a config names, from its training data."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from tfseq.config import Config, ConfigLike, parse_config
from tfseq.corpus import read_texts
from tfseq.errors import ConfigError, VocabularyError
from tfseq.support.compression import as_named
from tfseq.support.files import is_missing
from tfseq.support.log import logger
from tfseq.support.writing import write_atomically
from tfseq.tokenizers.building import BuildOptions, Recipe, Users, Workshop

_Files = dict[str, tuple[Recipe, Users]]


def build_vocabularies(config: ConfigLike, *, overwrite: bool = False, **options: Any) -> list[str]:
    """Builds the files that are missing, or with `overwrite` all, and returns their paths.

    Features that share a file share its counts. `options` are the fields of `BuildOptions`.
    """
    parsed = parse_config(config)

    texts, tags = functools.partial(_texts, parsed), functools.partial(_tags, parsed)
    workshop, files = Workshop(texts, BuildOptions(**options), tags), _files(parsed)
    wanted = files if overwrite else {path: files[path] for path in missing_files(parsed)}
    _check_kept(files, wanted)
    for path, (recipe, users) in wanted.items():
        logger.info("Building %s from %s", path, " and ".join(users))
        workshop.built[path] = recipe.build(workshop, users)
    # Nothing is written until all are built, so a failure leaves the old files in agreement.
    for path, content in workshop.built.items():
        write_atomically(path, as_named(path, content))
    return list(wanted)


def _texts(config: Config, features: Sequence[str]) -> Iterator[list[str]]:
    """Chunks of the features' training texts, and of what their templates put around each."""
    columns = [column for name in features for column in config.row_settings.columns_of(name)]
    templates = list(filter(None, (config.features[name].parsed_template for name in features)))
    for source, constants in zip(
        config.sources("train"), config.split("train").all_constants, strict=True
    ):
        own = " ".join(template.own_text(constants) for template in templates)
        for texts in read_texts([source], columns):
            yield [*texts, *[own] * len(texts)] if own.strip() else texts


def _tags(config: Config, features: Sequence[str]) -> list[str]:
    """The constants of all splits that are no plain words, which would be learnt as any other."""
    templates = filter(None, (config.features[name].parsed_template for name in features))
    constants = config.row_settings.constants
    found = (tag for each in templates for given in constants for tag in each.tags(given))
    return [tag for tag in found if not tag.isalnum() and len(tag) > 1]


def missing_files(config: Config) -> list[str]:
    return [path for path in _files(config) if is_missing(path)]


def _files(config: Config) -> _Files:
    """Each file's recipe and users. A file comes before those that are made from it."""
    files: _Files = {}
    for name, settings in config.tokenizers.items():
        for key, recipe in settings.recipes().items():
            path = settings.files()[key]
            known, users = files.setdefault(path, (recipe, {}))
            if recipe.build is not known.build:
                raise ConfigError(
                    f"features.{name} needs {path} in another format than features."
                    f"{next(iter(users))} does. Give each its own file."
                )
            users[name] = settings
    if not files:
        raise ConfigError("No feature has a tokenizer whose files tfseq builds. Check the config.")
    return dict(sorted(files.items(), key=lambda file: file[1][0].needs is not None))


def _check_kept(files: _Files, wanted: _Files) -> None:
    if not wanted:
        raise VocabularyError(
            f"Already there: {', '.join(files)}. Delete those to build anew, or pass "
            "--overwrite to replace them all. A model trained with the old ids will not work."
        )
    for path, (recipe, _) in files.items():
        if path in wanted:
            continue
        if recipe.needs in wanted:
            raise VocabularyError(
                f"{path} exists, but the model that it restricts does not. Pass --overwrite to "
                "build both."
            )
        logger.info("Keeping %s, which exists", path)
