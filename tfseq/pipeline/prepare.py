"""`prepare`: reads and tokenizes each split once, a shard at a time, on this host or a cluster."""

import functools
import itertools
import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.config import MODES, Config, ConfigLike, Mode, parse_config
from tfseq.config.names import with_names_from_data
from tfseq.config.training import Model
from tfseq.corpus import Store, cache_folders, open_stores
from tfseq.corpus.building import MOST_SHARDS, Build, whole_manifest
from tfseq.corpus.cache import Entry
from tfseq.corpus.pages import Batch, Flat
from tfseq.corpus.records import Column
from tfseq.corpus.sample import spread
from tfseq.corpus.shard_reader import reading_now
from tfseq.corpus.shards import Shard, write_shard
from tfseq.corpus.store import AHEAD
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline.beam import OnBeam
from tfseq.pipeline.cached_ids import CachedIds, is_one_text
from tfseq.pipeline.phases import OpenPhase, open_phases
from tfseq.support import graphs, tasks
from tfseq.support.log import logger
from tfseq.support.ragged import Examples
from tfseq.support.tasks import Advance, OnThisHost, Runner
from tfseq.tokenizers.huggingface import library

_CHECKED_BYTES = 2**21


def prepare(
    config: ConfigLike,
    modes: Sequence[Mode] | None = None,
    *,
    part: int = 1,
    parts: int = 1,
    beam: Sequence[str] | None = None,
) -> dict[str, dict[str, Any]]:
    """Reads and tokenizes the corpus once, and keeps the ids in the config's `cache_dir`.

    Any later `make_input_fn` that finds them is faster, and gives the same batches and positions.
    Work that is done already is not repeated, so call it again after an interruption.

    Args:
      config: The result of `load_config`, or what it takes.
      modes: The splits to prepare, such as `["train"]`. By default, all that the config has.
      part: Which share of the work this call does, counted from 1.
      parts: Among how many calls the work is divided. They must use the same cache folder.
      beam: The options of an Apache Beam pipeline to do the work, such as
        `["--runner=DataflowRunner", ...]`. By default this host's cores do it.

    Returns:
      A dict for each split. Its "features" lists the text features whose ids are kept, "left_out"
      gives the reason for each of the others, and "complete" says whether all parts are done.

    Raises:
      tfseq.Error: For any fault in the config or the files, and if the disk is full.
    """
    if not (isinstance(part, int) and isinstance(parts, int) and 1 <= part <= parts):
        raise ConfigError(f"part is {part!r} and parts is {parts!r}. Give a part from 1 to parts.")
    if beam is not None and parts > 1:
        raise ConfigError("Beam shares out the work itself. Give either `beam` or parts.")
    config = parse_config(config)
    runner: Runner = OnThisHost(config.input_memory_mb, part, parts)
    if beam is not None:
        # Workers are sent the tokenizers' files, and so need no hub.
        local = {name: each.with_local_files() for name, each in config.tokenizers.items()}
        runner = OnBeam(beam, config := config.with_tokenizers(local))
    chosen: Sequence[Any] = [modes] if isinstance(modes, str) else modes or ()
    # A config with no data at all gets the error for its missing `train`.
    chosen = chosen or [mode for mode in MODES if config.has_data(mode)] or ["train"]
    config = with_names_from_data(config)
    own_modes: set[Mode] = {"train" if config.split(mode).holdout else mode for mode in chosen}
    sources = [source for mode in sorted(own_modes) for source in config.sources(mode)]
    open_stores(sources, config.cache_dir, runner, thorough=True)
    with tf.init_scope(), tf.device("CPU"):
        jobs = {mode: _jobs(config, mode) for mode in chosen}
        builds: dict[str, Build] = {}
        for job in itertools.chain(*jobs.values()):
            builds |= job.builds(builds)
        own = [task for each in builds.values() for task in each.tasks][part - 1 :: parts]
        total = sum(x.examples for each in jobs.values() for x in each) if parts == 1 else None
        tasks.finish(own, runner, "Tokenizing", total)
    for build in builds.values():
        (build.publish if parts > 1 else build.publish_all)()
    return {mode: _report(mode, own) for mode, own in jobs.items()}


def _jobs(config: Config, mode: Mode) -> list["_Tokenizing"]:
    phases = open_phases(config, mode, None)
    return [_Tokenizing(config, mode, phase.number, phase) for phase in phases]


