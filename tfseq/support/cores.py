"""How much work runs side by side."""

import contextlib
import math
import os
import pathlib
from collections.abc import Iterator

_GROUPS, _OWN_GROUPS = pathlib.Path("/sys/fs/cgroup"), pathlib.Path("/proc/self/cgroup")
# What a container's memory must hold beside the work: TensorFlow, and at least as much again.
_RESERVED_BYTES, _SHARE_FOR_WORK = 10**9, 0.5


def usable_cores() -> int:
    """Those that this process may use. A scheduler or a container may allow fewer than all."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([own, *(math.ceil(quota / period) for quota, period in quotas)])


def at_once(bytes_each: float, memory_mb: int) -> int:
    """A task for each core, or as many as the memory allows, and at least one."""
    quotas = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    room = min([memory_mb * 1e6, *(_SHARE_FOR_WORK * (x - _RESERVED_BYTES) for (x,) in quotas)])
    return max(1, min(usable_cores(), int(room / max(bytes_each, 1))))


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each one above it.

    Version 1 of control groups has a folder for each controller, and version 2 has none.
    """
    own = pathlib.PurePath(".")
    with contextlib.suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = pathlib.PurePath(path.lstrip("/"))
    for group in (own, *own.parents):
        # "max" and -1 stand for no limit.
        with contextlib.suppress(OSError, ValueError):
            texts = [(_GROUPS / controller / group / name).read_text() for name in names]
            numbers = [int(each) for each in " ".join(texts).split()]
            if min(numbers) > 0:
                yield numbers
