"""Which devices train, and which process writes."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfseq.errors import ConfigError, Error
from tfseq.pipeline.position import digest
from tfseq.support.log import logger

_SECONDS_BETWEEN_CALLS = 0.2


def make_strategy(name: str = "auto", cpu_devices: int | None = None) -> tf.distribute.Strategy:
    """Must be called before any other use of TensorFlow, which fixes the devices."""
    if name == "auto":
        several = cpu_devices or len(tf.config.list_physical_devices("GPU")) > 1
        local = "mirrored" if several else "one_device"
        name = "multi_worker" if os.environ.get("TF_CONFIG") else local
    if cpu_devices and name != "mirrored":
        raise ConfigError(f"--cpu_devices needs --strategy mirrored, but the strategy is {name}.")
    if name == "one_device":
        return tf.distribute.get_strategy()
    if name == "multi_worker":
        return _multi_worker()
    # MirroredStrategy would read it too, and look for devices on other hosts.
    os.environ.pop("TF_CONFIG", None)
    if cpu_devices:
        # Small products gain little from threads, so each replica keeps to one.
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0],
            [tf.config.LogicalDeviceConfiguration()] * cpu_devices,
        )
    elif tf.config.list_physical_devices("GPU"):
        return tf.distribute.MirroredStrategy()
    # CPU devices share their memory, so a plain sum beats a ring of collectives.
    cpus = tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy(cpus, tf.distribute.ReductionToOneDevice())


def reclaim_sigterm() -> None:
    """A cluster puts in a handler of TensorFlow's own, which only takes a note of the signal."""
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    if strategy.cluster_resolver is None:
        return True
    _require_worker(strategy.cluster_resolver)
    return strategy.extended.should_checkpoint


def gather(strategy: tf.distribute.Strategy, value: int) -> list[int]:
    """Each replica's value. It returns when every worker has called it."""
    values = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant([value], tf.int64)
    )
    return strategy.gather(values, axis=0).numpy().tolist()


def require_agreement(strategy: tf.distribute.Strategy, facts: Mapping[str, Any]) -> None:
    """Raises on every worker if any of these, by description, is not the same on all."""
    for description, fact in facts.items():
        found = gather(strategy, int(digest(fact)[:15], 16))
        if odd := [replica for replica, each in enumerate(found) if each != found[0]]:
            raise ConfigError(
                f"The workers differ in their {description}: replica {odd[0]} does not have the "
                "chief's. Give all workers the same files, config and flags."
            )


@contextlib.contextmanager
def deferred_signals(is_wanted: bool = True) -> Iterator[list[signal.Signals]]:
    """Collects SIGINT and SIGTERM. A second Ctrl-C is not deferred."""
    received: list[signal.Signals] = []

    def defer(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(signal.Signals(number))

    with contextlib.ExitStack() as stack:
        if is_wanted and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, defer))
        yield received


@contextlib.contextmanager
def explaining_failures(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """Gives the remedy for the two failures that hardware causes."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise Error(
            f"{error.message}\nA device ran out of memory. Lower batching.max_tokens_per_device, "
            "or set it to auto, "
            "and run the same command: it resumes, and the updates stay the same."
        ) from None
    except (tf.errors.UnavailableError, tf.errors.AbortedError) as error:
        if strategy.cluster_resolver is None:
            raise
        raise Error(
            f"Lost touch with another worker: {error.message}\nRestart all workers, and they "
            "resume from the last checkpoint."
        ) from None


def _multi_worker() -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        if not resolver.cluster_spec():
            raise ValueError("it names no cluster")
        _require_worker(resolver)
        # Left to itself, TensorFlow may pass gradients between GPUs over gRPC.
        ways = tf.distribute.experimental.CommunicationImplementation
        way = ways.NCCL if tf.config.list_physical_devices("GPU") else ways.AUTO
        options = tf.distribute.experimental.CommunicationOptions(implementation=way)
        _wait_for_workers(resolver)
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
        reclaim_sigterm()
        return strategy
    except (ValueError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG is {os.environ.get('TF_CONFIG')!r}: {error}. Set it to JSON such as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None


def _wait_for_workers(resolver: Any) -> None:
    """Returns once all workers have started. TensorFlow would wait too, but deaf to SIGTERM."""
    cluster = resolver.cluster_spec()
    own = cluster.task_address(resolver.task_type or "worker", resolver.task_id or 0)
    jobs = {"chief", "worker"} & {*cluster.jobs}
    others = [each for job in sorted(jobs) for each in cluster.job_tasks(job) if each != own]
    if not others:
        return
    dual: dict[str, Any] = (
        {"family": socket.AF_INET6, "dualstack_ipv6": True} if socket.has_dualstack_ipv6() else {}
    )
    try:
        listener = socket.create_server(("", _host_and_port(own)[1]), backlog=len(others), **dual)
    except OSError as error:
        raise ConfigError(f"Cannot listen at {own}: {error}. Choose another port.") from None
    with listener:
        for address in others:
            logger.info(f"Waiting for the worker at {address}.")
            while not _answers(address):
                time.sleep(_SECONDS_BETWEEN_CALLS)


def _answers(address: str) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(_host_and_port(address), timeout=5):
        return True
    return False


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _require_worker(resolver: Any) -> None:
    """TensorFlow takes an evaluator for a chief, which would overwrite the real chief's files."""
    if resolver.task_type not in (None, "chief", "worker"):
        raise ConfigError(
            f"TF_CONFIG gives this task the type {resolver.task_type!r}, but only a chief or a "
            "worker can train. The chief evaluates, so remove this task, or run `tfseq evaluate`."
        )
