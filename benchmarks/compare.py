"""Measures tfseq beside its peers, and prints Markdown tables. Run it on an idle machine.

  peers     OpenNMT-tf, seqio, Grain and the textbook pipeline. Then, tokenized beforehand,
            OpenNMT-tf and Hugging Face datasets. Each reads whole epochs for --seconds.
  sampling  Unigram sampling and BPE dropout beside OpenNMT-tf's, over 2 epochs.
  filters   What `duplicates` and `in_eval` add to the start, with --pairs distinct pairs.
  start     Time to the first batch, peak memory and the cost of `prepare`, with --pairs pairs.
  shuffle   The domains in the first 100 updates of those pairs, which are sorted by domain.
  workers   One host's rate when 1, 8 or 64 workers share each update.
  scale     Start, rate, memory and `prepare` with --pairs pairs, and with ten times as many.

Each peer is installed from PyPI into an environment of its own, under --folder. That takes about
15 GB with the large corpora, and `scale` up to 60 GB more while it runs. Needs the `benchmark`
extra.
"""

import argparse
import os

import large_corpora
import workspace
from rounds import lasting, medians, ours, print_figures, print_ratios

RATE_COLUMNS = ("pairs/s", "spread", "cpu", "padding", "fill", "first", "memory")
PEER_RATIOS = (
    ("tfseq sorted", "Tokenizing alone"),
    ("tfseq buckets", "Tokenizing alone"),
    ("tfseq sorted, default vocabulary", "tfseq sorted"),
    ("tfseq sorted", "OpenNMT-tf"),
    ("tfseq buckets", "OpenNMT-tf"),
    ("tfseq sorted, BPE", "OpenNMT-tf, BPE"),
    ("tfseq sorted, OpenNMT rules", "OpenNMT-tf, OpenNMT rules"),
    ("tfseq packed", "Grain, a process a core"),
    ("tfseq packed", "Grain"),
    ("tfseq packed", "seqio"),
    ("tfseq sorted, prepared", "OpenNMT-tf, pre-tokenized"),
    ("tfseq sorted, prepared", "datasets, by rows"),
    ("tfseq sorted, prepared", "datasets, by shards"),
    ("tfseq sorted, prepared, NumPy", "datasets, by shards"),
)


def peers(space, arguments):
    space.prepare()
    space.measure(**ours("buckets"), most_batches=1)
    space.measure("datasets", options={"prepare": True})
    grain = {"contestant": "grain", "options": {"processes": os.cpu_count()}}
    runs = {
        "Tokenizing alone": {"contestant": "tokenizing"},
        "tfseq buckets": ours("buckets"),
        "OpenNMT-tf": {"contestant": "opennmt"},
        "tfseq sorted": ours("sorted"),
        "tfseq sorted, default vocabulary": ours("sorted", tokenizer="default"),
        "Textbook": {"contestant": "textbook"},
        "tfseq sorted, BPE": ours("sorted", tokenizer="bpe"),
        "OpenNMT-tf, BPE": {"contestant": "opennmt", "tokenizer": "bpe"},
        "tfseq sorted, OpenNMT rules": ours("sorted", tokenizer="opennmt"),
        "OpenNMT-tf, OpenNMT rules": {"contestant": "opennmt", "tokenizer": "opennmt"},
        "seqio": {"contestant": "seqio"},
        "tfseq packed": ours("packed"),
        "Grain, a process a core": grain,
        "Grain": {"contestant": "grain"},
        "OpenNMT-tf, pre-tokenized": {"contestant": "opennmt", "tokenizer": "pieces"},
        "tfseq sorted, prepared": ours("sorted", prepared=True),
        "tfseq sorted, prepared, NumPy": ours("sorted", prepared=True, options={"numpy": True}),
        "datasets, by rows": {"contestant": "datasets"},
        "datasets, by shards": {"contestant": "datasets", "options": {"shards": True}},
        "tfseq buckets, prepared": ours("buckets", prepared=True),
        "tfseq packed, prepared": ours("packed", prepared=True),
    }
    # Their rates are so far apart that no one number of epochs suits them all.
    whole_epochs = lasting(arguments.seconds) | {"lap": len(space.lines[0])}
    table = medians(space, runs, arguments.rounds, **whole_epochs)
    for key in RATE_COLUMNS[3:]:
        del table["Tokenizing alone"][key]
    # Only the main process is measured.
    del table["Grain, a process a core"]["memory"], table["Grain, a process a core"]["cpu"]
    print_figures(table, *RATE_COLUMNS)
    print_ratios(table, "pairs/s", PEER_RATIOS)
    if arguments.plot:
        plot({name: figures["pairs/s"] for name, figures in table.items()}, arguments.plot)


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


def plot(rates, path):
    from matplotlib import figure, rcParams

    rcParams["svg.fonttype"] = "none"
    names = sorted(rates, key=rates.get)
    colors = ["#1a5fb4" if name.startswith("tfseq") else "#9a9996" for name in names]
    page = figure.Figure((8, 6), layout="constrained")
    axes = page.subplots()
    bars = axes.barh(names, [rates[name] / 1000 for name in names], color=colors)
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set_xlabel("Thousands of sentence pairs a second")
    axes.spines[["top", "right"]].set_visible(False)
    page.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


SUITES = {
    suite.__name__: suite
    for suite in (
        peers,
        sampling,
        large_corpora.filters,
        large_corpora.start,
        large_corpora.shuffle,
        large_corpora.workers,
        large_corpora.scale,
    )
}


def run_suites(description, suites, own_flag, parents=(), **own_settings):
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=parents,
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
    sizes = argparse.ArgumentParser(add_help=False)
    sizes.add_argument("--pairs", type=int, default=7_400_000, help="of the large corpus")
    sizes.add_argument("--seconds", type=float, default=20, help="of a run that the clock stops")
    run_suites(__doc__, SUITES, "--plot", [sizes], help="where to draw the rates of `peers`")
