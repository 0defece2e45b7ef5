"""The suites of compare.py that repeat the corpus to millions of pairs."""

import shutil
import sys

import numpy as np
import workspace
from rounds import lasting, medians, ours, print_figures, print_ratios, print_table

PAIRS_A_POOL = 65_536
GROWTH = 10
PREPARING_COLUMNS = ("seconds", "cpu seconds", "pairs/s", "memory", "ids", "text")


def filters(space, arguments):
    """Single runs. The first builds the store, and the second finds it."""
    space.clear(workspace.ONLINE)
    runs = {"Building the store": [], "No filter": [], "Both filters": ["duplicates", "in_eval"]}
    table, corpus = {}, space.distinct(arguments.pairs)
    for name, transforms in [*runs.items(), ("Both, cached", runs["Both filters"])]:
        table[name] = space.measure("filtering", corpus=corpus, options={"transforms": transforms})
    print_figures(table, "seconds", "cpu seconds", "memory")


def start(space, arguments):
    large, ends = space.repeated(arguments.pairs)
    tenth, _ = space.repeated(arguments.pairs / 10)
    space.clear(workspace.ONLINE)
    (first,) = _first_updates(space, large, 1)
    preparing = _preparing(space, large, ends[-1])
    # Five and a half epochs into training.
    position = [5, arguments.pairs // PAIRS_A_POOL // 2, *first["position"][2:].tolist()]
    resumed = {"options": {"resume": position}, "epochs": 6}
    starts = {
        "tfseq, first run": ours("buckets", without_store=True),
        "tfseq, stored": ours("buckets"),
        "tfseq, resumed": ours("buckets", **resumed),
        "tfseq, prepared": ours("buckets", prepared=True),
        "tfseq, prepared, resumed": ours("buckets", prepared=True, **resumed),
    }
    runs = {
        "OpenNMT-tf": {"contestant": "opennmt", "most_batches": 100},
        **starts,
        "tfseq, a tenth of the pairs, first run": ours("buckets", corpus=tenth),
    }
    # Enough batches to pass through several pools, and so reach the steady peak of memory.
    table = medians(space, runs, arguments.rounds, corpus=large, most_batches=3000)
    print_figures(table, "first", "first with imports", "memory")
    print_ratios(table, "first", [(name, "OpenNMT-tf") for name in starts], digits=3)
    print_figures({"tfseq prepare": preparing}, *PREPARING_COLUMNS)


def shuffle(space, arguments):
    corpus, ends = space.repeated(arguments.pairs)
    rows = [["True", *(f"{share:.1%}" for share in np.diff(ends, prepend=0) / ends[-1])]]
    for seed in (1, 2, 3):
        index = np.concatenate([each["index"] for each in _first_updates(space, corpus, 100, seed)])
        counts = np.bincount(np.searchsorted(ends, index, "right"), minlength=len(ends))
        rows.append([f"Seed {seed}", *(f"{share:.1%}" for share in counts / len(index))])
    print_table(["", *(f"Domain {number + 1}" for number in range(len(ends)))], rows)


def workers(space, arguments):
    """Each worker has one device and 4,096 tokens of each update. Pairs/s is that of them all.

    A run that tokenizes lasts exactly one epoch, so that none of its reading ahead is wasted.
    A prepared one would be through that in moments, so the clock stops it.
    """
    corpus, _ = space.repeated(arguments.pairs / 4)
    space.prepare(corpus)
    kinds = {
        "online": {},
        "prepared": {"prepared": True, **lasting(arguments.seconds)},
    }
    cases = [(count, "sorted", kind) for count in (1, 8) for kind in ("online", "prepared")]
    cases += [(64, method, kind) for method in ("sorted", "buckets") for kind in kinds]

    def name(count, method, kind):
        return f"{count} worker{'s' * (count > 1)}, {method}, {kind}"

    runs = {
        name(count, method, kind): ours(method, options={"workers": count}, **kinds[kind])
        for count, method, kind in cases
    }
    table = medians(space, runs, arguments.rounds, corpus=corpus)
    for case in cases:
        for figures in (table[name(*case)], *table[name(*case)]["rounds"]):
            figures["pairs/s"] *= case[0]
    print_figures(table, "batches/s", "pairs/s", "spread", "memory")


def scale(space, arguments):
    """Single runs. The larger corpus and the stores of both are deleted afterwards."""
    starts, preparing = {}, {}

    def measure(corpus, ends):
        def run(name, **fields):
            runs = {f"{ends[-1]:,} pairs, {name}": ours("buckets", **fields)}
            starts.update(medians(space, runs, 1, corpus=corpus))

        run("first run", without_store=True, most_batches=1)
        del starts[f"{ends[-1]:,} pairs, first run"]["pairs/s"]
        run("stored", **lasting(2 * arguments.seconds))
        preparing[f"Preparing {ends[-1]:,} pairs"] = _preparing(space, corpus, ends[-1])
        run("prepared", prepared=True, **lasting(2 * arguments.seconds))

    smaller, ends = space.repeated(arguments.pairs)
    measure(smaller, ends)
    text = sum(path.stat().st_size for path in smaller)
    needed = GROWTH * (text + space.bytes_in(workspace.PREPARED))
    space.clear(workspace.PREPARED)
    if needed > (free := shutil.disk_usage(space.folder).free):
        sys.exit(
            f"{space.folder}: {GROWTH} times the corpus needs {needed / 1e9:.0f} GB, and "
            f"{free / 1e9:.0f} are free. Make room, or lower --pairs."
        )
    larger, ends = space.repeated(GROWTH * ends[-1])
    try:
        measure(larger, ends)
    finally:
        space.clear(workspace.ONLINE, workspace.PREPARED)
        for path in larger:
            path.unlink()
    print_figures(starts, "first", "first with imports", "pairs/s", "memory")
    print_figures(preparing, *PREPARING_COLUMNS)


def _preparing(space, corpus, pairs):
    """What `prepare` adds to the online store, which must hold this corpus alone.

    That store becomes the prepared one, which saves the time and the disk for a second.
    """
    space.clear(workspace.PREPARED)
    (space.folder / workspace.ONLINE).rename(space.folder / workspace.PREPARED)
    text = space.bytes_in(workspace.PREPARED)
    figures = space.prepare(corpus)
    ids = space.bytes_in(workspace.PREPARED) - text
    figures |= {"pairs/s": int(pairs) / figures["seconds"], "ids": ids / 1e9, "text": text / 1e9}
    print(f"Preparing {pairs:,} pairs: {figures}", file=sys.stderr)
    return figures


def _first_updates(space, corpus, count, seed=1):
    sys.path.append(str(workspace.CONTESTANTS))
    import measure
    import run_tfseq

    config = run_tfseq.config_of(measure.Job(**space.job(corpus=corpus))) | {"seed": seed}
    return list(run_tfseq.make_input_fn(config)().take(count).as_numpy_iterator())
