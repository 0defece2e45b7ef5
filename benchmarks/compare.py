"""Measures tfseq beside its peers, and prints Markdown tables. Run it on an idle machine.

  peers     OpenNMT-tf, seqio, Grain and the textbook pipeline, over 4 epochs.
  textbook  The textbook pipeline alone, over 10 epochs.
  sampling  Unigram sampling and BPE dropout beside OpenNMT-tf's, over 2 epochs.
  filters   What `duplicates` and `in_eval` add to the start, at 7.4 million distinct pairs.
  start     Time to the first batch and peak memory, at 7.4 million pairs.
  shuffle   The domains in the first 100 updates of those pairs, which are sorted by domain.
  workers   One host's rate when 1, 8 or 64 workers share each update.

Each peer is installed from PyPI into an environment of its own, under --folder. That takes about
10 GB with the large corpora. Needs the `benchmark` extra.
"""

import argparse
import collections
import itertools
import os
import shutil
import statistics
import sys

import numpy as np
import workspace

LARGE = 7_400_000
WORKERS = (1, 8, 64)
COLUMNS = {
    "pairs/s": ("Pairs/s", "{:,.0f}"),
    "spread": ("Spread", "{:.0%}"),
    "batches/s": ("Updates/s", "{:,.1f}"),
    "cpu": ("CPU µs a pair", "{:.0f}"),
    "padding": ("Padding", "{:.1%}"),
    "fill": ("Budget filled", "{:.1%}"),
    "first": ("First batch, s", "{:.1f}"),
    "first with imports": ("With imports, s", "{:.1f}"),
    "memory": ("Peak GB", "{:.2f}"),
}
RATE_COLUMNS = ("pairs/s", "spread", "cpu", "padding", "fill", "first", "memory")


def ours(method, **fields):
    return {"contestant": "tfseq", "options": {"method": method}, **fields}


def medians(space, runs, rounds, **shared):
    """Runs all in turn, round after round, so that a drift of the machine hits all alike."""
    results = collections.defaultdict(list)
    for number, (name, fields) in itertools.product(range(rounds), runs.items()):
        fields = {**shared, **fields}
        if fields.pop("without_store", False):
            shutil.rmtree(space.folder / "store", ignore_errors=True)
        results[name].append(space.measure(**fields))
        print(f"Round {number + 1} of {rounds}, {name}: {results[name][-1]}", file=sys.stderr)
    table = {}
    for name, figures in results.items():
        table[name] = {key: statistics.median(each[key] for each in figures) for key in figures[0]}
        table[name]["spread"] = np.ptp([each["pairs/s"] for each in figures])
        table[name]["spread"] /= table[name]["pairs/s"]
    return table


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_figures(table, *keys):
    def cell(figures, key):
        return COLUMNS[key][1].format(figures[key]) if key in figures else ""

    rows = [[name, *(cell(figures, key) for key in keys)] for name, figures in table.items()]
    print_table(["", *(COLUMNS[key][0] for key in keys)], rows)


def peers(space, arguments):
    grain = {"contestant": "grain", "options": {"processes": os.cpu_count()}}
    runs = {
        "Tokenizing alone": {"contestant": "tokenizing"},
        "tfseq buckets": ours("buckets"),
        "OpenNMT-tf": {"contestant": "opennmt"},
        "tfseq sorted": ours("sorted"),
        "OpenNMT-tf, pre-tokenized": {"contestant": "opennmt", "tokenizer": "pieces"},
        "Textbook": {"contestant": "textbook"},
        "tfseq sorted, BPE": ours("sorted", tokenizer="bpe"),
        "OpenNMT-tf, BPE": {"contestant": "opennmt", "tokenizer": "bpe"},
        "tfseq sorted, OpenNMT rules": ours("sorted", tokenizer="opennmt"),
        "OpenNMT-tf, OpenNMT rules": {"contestant": "opennmt", "tokenizer": "opennmt"},
        "seqio": {"contestant": "seqio"},
        "tfseq packed": ours("packed"),
        "Grain": {"contestant": "grain"},
        "Grain, a process a core": grain,
    }
    table = medians(space, runs, arguments.rounds, epochs=4)
    table["Tokenizing alone"] = {key: table["Tokenizing alone"][key] for key in RATE_COLUMNS[:3]}
    # Only the main process is measured.
    del table["Grain, a process a core"]["memory"], table["Grain, a process a core"]["cpu"]
    print_figures(table, *RATE_COLUMNS)
    if arguments.plot:
        plot({name: figures["pairs/s"] for name, figures in table.items()}, arguments.plot)


def textbook(space, arguments):
    runs = {
        "tfseq buckets": ours("buckets"),
        "Textbook": {"contestant": "textbook"},
        "tfseq sorted": ours("sorted"),
    }
    print_figures(medians(space, runs, arguments.rounds, epochs=10), *RATE_COLUMNS[:5])


