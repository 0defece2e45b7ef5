"""Reads each split as training will, going on past its faults, and gathers one report."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import IO, Any

from tfseq.batching.settings import DEVICE_CAPS
from tfseq.config import MODES, Config, Mode
from tfseq.errors import ConfigError, Error, suggest
from tfseq.pipeline import task_rules
from tfseq.pipeline.input_fn import InputFn
from tfseq.report import findings
from tfseq.report.batches import batch_figures
from tfseq.report.dropped import write_dropped
from tfseq.report.figures import Figures, split_figures
from tfseq.report.findings import Finding
from tfseq.report.finished_rows import shown_rows
from tfseq.report.phases import phase_figures
from tfseq.report.pretokenized import differences
from tfseq.report.survey import Survey, survey, survey_sample
from tfseq.support.log import logger

FORMAT_VERSION = 1
_LEVELS = ("error", "warning", "note")


def check(
    config: Config,
    replicas: int = 1,
    tokenized: Mapping[str, str] | None = None,
    dropped: IO[bytes] | None = None,
) -> Figures:
    """The report, as plain values.

    `tokenized` has the paths of tokenized copies, by "split.feature" or a training "feature".
    `dropped` gets a line for each example that training drops.
    """
    modes = [mode for mode in MODES if config.has_data(mode)]
    if not modes:
        raise ConfigError("The config has no data to check. Add data.train.")
    copies = _copies(config, modes, tokenized or {})
    splits, training, listed = {}, None, list[Figures]()
    for mode in modes:
        input_fn, found = _open(_all_joined(config), mode)
        if input_fn:
            surveyed = survey(input_fn, replicas if mode == "train" else None)
            splits[mode] = figures = split_figures(surveyed)
            figures["rows"] = shown_rows(input_fn)
            found += findings.of_readers(input_fn.split.stores)
            found += findings.judge(surveyed, figures)
            found += _embeddings(config, surveyed, figures)
            found += _task_rules(input_fn)
            if surveyed.batches:
                training = surveyed
                found += [*findings.repetitions(training), *findings.filtered(training)]
                if dropped:
                    write_dropped(training, dropped)
                figures["batches"] = batch_figures(input_fn, surveyed.batches, replicas)
                if config.split(mode).phases:
                    phased, faults = _open(config, mode)
                    figures["phases"] = phase_figures(phased) if phased else []
                    found += faults
            elif training:
                found += findings.overlap(surveyed, training)
            for feature, path in copies[mode].items():
                found += _compare(surveyed, feature, path)
        # A fault of the config shows in every split.
        known = {each["message"] for each in listed if each["kind"] == "refused"}
        listed += [
            {"split": mode, **dataclasses.asdict(f)} for f in found if f.message not in known
        ]
    return {
        "format_version": FORMAT_VERSION,
        "errors": sum(each["level"] == "error" for each in listed),
        "warnings": sum(each["level"] == "warning" for each in listed),
        "findings": sorted(listed, key=lambda each: _LEVELS.index(each["level"])),
        "splits": splits,
    }


def log_short_form(input_fn: InputFn) -> None:
    """The main figures and the warnings, from a sample whose size is bounded."""
    surveyed = survey_sample(input_fn)
    figures = split_figures(surveyed)
    logger.info(
        f"In a sample of {figures['examples']:,} examples, {figures['kept']:,} are kept. "
        "`tfseq check` reads them all."
    )
    for name, feature in figures["features"].items():
        line = "  {}: median length {median:,}, longest {longest:,}".format(
            name, **feature["lengths"]
        )
        if "vocab_size" in feature:
            line += ", {pieces_per_word:.2f} pieces a word, {unknown_rate:.2%} unknown".format(
                **feature
            )
        logger.info(line)
    for finding in findings.judge(surveyed, figures):
        # The pipeline itself logs what it drops and cuts.
        if finding.kind not in (*figures["dropped"], *figures["noted"]):
            where = "".join(" See {file}:{line}.".format(**place) for place in finding.places[:1])
            logger.warning(finding.message + where)


def _copies(
    config: Config, modes: list[Mode], tokenized: Mapping[str, str]
) -> dict[Mode, dict[str, str]]:
    texts = list(filter(config.row_settings.is_plain, config.tokenizers))
    known = {f"{mode}.{name}": (mode, name) for mode in modes for name in texts}
    known |= {name: (modes[0], name) for name in texts}
    copies: dict[Mode, dict[str, str]] = {mode: {} for mode in modes}
    for key, path in tokenized.items():
        if key not in known:
            raise ConfigError(
                f"--tokenized names {key!r}, which is no plain text. {suggest(key, known)}"
            )
        mode, name = known[key]
        copies[mode][name] = path
    return copies


def _open(config: Config, mode: Mode) -> tuple[InputFn | None, list[Finding]]:
    """The split, with as little leniency as it takes, and the errors that training would meet."""
    messages = []
    for attempt in _ever_more_lenient(config, mode):
        try:
            input_fn = InputFn(attempt, mode, epochs=1, start=None)
            break
        except Error as error:
            input_fn = None
            messages.append(str(error))
    return input_fn, [Finding("error", "refused", message) for message in dict.fromkeys(messages)]


def _all_joined(config: Config) -> Config:
    """With phases, the examples are looked at as one epoch of all corpora."""
    if not (config.has_data("train") and (split := config.split("train")).phases):
        return config
    corpora = tuple(each.model_copy(update={"weight": None}) for each in split.corpora)
    changes = {"phases": (), "corpora": corpora, "temperature": None}
    return config.with_split("train", split.model_copy(update=changes))


def _ever_more_lenient(config: Config, mode: Mode) -> Iterator[Config]:
    def changed(section: Any, **changes: Any) -> Any:
        return section.model_copy(update=changes)

    # `_embeddings` reports a small one, with the examples that overrun it.
    features = {
        name: changed(feature, embedding_rows=None) if feature.tokenizer else feature
        for name, feature in config.features.items()
    }
    split = config.split(mode)
    skipping = changed(split, corpora=tuple(changed(c, on_error="skip") for c in split.corpora))
    batching = changed(config.batching_for(mode), **dict.fromkeys(DEVICE_CAPS))
    for attempt in (split, skipping, changed(skipping, batching=batching)):
        yield changed(config, features=features).with_split(mode, attempt)


def _task_rules(input_fn: InputFn) -> list[Finding]:
    """What `tfseq train` asks beyond the pipeline."""
    if input_fn.mode == "infer":
        return []
    try:
        task_rules.check_trainable(input_fn.config)
        if input_fn.mode == "eval":
            task_rules.check_scorable(input_fn)
    except Error as error:
        return [Finding("error", "refused", str(error))]
    return []


def _embeddings(config: Config, surveyed: Survey, figures: Figures) -> Iterator[Finding]:
    for name, feature in figures["features"].items():
        feature["embedding_rows"] = rows = config.features[name].embedding_rows
        if rows:
            yield from findings.small_embedding(surveyed, name, rows)


def _compare(surveyed: Survey, feature: str, path: str) -> list[Finding]:
    if feature not in surveyed.columns:
        return [Finding("error", "refused", f"It has no {feature} to compare with {path}.")]
    try:
        return list(differences(surveyed.input_fn, feature, path, len(surveyed.index)))
    except Error as error:
        return [Finding("error", "refused", str(error))]
