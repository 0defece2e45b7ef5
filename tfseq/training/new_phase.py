"""Finds the phases with which a run can go on from its checkpoint with a changed config."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from tfseq.batching.settings import DEVICE_CAPS, Batching
from tfseq.config import Config, Corpus, Split, parse_config
from tfseq.config.phases import TrainingPhase, Until

# The keys of `data.train` that differ from the given config's, as checked settings.
Changes = dict[str, Any]


def kept_phases(given: Config, saved: Config) -> Iterator[Changes]:
    """Ways to keep the phases that were added earlier, with the given mix as the last of them."""
    phases = saved.split("train").phases
    if not given.split("train").phases and len(phases) > 1:
        yield from _changes(given, saved, list(phases[:-1]), [TrainingPhase()])


def added_phase(
    given: Config, saved: Config, position: list[int], current: int
) -> Iterator[Changes]:
    """Ways to end the `current` phase at a position, and to go on with the given mix."""
    *earlier, last = (saved.split("train").phases or [TrainingPhase()])[: current + 1]
    ended = last.model_copy(update={"until": Until(position=tuple(position))})
    later = given.split("train").phases
    yield from _changes(
        given, saved, [*earlier, ended], list(later[current:] or later[-1:] or [TrainingPhase()])
    )


def applied(config: Config, changes: Changes) -> Config:
    """The config with these changes, checked anew."""
    changed = config.with_split("train", config.split("train").model_copy(update=changes))
    return parse_config(changed.as_written(as_json=False))


def as_lines(config: Config, changes: Changes) -> str:
    """What to write under `data.train`."""
    written = applied(config, changes).split("train").model_dump(mode="json", exclude_defaults=True)
    lines = []
    for key in changes:
        lines.append(f"{key}:{'' if changes[key] else ' []'}")
        for each in written.get(key, ()):
            text = yaml.safe_dump(each, default_flow_style=True, sort_keys=False, width=2**30)
            lines.append(f"  - {text.strip()}")
    return os.linesep.join(lines)


def _changes(
    given: Config, saved: Config, earlier: list[TrainingPhase], later: list[TrainingPhase]
) -> Iterator[Changes]:
    new, old = given.split("train"), saved.split("train")
    # A transform that only one of the two has moves from the split into its phases.
    pairs = zip(new.transforms, old.transforms, strict=False)
    shared = next((at for at, (a, b) in enumerate(pairs) if a.fingerprint != b.fingerprint), None)
    shared = min(len(new.transforms), len(old.transforms)) if shared is None else shared
    for corpora in _arrangements(new, old):
        whole = new.model_copy(update={"corpora": corpora})
        names = dict(zip(old.corpus_names, whole.corpus_names, strict=False))
        phases = [_restated(x, saved, given, names, shared) for x in earlier]
        is_rearranged = corpora != new.corpora
        own = [whole.corpus_names[corpora.index(each)] for each in new.corpora]
        names = dict(zip(new.corpus_names, own, strict=True))
        for phase in later:
            restated = _restated(phase, given, given, names, shared)
            transforms = {"transforms": restated.transforms}
            phases.append(restated if is_rearranged else phase.model_copy(update=transforms))
        changes: Changes = {"corpora": corpora} if is_rearranged else {}
        changes |= {"transforms": new.transforms[:shared]} if shared < len(new.transforms) else {}
        yield changes | {"phases": tuple(phases)}


def _arrangements(new: Split, old: Split) -> Iterator[tuple[Any, ...]]:
    """Lists of corpora that may begin with the old ones: the given one, and one made so."""

    def files_of(corpus: Corpus) -> Any:
        return corpus.model_dump(mode="json", include={*Corpus.model_fields, "constants"})

    if len(new.corpora) >= len(old.corpora):
        yield new.corpora
    known, earlier = list(map(files_of, new.corpora)), list(map(files_of, old.corpora))
    gone = (x for x, own in zip(old.corpora, earlier, strict=True) if own not in known)
    added = (x for x, own in zip(new.corpora, known, strict=True) if own not in earlier)
    # A corpus that has grown would come in as a new one, and begin again.
    if _paths_in(gone) & _paths_in(added):
        return
    weight = {"weight": new.corpora[0].weight}
    first = [
        new.corpora[known.index(own)] if own in known else each.model_copy(update=weight)
        for each, own in zip(old.corpora, earlier, strict=True)
    ]
    if (corpora := (*first, *(each for each in new.corpora if each not in first))) != new.corpora:
        yield corpora


def _paths_in(corpora: Iterable[Corpus]) -> set[tuple[str, str]]:
    """Each with the feature that it is read for, or with "" if it has them all."""
    named = (each for x in corpora for each in (x.files or {"": x.path or ()}).items())
    return {(name, path) for name, paths in named for path in paths}


def _restated(
    phase: TrainingPhase, source: Config, given: Config, names: dict[str, str], shared: int
) -> TrainingPhase:
    """A phase of the `source` config, so that it means the same in the given one."""
    split = source.split("train")
    weights, corpora, temperature = phase.weights, phase.corpora, phase.temperature
    if not phase.has_own_mix:
        listed = zip(split.corpus_names, split.corpora, strict=True)
        weights, temperature = {k: x.weight for k, x in listed if x.weight}, split.temperature
    own, usual = source.batching_for("train").changed(phase.batching), given.batching_for("train")
    keys = (key for key in Batching.model_fields if key not in DEVICE_CAPS or key in phase.batching)
    weight_by, until = phase.weight_by or split.weight_by, phase.until
    if until and until.passes:
        until = Until(passes={names[name]: count for name, count in until.passes.items()})
    return TrainingPhase(
        weights={names[name]: weight for name, weight in weights.items()} if weights else None,
        corpora=None if weights else tuple(names[name] for name in corpora or split.corpus_names),
        temperature=temperature,
        weight_by=weight_by if weight_by != given.split("train").weight_by else None,
        batching={
            key: getattr(own, key) for key in keys if getattr(own, key) != getattr(usual, key)
        },
        transforms=(*split.transforms[shared:], *phase.transforms),
        until=until,
    )