def sampling(space, arguments):
    runs = {}
    for name, tokenizer, settings in (
        ("unigram", "unigram", {"alpha": 0.2}),
        ("BPE dropout", "bpe", {"dropout": 0.1}),
    ):
        fields = {"tokenizer": tokenizer, "options": {"method": "sorted", "sampling": settings}}
        runs[f"tfseq sorted, {name}"] = {"contestant": "tfseq", **fields}
        runs[f"OpenNMT-tf, {name}"] = {"contestant": "opennmt", **fields}
    print_figures(medians(space, runs, arguments.rounds, epochs=2), *RATE_COLUMNS)


def filters(space, _):
    """Single runs. The first builds the store, and the second finds it."""
    shutil.rmtree(space.folder / "store", ignore_errors=True)
    runs = {"Building the store": [], "No filter": [], "Both filters": ["duplicates", "in_eval"]}
    rows, corpus = [], space.distinct(LARGE)
    for name, transforms in [*runs.items(), ("Both, cached", runs["Both filters"])]:
        found = space.measure("filtering", corpus=corpus, options={"transforms": transforms})
        rows.append([name, *(f"{found[key]:.2f}" for key in ("seconds", "cpu", "memory"))])
    print_table(["", "Seconds", "CPU seconds", "Peak GB"], rows)


def start(space, arguments):
    large, tenth = (space.repeated(pairs)[0] for pairs in (LARGE, LARGE / 10))
    (first,) = first_updates(space, large, 1)
    # Five epochs and 60 pools into training.
    position = [5, 60, *first["position"][2:].tolist()]
    runs = {
        "OpenNMT-tf": {"contestant": "opennmt", "most_batches": 100},
        "tfseq, first run": ours("buckets", without_store=True),
        "tfseq, stored": ours("buckets"),
        "tfseq, resumed": {"contestant": "tfseq", "options": {"resume": position}, "epochs": 6},
        "tfseq, a tenth of the pairs, first run": ours("buckets", corpus=tenth),
    }
    # Enough batches to pass through several pools, and so reach the steady peak of memory.
    table = medians(space, runs, arguments.rounds, corpus=large, most_batches=3000)
    print_figures(table, "first", "first with imports", "memory")


def shuffle(space, _):
    corpus, ends = space.repeated(LARGE)
    rows = [["True", *(f"{share:.1%}" for share in np.diff(ends, prepend=0) / ends[-1])]]
    for seed in (1, 2, 3):
        index = np.concatenate([each["index"] for each in first_updates(space, corpus, 100, seed)])
        counts = np.bincount(np.searchsorted(ends, index, "right"), minlength=len(ends))
        rows.append([f"Seed {seed}", *(f"{share:.1%}" for share in counts / len(index))])
    print_table(["", *(f"Domain {number + 1}" for number in range(len(ends)))], rows)


def workers(space, arguments):
    """Each worker has one device and 4,096 tokens of each update. Pairs/s is that of them all."""
    runs = {
        f"{count} worker{'s' * (count > 1)}": {
            "contestant": "tfseq",
            "options": {"workers": count},
        }
        for count in WORKERS
    }
    table = medians(space, runs, arguments.rounds, corpus=space.repeated(LARGE / 10)[0])
    for count, figures in zip(WORKERS, table.values(), strict=True):
        figures["pairs/s"] *= count
    print_figures(table, "batches/s", "pairs/s", "memory")


def first_updates(space, corpus, count, seed=1):
    sys.path.append(str(workspace.CONTESTANTS))
    import measure
    import run_tfseq

    config = run_tfseq.config_of(measure.Job(**space.job(corpus=corpus))) | {"seed": seed}
    return list(run_tfseq.make_input_fn(config)().take(count).as_numpy_iterator())


def plot(rates, path):
    from matplotlib import figure, rcParams

    rcParams["svg.fonttype"] = "none"
    names = sorted(rates, key=rates.get)
    colors = ["#1a5fb4" if name.startswith("tfseq") else "#9a9996" for name in names]
    page = figure.Figure((8, 4.5), layout="constrained")
    axes = page.subplots()
    bars = axes.barh(names, [rates[name] / 1000 for name in names], color=colors)
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set_xlabel("Thousands of sentence pairs a second")
    axes.spines[["top", "right"]].set_visible(False)
    page.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


SUITES = {
    suite.__name__: suite for suite in (peers, textbook, sampling, filters, start, shuffle, workers)
}


def run_suites(description, suites, own_flag, **own_settings):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--only", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--folder", default="runs/benchmark")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(own_flag, **own_settings)
    arguments = parser.parse_args()
    space = workspace.Workspace(arguments.folder, arguments.source, arguments.target)
    for name in arguments.only:
        print(f"## {name}\n")
        suites[name](space, arguments)


if __name__ == "__main__":
    run_suites(__doc__, SUITES, "--plot", help="where to draw the rates of `peers`")
