"""The report's words and tables, which the terminal and the page share."""

from collections.abc import Iterator
from typing import NamedTuple

import yaml

from tfseq.report.figures import Figures


class ReportTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def filter_lines(finding: Figures) -> list[str]:
    """What to add to the config so that training drops a finding's examples."""
    if not (given := finding.get("filter")):
        return []
    entry = yaml.safe_dump(given, default_flow_style=True, sort_keys=False, width=1000).strip()
    return ["To drop them from training, add to data.train:", "  transforms:", f"    - {entry}"]


def verdict(report: Figures) -> str:
    return ", ".join(
        f"{report[key]} {key if report[key] != 1 else key[:-1]}" for key in ("errors", "warnings")
    )


def tables(report: Figures) -> Iterator[ReportTable]:
    splits = report["splits"]
    if not splits:
        return
    yield _examples(splits)
    features = {
        f"{mode}.{name}": feature
        for mode, split in splits.items()
        for name, feature in split["features"].items()
    }
    lengths = {"Mean": "mean:,.1f", "Median": "median:,", "95% up to": "95th_percentile:,"}
    yield _by_row(
        "Lengths in tokens, before any cut",
        {name: {**each, **each["lengths"]} for name, each in features.items()},
        lengths | {"Longest": "longest:,", "Limit": "length_limit:,"},
    )
    ids = {"Highest id": "highest_id:,", "Vocabulary": "vocab_size:,"}
    ids |= {"Embedding rows": "embedding_rows:,", "Unknown": "unknown_rate:.2%"}
    yield _by_row("Ids", features, ids | {"Pieces a word": "pieces_per_word:.2f"})
    shares = {
        f"{mode}.{row['feature']}": {**split, **split["features"][row["feature"]]}
        for mode, split in splits.items()
        for row in split["rows"]
    }
    if shares:
        columns = {"Tokens trained on": "trained_share:.1%", "Examples cut": "cut_share:.1%"}
        yield _by_row("Templates and tags", shares, columns)
    if "train" in splits:
        batches = splits["train"]["batches"]
        yield _batches(batches)
        if batches["token_budgets"]:
            same = {"Same peak memory": "same_peak_memory:,"}
            same |= {"Same average batch": "same_average_batch:,"}
            columns = {"Replaces sentences": "sentences:,", **same}
            yield _by_row("From sentences to tokens", batches["token_budgets"], columns)
        if phases := splits["train"].get("phases"):
            yield _phases(phases)


def _phases(phases: list[Figures]) -> ReportTable:
    rows = []
    for number, phase in enumerate(phases):
        updates = f"{phase['updates']:,}" + " an epoch" * phase["is_endless"]
        first = [f"Phase {number}", f"{phase['first_update']:,}", updates]
        for name, own in phase["corpora"].items():
            shares = [f"{own[key]:.1%}" for key in ("share", "token_share")]
            rows.append([*first, name, *shares, f"{own['passes']:,.2f}"])
            first = [""] * len(first)
    header = ["", "From update", "Updates", "Corpus", "Examples", "Tokens", "Passes"]
    return ReportTable("Phases, with estimated updates", header, rows)


def finished_rows(report: Figures) -> list[tuple[str, str]]:
    """Where each row comes from, and its tokens. Those of eval are made as training's are."""
    splits = report["splits"]
    return [
        (f"{mode}.{row['feature']}, {row['file']}:{row['line']}", row["text"])
        for mode in splits
        if mode != "eval" or "train" not in splits
        for row in splits[mode]["rows"]
    ]


def _by_row(title: str, rows: dict[str, Figures], columns: dict[str, str]) -> ReportTable:
    """Each column is a key and its format, parted by a colon."""

    def cell(figures: Figures, key: str, spec: str) -> str:
        return "" if figures.get(key) is None else format(figures[key], spec)

    cells = [
        [name, *(cell(figures, *column.split(":")) for column in columns.values())]
        for name, figures in rows.items()
    ]
    return ReportTable(title, ["", *columns], cells)


def _examples(splits: Figures) -> ReportTable:
    counts: dict[str, dict[str, int]] = {}
    for mode, split in splits.items():
        own = {"read": split["examples"], "kept": split["kept"]}
        own |= {f"dropped as {why}": each["count"] for why, each in split["dropped"].items()}
        own |= {f"kept, {how}": each["count"] for how, each in split["noted"].items()}
        for label, count in own.items():
            counts.setdefault(label, dict.fromkeys(splits, 0))[mode] = count
    return _by_row("Examples", counts, {mode: f"{mode}:," for mode in splits})


def _batches(figures: Figures) -> ReportTable:
    largest = figures["largest_device_batch"]
    shape = " x ".join(map(str, largest["shape"]))
    rows = [
        ["Updates an epoch", f"{figures['updates_per_epoch']:,}"],
        ["Examples or windows an update", f"{figures['rows_per_update']:,.1f}"],
        *(
            [f"Real tokens an update, {name}", f"{tokens:,.0f}"]
            for name, tokens in figures["tokens_per_update"].items()
        ),
        *([f"Padding, {name}", f"{share:.1%}"] for name, share in figures["padding"].items()),
        ["Steps an update", f"{figures['steps_per_update']:,.1f}"],
        [f"Largest device batch, {largest['feature']}", f"{shape} = {largest['tokens']:,}"],
    ]
    devices = f"{figures['replicas']} device{'s' * (figures['replicas'] > 1)}"
    return ReportTable("Training batches", ["", f"On {devices}"], rows)
