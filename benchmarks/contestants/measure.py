"""What every contestant shares: the work, and the stopwatch. It runs in each one's environment."""

import contextlib
import dataclasses
import itertools
import json
import math
import multiprocessing
import os
import re
import sys
import time

MAX_TOKENS, MAX_LENGTH = 4096, 256


@dataclasses.dataclass(frozen=True)
class Job:
    source: str
    target: str
    # Holds <tokenizer>.model or <tokenizer>.txt, and the folder that `store` names: tfseq's cache.
    folder: str
    store: str
    # unigram, bpe, opennmt, or pieces for text that is tokenized already.
    tokenizer: str
    epochs: int
    launched: float
    most_batches: int | None = None
    # This long after its first batch, the run stops at the next multiple of `lap` pairs.
    # With an epoch as the lap, a peer's buffers are as full at the end as when its clock started.
    seconds: float = math.inf
    lap: int = 1
    options: dict = dataclasses.field(default_factory=dict)

    def file(self, suffix):
        return os.path.join(self.folder, f"{self.tokenizer}.{suffix}")

    def lines(self):
        for path in (self.source, self.target):
            with open(path, encoding="utf-8", newline="\n") as file:
                yield [line.removesuffix("\n") for line in file]


def run(build, count, reads_ahead=False):
    """Prints the figures of the iterator `build(job)` as JSON.

    `count(batch)` gives its pairs, real tokens and padded tokens, the last two over both sides.
    The rate's clock starts at the first batch, so a peer's start-up costs it nothing. tfseq
    `reads_ahead` by whole pools, so its clock starts before it is asked for any.
    """
    job = Job(**json.loads(sys.argv[1]))
    imported = time.time()
    batches = build(job)
    began, cpu_before = time.time(), _cpu_seconds()
    counts = [count(next(batches))]
    first = time.time()
    if not reads_ahead:
        began, cpu_before = first, _cpu_seconds()
    pairs = int(counts[0][0])
    for batch in itertools.islice(batches, job.most_batches and job.most_batches - 1):
        counts.append(count(batch))
        before, pairs = pairs, pairs + int(counts[-1][0])
        if pairs // job.lap > before // job.lap and time.time() - first >= job.seconds:
            break
    seconds, cpu_seconds = time.time() - began, _cpu_seconds() - cpu_before
    pairs, real, padded = (int(sum(column)) for column in zip(*counts, strict=True))
    figures = {
        "pairs": pairs,
        "seconds": seconds,
        "pairs/s": pairs / seconds,
        "batches/s": len(counts) / seconds,
        "cpu": 1e6 * cpu_seconds / pairs,
        "padding": 1 - real / padded,
        "fill": real / (2 * MAX_TOKENS * len(counts)),
        "first": first - imported,
        "first with imports": first - job.launched,
        "memory": peak_bytes() / 1e9,
    }
    print(json.dumps(figures), flush=True)
    # Some would go on to fill their buffers before they exit.
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(0)


def run_once(work):
    """Prints the figures of one call as JSON."""
    began, cpu_before = time.time(), _cpu_seconds()
    with contextlib.redirect_stdout(sys.stderr):
        work()
    figures = {"seconds": time.time() - began, "cpu seconds": _cpu_seconds() - cpu_before}
    print(json.dumps(figures | {"memory": peak_bytes() / 1e9}))


def peak_bytes():
    """getrusage would report the peak of the process that started this one, if that is higher."""
    with open("/proc/self/status") as status:
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])


def _cpu_seconds():
    return sum(os.times()[:4])
