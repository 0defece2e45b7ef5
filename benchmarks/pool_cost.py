"""What a start and a pool cost as a corpus grows, on stand-in manifests.

    python benchmarks/pool_cost.py news.de news.en --folder work

A stand-in's manifest lists as many shards, of the size that they would have, as a real store's.
But all are links to one file, so the disk's part in the cost is not measured.
"""

import argparse
import os
import pathlib
import sys

import numpy as np
import workspace
from rounds import print_table

sys.path.append(str(workspace.CONTESTANTS))

PAIR_BYTES, PAIRS_A_POOL = 260, 65_536
SIZES = {"1 GB": 10**9, "100 GB": 10**11, "1 TB": 10**12, "10 TB": 10**13}


def stand_in(space, job, size):
    """Builds a store of one shard, and makes its manifest that of a corpus of this size."""
    import measure
    import run_tfseq

    from tfseq.config import parse_config
    from tfseq.corpus import open_stores, pieces
    from tfseq.corpus.store import shard_name, table_as_text
    from tfseq.support.files import stamp

    pieces.SHARD_BYTES = 2**40
    config = parse_config(run_tfseq.config_of(measure.Job(**space.job(**job))))
    stores = open_stores(config.sources("train"), config.cache_dir)
    for store in stores:
        (shard,), count = store.shards, round(size / len(stores) / store.text_bytes)
        for number in range(1, count):
            os.link(shard.path, store.entry.path(shard_name(number)))
        sections = [store.sections + [number, 0, 0, 0] for number in range(count)]
        larger = {
            "shards": [(shard.size, stamp(shard.path))] * count,
            "sections": table_as_text(np.concatenate(sections)),
            "text_bytes": store.text_bytes * count,
            "bands": table_as_text([store.examples * count, store.text_bytes // store.examples]),
        }
        store.entry.publish(store.entry.load() | larger)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--folder", required=True, type=pathlib.Path)
    parser.add_argument("--batches", type=int, default=4000)
    arguments = parser.parse_args()
    space, rows = workspace.Workspace(arguments.folder, arguments.source, arguments.target), []
    from tfseq.corpus.building import MOST_SHARDS
    from tfseq.corpus.pieces import SHARD_BYTES

    for name, corpora in [*((name, 1) for name in SIZES), ("10 TB", 2)]:
        shard_bytes = max(SHARD_BYTES, SIZES[name] // corpora // MOST_SHARDS)
        paths = list(map(str, space.repeated(shard_bytes // PAIR_BYTES)[0]))
        sides = [dict(zip(("source", "target"), x, strict=True)) for x in (paths, paths[::-1])]
        train = {
            "corpora": [{"files": x, "weight": at + 1} for at, x in enumerate(sides[:corpora])]
        }
        job = {"store": "stand-in", "options": {"train": train}}
        space.clear("stand-in")
        stand_in(space, job, SIZES[name])
        # The first run measures the sample, which later ones remember.
        space.measure("tfseq", **job, most_batches=1)
        found = space.measure("tfseq", **job, most_batches=arguments.batches)
        figures = found["first"], found["cpu"] * PAIRS_A_POOL / 1e6, found["memory"]
        rows.append([name + ", a mix of two" * (corpora > 1), *(f"{x:.2f}" for x in figures)])
    print_table(["Text", "First batch, s", "CPU seconds a pool", "Peak GB"], rows)
    space.clear("stand-in")


if __name__ == "__main__":
    main()