def _report(mode: Mode, jobs: Sequence["_Tokenizing"]) -> dict[str, Any]:
    entries = {entry.folder: entry for job in jobs for entry in job.entries.values()}
    stores = [Store(x, manifest) for x in entries.values() if (manifest := x.load())]
    features = list(dict.fromkeys(x for job in jobs if job.entries for x in job.ids.features))
    left_out = {name: cause for job in jobs for name, cause in job.ids.left_out.items()}
    for name, cause in left_out.items():
        logger.warning(f"data.{mode}: {name} is tokenized anew in each epoch, because {cause}.")
    if not entries:
        logger.info(f"data.{mode}: there is nothing to prepare.")
    elif len(stores) < len(entries):
        logger.info(f"data.{mode}: this share is done, and others are not.")
    else:
        examples = sum(store.examples for store in stores)
        size = sum(shard.size for store in stores for shard in store.shards)
        logger.info(
            f"data.{mode}: the ids of {', '.join(features)} are ready for {examples:,} examples, "
            f"{size / 1e6:,.1f} MB in {stores[0].entry.cache}"
        )
    return {"features": features, "left_out": left_out, "complete": len(stores) == len(entries)}


class _Tokenizing:
    """The work on one phase of a split. In another process it opens that again, once."""

    def __init__(
        self, config: Config, mode: Mode, number: int, phase: OpenPhase | None = None
    ) -> None:
        self._config, self._mode, self._number, self._phase = config, mode, number, phase
        self.examples = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # A user's model has no part in it, and need not be installed there.
        config = self._config.model_copy(update={"model": Model()})
        return type(self), (config, self._mode, self._number)

    @functools.cached_property
    def ids(self) -> CachedIds:
        with tf.init_scope(), tf.device("CPU"):
            phase = self._phase or open_phases(self._config, self._mode, None)[self._number]
        return CachedIds(phase.split, phase.pools.shelf)

    @functools.cached_property
    def entries(self) -> dict[int, Entry]:
        """By its number on the shelf, the place for the ids of each store that is drawn."""
        ids = self.ids
        found = enumerate(ids.entries() if ids.features and ids.shelf.examples else ())
        return {number: entry for number, entry in found if ids.is_drawn(number)}

    @functools.cached_property
    def _traced(self) -> tuple[Any, list[Column]]:
        """The function from the numbers of examples to their ids, and the columns of those."""
        with graphs.switched_on(graphs.may_call_python):
            function = self._trace()
        calls_library = any(library.OP_NAME in x.name for x in function.graph.get_operations())
        if calls_library and not self._agree(function, in_graph := self._trace()):
            logger.warning("`tokenizers` gives other ids than the graph does, and is not used.")
            function = in_graph
        return function, self.ids.columns(function.structured_outputs)

    def _trace(self) -> Any:
        tokenize = tf.function(functools.partial(self.ids.tokenize, ahead=AHEAD), autograph=False)
        with tf.device("CPU"):
            return tokenize.get_concrete_function(tf.TensorSpec([None], tf.int64))

    def _agree(self, *functions: Any) -> bool:
        """Whether they give the same on a sample of each corpus."""
        shelf, places = self.ids.shelf, []
        for number in self.entries:
            store = shelf.stores[number]
            wanted = _CHECKED_BYTES // len(self.entries) * store.examples // (store.text_bytes + 1)
            places.append(shelf.starts[number] + spread(store, max(wanted, 1)))
        results = (self._run(each, np.concatenate(places)) for each in functions)
        return all(map(np.array_equal, *(tf.nest.flatten(x, True) for x in results)))

    def _run(self, function: Any, numbers: np.ndarray) -> Examples:
        try:
            with reading_now():
                return function(tf.constant(numbers, tf.int64))
        except tf.errors.OpError as error:
            raise DataError(f"Cannot prepare data.{self._mode}: {error.message}") from None

    def builds(self, begun: Collection[str]) -> dict[str, Build]:
        """By folder, one for each corpus whose ids are neither complete nor `begun`."""
        shelf, builds = self.ids.shelf, {}
        cache_folders.sweep([each.folder for each in self.entries.values()], thorough=False)
        for number, entry in self.entries.items():
            if entry.folder in begun or whole_manifest(entry, thorough=True):
                continue
            store, first = shelf.stores[number], shelf.starts[number]
            entry.begin()
            edges = [int(first) + each for each in store.run_edges()]
            step = -(-len(edges) // MOST_SHARDS)
            shards = (edges[at : at + step + 1] for at in range(0, len(edges) - 1, step))
            works = [(functools.partial(self._write, each), 0) for each in shards]
            self.examples += store.examples
            builds[entry.folder] = Build(entry, self._traced[1], self.ids.features, works)
        return builds

    def _write(self, edges: Sequence[int], path: str, advance: Advance) -> Shard:
        if os.path.dirname(path) not in {each.folder for each in self.entries.values()}:
            raise ConfigError(
                f"A worker would tokenize data.{self._mode} otherwise than this host. Give it the "
                "same files, and the same versions of tfseq, TensorFlow and your plug-ins."
            )
        batches = itertools.starmap(self._batch, itertools.pairwise(edges))
        return write_shard(path, batches, None, advance, is_one_text(self._traced[1]))

    def _batch(self, start: int, stop: int) -> Batch:
        function, columns = self._traced
        found = self._run(function, np.arange(start, stop))
        return {each.name: Flat.of_tensor(each, found[each.name]) for each in columns}
