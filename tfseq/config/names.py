"""Replaces each `names: auto` by the names themselves."""

from collections.abc import Mapping, Sequence

from tfseq.config.root import Config
from tfseq.corpus.labels import identity
from tfseq.corpus.names import in_order, names_in
from tfseq.corpus.values import AUTO
from tfseq.errors import ConfigError, DataError


def unnamed_features(config: Config) -> list[str]:
    return [name for name, feature in config.features.items() if feature.names == AUTO]


def with_names(config: Config, known: Mapping[str, Sequence[str]]) -> Config:
    """Only features that have `auto` take them."""
    named = {
        name: config.features[name].model_copy(update={"names": tuple(known[name])})
        for name in unnamed_features(config)
        if name in known
    }
    return config.model_copy(update={"features": config.features | named}) if named else config


def with_names_from_data(config: Config) -> Config:
    if not (unnamed := unnamed_features(config)):
        return config
    if not config.has_data("train"):
        raise ConfigError(
            f"features.{unnamed[0]}.names is auto, but there is no data.train to find them in. "
            "Add it, or list the names."
        )
    by_corpus = [names_in(source, config.cache_dir) for source in config.sources("train")]
    known = {}
    for name in unnamed:
        found = (each for corpus in by_corpus for each in corpus.get(name, ()))
        known[name] = in_order(found, config.features[name].type == "tags")
        if not known[name]:
            raise DataError(f"data.train has no {name} to take its names from. Check the files.")
        _refuse_other_cases(name, known[name])
    return with_names(config, known)


def _refuse_other_cases(feature: str, names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(identity(name).casefold(), name)) != name:
            raise DataError(
                f"data.train has the {feature} {other!r} and {name!r}, which differ only in case. "
                "Spell them alike or, if they are two classes, list all classes in `names`."
            )
