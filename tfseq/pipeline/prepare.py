"""`prepare`: reads and tokenizes each split once, a shard at a time, on this host or a cluster."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfseq.config import MODES, Config, ConfigLike, Mode, parse_config
from tfseq.config.names import with_names_from_data
from tfseq.config.training import Model
from tfseq.corpus import Store, cache_folders, open_stores
from tfseq.corpus.building import MOST_SHARDS, Build, whole_manifest
from tfseq.corpus.pages import Batch, Flat
from tfseq.corpus.records import Column
from tfseq.corpus.shard_reader import reading_now
from tfseq.corpus.shards import Shard, write_shard
from tfseq.corpus.store import AHEAD
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline.beam import OnBeam
from tfseq.pipeline.cached_ids import CachedIds
from tfseq.pipeline.input_fn import InputFn
from tfseq.support import tasks
from tfseq.support.log import logger
from tfseq.support.tasks import Advance, OnThisHost, Runner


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
    sources = [source for mode in chosen for source in config.sources(mode)]
    open_stores(sources, config.cache_dir, runner, thorough=True)
    with tf.init_scope(), tf.device("CPU"):
        jobs = {mode: _Tokenizing(config, mode) for mode in chosen}
        builds = {x.entry.folder: x for job in jobs.values() for x in job.builds()}
        own = [task for each in builds.values() for task in each.tasks][part - 1 :: parts]
        total = sum(job.examples for job in jobs.values()) if parts == 1 else None
        tasks.finish(own, runner, "Tokenizing", total)
    for build in builds.values():
        (build.publish if parts > 1 else build.publish_all)()
    return {mode: job.report() for mode, job in jobs.items()}


class _Tokenizing:
    """The work on one split. In another process it opens the split again, once."""

    def __init__(self, config: Config, mode: Mode) -> None:
        self._config, self._mode = config, mode
        self.examples = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # A user's model has no part in it, and need not be installed there.
        return type(self), (self._config.model_copy(update={"model": Model()}), self._mode)

    @functools.cached_property
    def _ids(self) -> CachedIds:
        input_fn = InputFn(self._config, self._mode, None, None)
        return CachedIds(input_fn.split, input_fn.pools.shelf)

    @functools.cached_property
    def _entries(self) -> list[Any]:
        return self._ids.entries() if self._ids.features and self._ids.shelf.examples else []

    @functools.cached_property
    def _traced(self) -> tuple[Any, list[Column]]:
        """The function from the bounds of a run to its ids, and the columns of those."""

        def tokenize(start: tf.Tensor, stop: tf.Tensor) -> Any:
            return ids.tokenize(tf.range(start, stop), AHEAD)

        ids, bound = self._ids, tf.TensorSpec([], tf.int64)
        with tf.device("CPU"):
            function = tf.function(tokenize, autograph=False).get_concrete_function(bound, bound)
        return function, ids.columns(function.structured_outputs)

    def builds(self) -> Iterator[Build]:
        """One for each corpus whose ids are not complete."""
        shelf = self._ids.shelf
        for name, cause in self._ids.left_out.items():
            logger.warning(
                f"data.{self._mode}: {name} is tokenized anew in each epoch, because {cause}."
            )
        cache_folders.sweep([each.folder for each in self._entries], thorough=False)
        for entry, store, first in zip(self._entries, shelf.stores, shelf.starts, strict=False):
            if whole_manifest(entry, thorough=True):
                continue
            entry.begin()
            edges = [int(first) + each for each in store.run_edges()]
            step = -(-len(edges) // MOST_SHARDS)
            shards = (edges[at : at + step + 1] for at in range(0, len(edges) - 1, step))
            works = [(functools.partial(self._write, each), 0) for each in shards]
            self.examples += store.examples
            yield Build(entry, self._traced[1], self._ids.features, works)

    def _write(self, edges: Sequence[int], path: str, advance: Advance) -> Shard:
        if os.path.dirname(path) not in {each.folder for each in self._entries}:
            raise ConfigError(
                f"A worker would tokenize data.{self._mode} otherwise than this host. Give it the "
                "same files, and the same versions of tfseq, TensorFlow and your plug-ins."
            )
        batches = itertools.starmap(self._batch, itertools.pairwise(edges))
        return write_shard(path, batches, None, advance)

    def _batch(self, start: int, stop: int) -> Batch:
        function, columns = self._traced
        try:
            with reading_now():
                found = function(*tf.unstack(tf.constant([start, stop], tf.int64)))
        except tf.errors.OpError as error:
            raise DataError(f"Cannot prepare data.{self._mode}: {error.message}") from None
        return {each.name: Flat.of_tensor(each, found[each.name]) for each in columns}

    def report(self) -> dict[str, Any]:
        ids, name = self._ids, f"data.{self._mode}"
        stores = [Store(x, manifest) for x in self._entries if (manifest := x.load())]
        is_complete = len(stores) == len(self._entries)
        if not self._entries:
            logger.info(f"{name}: there is nothing to prepare.")
        elif not is_complete:
            logger.info(f"{name}: this share is done, and others are not.")
        else:
            size = sum(shard.size for store in stores for shard in store.shards)
            logger.info(
                f"{name}: the ids of {', '.join(ids.features)} are ready for "
                f"{ids.shelf.examples:,} examples, {size / 1e6:,.1f} MB in {stores[0].entry.cache}"
            )
        features = ids.features if self._entries else []
        return {"features": features, "left_out": ids.left_out, "complete": is_complete}
