"""`prepare`: tokenizes each split once, on all cores, and keeps the ids in the cache."""

import concurrent.futures
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.config import MODES, ConfigLike, Mode, parse_config
from tfseq.config.names import with_names_from_data
from tfseq.corpus.store import entry_for
from tfseq.corpus.token_store import Flat, IdColumn, IdStore, flattened
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline.cached_ids import CachedIds
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.cores import at_once
from tfseq.support.log import logger
from tfseq.support.progress import progress
from tfseq.support.threads import thread_pool

# What a thread holds while it tokenizes a run of blocks.
_BYTES_PER_THREAD = 2**27


def prepare(
    config: ConfigLike, modes: Sequence[Mode] | None = None, *, part: int = 1, parts: int = 1
) -> dict[str, dict[str, Any]]:
    """Tokenizes the corpus once, and keeps the ids in the config's `cache_dir`.

    Any later `make_input_fn` that finds them is faster, and gives the same batches and positions.
    Work that is done already is not repeated, so call it again after an interruption.

    Args:
      config: The result of `load_config`, or what it takes.
      modes: The splits to prepare, such as `["train"]`. By default, all that the config has.
      part: Which share of the work this call does, counted from 1.
      parts: Among how many calls the work is divided. They must use the same cache folder.

    Returns:
      A dict for each split. Its "features" lists the text features whose ids are kept, "left_out"
      gives the reason for each of the others, and "complete" says whether all parts are done.

    Raises:
      tfseq.Error: For any fault in the config or the files, and if the disk is full.
    """
    if not (isinstance(part, int) and isinstance(parts, int) and 1 <= part <= parts):
        raise ConfigError(f"part is {part!r} and parts is {parts!r}. Give a part from 1 to parts.")
    config = parse_config(config)
    chosen: Sequence[Any] = [modes] if isinstance(modes, str) else modes or ()
    # A config with no data at all gets the error for its missing `train`.
    chosen = chosen or [mode for mode in MODES if config.has_data(mode)] or ["train"]
    config = with_names_from_data(config)
    for source in (source for mode in chosen for source in config.sources(mode)):
        entry_for(source, config.cache_dir, "text").discard_if_damaged()
    with tf.init_scope(), tf.device("CPU"):
        return {
            mode: _prepare_split(InputFn(config, mode, None, None), part, parts) for mode in chosen
        }


def _prepare_split(input_fn: InputFn, part: int, parts: int) -> dict[str, Any]:
    split, name = input_fn.split, f"data.{input_fn.mode}"
    ids = CachedIds(split, input_fn.pools.shelf)
    result = {"features": ids.features, "left_out": ids.left_out, "complete": True}
    for feature, cause in ids.left_out.items():
        logger.warning(f"{name}: {feature} is tokenized anew in each epoch, because {cause}.")
    if not (ids.features and split.shelf.examples):
        logger.info(f"{name}: there is nothing to prepare.")
        return result | {"features": []}

    store = ids.store()
    _write(ids, store, range(part - 1, len(store.parts), parts), input_fn)
    missing = sum(not each.load() for each in store.parts)
    size = sum(each.blocks.stat().st_size for each in store.parts if each.blocks.exists())
    if missing:
        logger.info(f"{name}: this share is done. {missing} of {len(store.parts)} files are left.")
    else:
        logger.info(
            f"{name}: the ids of {', '.join(ids.features)} are ready for "
            f"{split.shelf.examples:,} examples, {size / 1e6:,.1f} MB in {ids.folder}"
        )
    return result | {"complete": not missing}


def _write(ids: CachedIds, store: IdStore, share: range, input_fn: InputFn) -> None:
    columns: list[IdColumn] = []

    @tf.function(autograph=False)
    def flat_columns(blocks: tf.Tensor) -> dict[str, list[tf.Tensor]]:
        tokenized = ids.tokenize(blocks)
        columns[:] = ids.columns(tokenized)
        return {name: flattened(each) for name, each in tokenized.items()}

    traced = flat_columns.get_concrete_function(tf.TensorSpec([None], tf.int64))
    sources = (each for store in input_fn.split.stores for each in store.entry.stamps)
    store.describe(columns, {"files": list(dict.fromkeys(sources))})
    for number in share:
        store.parts[number].discard_if_damaged()
    waiting = [number for number in share if not store.parts[number].load()]
    sizes, stop = input_fn.pools.shelf.block_sizes, threading.Event()

    def tokenize(blocks: np.ndarray) -> Flat:
        if stop.is_set():
            raise concurrent.futures.CancelledError
        try:
            with tf.device("CPU"):
                found = traced(tf.constant(blocks, tf.int64))
        except tf.errors.OpError as error:
            raise DataError(f"Cannot prepare data.{input_fn.mode}: {error.message}") from None
        advance(int(sizes[blocks].sum()))
        return tf.nest.map_structure(np.asarray, found)

    def build(number: int) -> Callable[[str], Any]:
        return functools.partial(store.write_part, number, columns, tokenize)

    # One more, for the time in which a thread waits for the disk.
    threads = at_once(_BYTES_PER_THREAD, input_fn.config.input_memory_mb) + 1
    label, total = f"Tokenizing data.{input_fn.mode}", sum(map(store.examples_in, waiting))
    with progress(label, total) as advance, thread_pool(threads) as pool:
        try:
            # What another process has begun comes last, so that they share the work.
            done = pool.map(lambda at: store.parts[at].build_unless_taken(build(at)), waiting)
            taken = [at for at, is_done in zip(waiting, done, strict=True) if not is_done]
            list(pool.map(lambda at: store.parts[at].load_or_build(build(at)), taken))
        finally:
            stop.set()
