"""Which devices train, and which process writes."""

import contextlib
import os
from collections.abc import Iterator

import tensorflow as tf

from tfseq.errors import ConfigError, Error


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


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    return strategy.cluster_resolver is None or strategy.extended.should_checkpoint


def gather(strategy: tf.distribute.Strategy, value: int) -> list[int]:
    """Each replica's value. It returns when every worker has called it."""
    values = strategy.experimental_distribute_values_from_function(lambda _: tf.constant([value]))
    return strategy.gather(values, axis=0).numpy().tolist()


@contextlib.contextmanager
def explaining_failures(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """Gives the remedy for the two failures that hardware causes."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise Error(
            f"{error.message}\nA device ran out of memory. Lower batching.max_tokens_per_device "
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
        return tf.distribute.MultiWorkerMirroredStrategy(resolver)
    except (ValueError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG is {os.environ.get('TF_CONFIG')!r}: {error}. Set it to JSON such as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
