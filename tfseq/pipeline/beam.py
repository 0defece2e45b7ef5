"""Runs tasks as an Apache Beam pipeline."""

import contextlib
import functools
import importlib
import os
import pickle
import re
import threading
import uuid
import zlib
from collections.abc import Iterator, Sequence

from tfseq import errors
from tfseq.config import Config
from tfseq.errors import ConfigError, DataError, Error
from tfseq.pipeline.luggage import Luggage
from tfseq.support import files, notes
from tfseq.support.log import logger
from tfseq.support.tasks import Advance, CacheTask, packed, perform, unpacked
from tfseq.support.writing import remove

# Beam's own default would download a program.
_DEFAULT_RUNNER = "FnApiRunner"
# Beam does not know this one by its short name.
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_LONGEST_CAUSE = 2000
_SECONDS_BETWEEN_REPORTS = 30


class OnBeam:
    """A runner that starts one pipeline for each call."""

    def __init__(self, options: Sequence[str], config: Config) -> None:
        if isinstance(options, str) or not all(isinstance(each, str) for each in options):
            raise ConfigError('Give `beam` a list of options, such as ["--runner=DaskRunner"].')
        try:
            importlib.import_module("apache_beam")
        except ImportError:
            raise ConfigError(
                '--beam needs Apache Beam. Install tfseq with its extra "beam".'
            ) from None
        self._options, self._config, given = list(options), config, " ".join(options)
        self._is_dask = "DaskRunner" in given
        if self._is_dask and not re.search("--dask_(npartitions|partition_size)", given):
            # By default, one worker would get 128 tasks at a time.
            self._options.append("--dask_partition_size=1")

    def __call__(self, tasks: Sequence[CacheTask], advance: Advance) -> None:
        import apache_beam as beam

        try:
            parcel = zlib.compress(pickle.dumps((Luggage.of(self._config), packed(tasks))))
        except (pickle.PicklingError, TypeError) as error:
            raise ConfigError(
                f"A plug-in cannot be sent to Beam's workers: {error}. Name it as `module:Name`."
            ) from None
        faults = os.path.join(os.path.dirname(tasks[0].note), f"faults-{uuid.uuid4().hex}")
        logger.info(f"Starting a Beam pipeline of {len(tasks):,} task{'s' * (len(tasks) > 1)}.")
        try:
            options = beam.options.pipeline_options.PipelineOptions(self._options)
            runner = _DASK_RUNNER if self._is_dask else options.get_all_options()["runner"]
            with _reporting(tasks), beam.Pipeline(runner or _DEFAULT_RUNNER, options) as pipeline:
                numbers = pipeline | beam.Create(range(len(tasks)), reshuffle=False)
                # Without a shuffle, most runners leave all tasks on the worker that made them.
                numbers = numbers if self._is_dask else numbers | beam.Reshuffle()
                _ = numbers | "tfseq" >> beam.Map(_Worker(parcel, faults))
        # Each runner has errors of its own, and none hands on a worker's as it was raised.
        except Exception as error:
            cause = str(error).strip()[-_LONGEST_CAUSE:]
            raise _first_fault(faults) or DataError(
                f"The Beam pipeline failed: {cause}\nIts workers need tfseq, and access to the "
                "corpus and to cache_dir. Run again, and only the missing shards are built."
            ) from None
        finally:
            with contextlib.suppress(OSError):
                remove(faults)


@contextlib.contextmanager
def _reporting(tasks: Sequence[CacheTask]) -> Iterator[None]:
    """Logs how many tasks are done, which their notes tell whatever the runner."""
    wanted, is_over = {task.note for task in tasks}, threading.Event()
    folders = set(map(os.path.dirname, wanted))

    def report() -> None:
        while not is_over.wait(_SECONDS_BETWEEN_REPORTS):
            with contextlib.suppress(OSError):
                there = {os.path.join(x, name) for x in folders for name in files.listing(x)}
                logger.info(f"Beam has done {len(wanted & there):,} of {len(wanted):,} tasks.")

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


class _Worker:
    """Performs the task of each number, and leaves a note of a fault that the user can fix."""

    # A worker process sets up once, whichever of its threads comes first.
    _one_at_a_time = threading.Lock()

    def __init__(self, parcel: bytes, faults: str) -> None:
        self._parcel, self._faults = parcel, faults

    def __call__(self, number: int) -> None:
        try:
            with self._one_at_a_time:
                task = _unpacked(self._parcel)[number]
            perform(task, lambda _: None)
        except Error as error:
            path = os.path.join(self._faults, f"{number:09d}")
            with contextlib.suppress(OSError):
                notes.write_note(path, [type(error).__name__, str(error)])
            raise


def _first_fault(folder: str) -> Error | None:
    """None also if the storage fails, which is then likely the runner's own error too."""
    with contextlib.suppress(OSError, DataError):
        for name in sorted(files.listing(folder)):
            if fault := notes.read_note(os.path.join(folder, name)):
                kind = getattr(errors, fault[0], None)
                is_ours = isinstance(kind, type) and issubclass(kind, Error)
                return kind(fault[1]) if kind and is_ours else Error(fault[1])
    return None


@functools.lru_cache(maxsize=1)
def _unpacked(parcel: bytes) -> list[CacheTask]:
    luggage, tasks = pickle.loads(zlib.decompress(parcel))
    luggage.unpack()
    return unpacked(tasks)
