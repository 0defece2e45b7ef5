"""Work in tasks that any process may do, twice if need be, and a runner for this host's cores."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import io
import os
import pickle
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import cloudpickle

from tfseq.errors import DataError, Error
from tfseq.support import storage
from tfseq.support.cores import at_once
from tfseq.support.notes import read_note, write_note, writing_cache
from tfseq.support.plugins import Plugin
from tfseq.support.progress import progress

# Takes each amount of work that is done.
Advance = Callable[[int], None]

_BYTES_PER_THREAD, _BYTES_PER_PROCESS = 2**27, 2**30
# Reading less than this in Python takes no longer than starting processes does.
WORTH_PROCESSES = 2**28


class CacheTask(NamedTuple):
    """It is done once its result, a JSON value other than None, stands in a note."""

    note: str
    work: Callable[[Advance], Any]
    # About how many bytes of JSON Lines would keep Python as busy. With 0, threads can share it.
    python_bytes: int = 0


class Runner(Protocol):
    """Performs all tasks, or raises the error of the first that it knows to fail."""

    def __call__(self, tasks: Sequence[CacheTask], advance: Advance) -> None: ...


def perform(task: CacheTask, advance: Advance) -> None:
    if read_note(task.note) is not None:
        return
    with writing_cache(os.path.dirname(task.note)):
        try:
            write_note(task.note, task.work(advance))
        except FileNotFoundError:
            # Whoever finishes a store clears away the drafts of all others.
            if read_note(task.note) is None:
                raise


def results_of(tasks: Sequence[CacheTask]) -> list[Any]:
    """None stands for a task that is not done."""
    notes = [task.note for task in tasks]
    return list(storage.side_by_side(notes[0], read_note, notes)) if notes else []


def finish(
    tasks: Sequence[CacheTask], runner: Runner, description: str, total: int | None = None
) -> None:
    """Runs the tasks that are not done yet."""
    results = results_of(tasks)
    waiting = [task for task, result in zip(tasks, results, strict=True) if result is None]
    if waiting:
        with progress(description, total if len(waiting) == len(tasks) else None) as advance:
            runner(waiting, advance)


@dataclasses.dataclass(frozen=True)
class OnThisHost:
    """Runs tasks in threads or, if they are long and in Python, in processes.

    Other processes may be at the same tasks. Each goes through them in an order of its own, its
    `part` of the `parts` first, and so finds most of them done.
    """

    memory_mb: int = 4096
    part: int = 1
    parts: int = 1

    def __call__(self, tasks: Sequence[CacheTask], advance: Advance) -> None:
        self._run_all([task for task in tasks if task.python_bytes], advance)
        self._run_all([task for task in tasks if not task.python_bytes], advance)

    def _run_all(self, tasks: Sequence[CacheTask], advance: Advance) -> None:
        order = random.SystemRandom().sample(range(len(tasks)), len(tasks))
        # Most faults show in the first task.
        order.sort(key=lambda number: (number % self.parts != self.part - 1, number > 0))
        if failed := self._first_failure(tasks, order, advance):
            failed = self._first_failure(tasks, range(failed[0]), advance) or failed
            raise failed[1]

    def _first_failure(
        self, tasks: Sequence[CacheTask], order: Sequence[int], advance: Advance
    ) -> tuple[int, Error] | None:
        with self._started([tasks[number] for number in order], advance) as waits:
            for number, wait in zip(order, waits, strict=True):
                try:
                    wait()
                except Error as error:
                    return number, error
        return None

    @contextlib.contextmanager
    def _started(
        self, tasks: Sequence[CacheTask], advance: Advance
    ) -> Iterator[list[Callable[[], None]]]:
        """For each task, what returns once it is done."""
        in_python = sum(task.python_bytes for task in tasks)
        processes = min(len(tasks), at_once(_BYTES_PER_PROCESS, self.memory_mb))
        if in_python >= WORTH_PROCESSES and processes > 1 and (parcel := _packed_or_none(tasks)):
            with _in_processes(parcel, len(tasks), processes, advance) as waits:
                yield waits
        elif len(tasks) > 1 and not in_python:
            # One more, for the time in which a thread waits for the disk.
            threads = at_once(_BYTES_PER_THREAD, self.memory_mb) + 1
            with _in_threads(tasks, threads, advance) as waits:
                yield waits
        else:
            yield [functools.partial(perform, task, advance) for task in tasks]


def packed(tasks: Sequence[CacheTask]) -> bytes:
    """The tasks for another process, with the options of the storage."""
    with io.BytesIO() as file:
        _Pickler(file).dump(list(tasks))
        return pickle.dumps((storage.settings_in_use(), file.getvalue()))


class _Pickler(cloudpickle.Pickler):
    """Unlike Python's own, it sends along a function that has no name to be imported by."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Plugin):
            return object.__new__, (type(value),), value.state_for_worker()
        return super().reducer_override(value)


def unpacked(parcel: bytes) -> list[CacheTask]:
    settings, tasks = pickle.loads(parcel)
    storage.use_settings(settings)
    return pickle.loads(tasks)


def _packed_or_none(tasks: Sequence[CacheTask]) -> bytes | None:
    """A user's format may be an object that cannot leave its process."""
    with contextlib.suppress(pickle.PicklingError, TypeError):
        return packed(tasks)
    return None


@contextlib.contextmanager
def _in_threads(
    tasks: Sequence[CacheTask], count: int, advance: Advance
) -> Iterator[list[Callable[[], None]]]:
    pool, is_over = concurrent.futures.ThreadPoolExecutor(count, "tfseq"), threading.Event()

    def advance_or_stop(amount: int) -> None:
        if is_over.is_set():
            raise concurrent.futures.CancelledError
        advance(amount)

    try:
        yield [pool.submit(perform, task, advance_or_stop).result for task in tasks]
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _in_processes(
    parcel: bytes, tasks: int, count: int, advance: Advance
) -> Iterator[list[Callable[[], None]]]:
    # Unlike multiprocessing, loky neither forks TensorFlow nor runs the user's script again.
    import loky

    def wait_for(outcome: concurrent.futures.Future[int]) -> None:
        advance(outcome.result())

    quiet = {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
    pool = loky.ProcessPoolExecutor(count, initializer=_receive, initargs=[parcel], env=quiet)
    try:
        outcomes = [pool.submit(_perform_received, number) for number in range(tasks)]
        yield [functools.partial(wait_for, each) for each in outcomes]
    except concurrent.futures.BrokenExecutor as error:
        raise DataError(
            f"A process that read the corpus died: {error}\nRun again, and it goes on where it "
            "stopped. If memory ran out, lower input_memory_mb."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


_received: list[CacheTask] = []


def _receive(parcel: bytes) -> None:
    _received[:] = unpacked(parcel)


def _perform_received(number: int) -> int:
    amounts: list[int] = []
    perform(_received[number], amounts.append)
    return sum(amounts)
