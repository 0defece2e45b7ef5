"""The report in a terminal. The findings come last, where they stay in sight."""

import rich.box
import rich.console
import rich.table
from rich.text import Text

from tfseq.errors import visible
from tfseq.report.figures import Figures
from tfseq.report.finished_rows import LEGEND
from tfseq.report.tables import filter_lines, finished_rows, tables, verdict

_COLORS = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_SHOWN_PLACES = 3
_BLOCKS = " ▁▂▃▄▅▆▇█"


def print_report(report: Figures) -> None:
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    for title, header, rows in tables(report):
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
        for place, name in enumerate(header):
            table.add_column(name, justify="right" if place else "left", no_wrap=not place)
        for row in rows:
            table.add_row(*(Text(visible(cell)) for cell in row))
        console.print(Text(title, "bold"), table)
    if console.encoding.startswith("utf"):
        for name, feature in report["splits"].get("train", {}).get("features", {}).items():
            console.print(f"Lengths of {visible(name)}: {_sketch(feature['lengths'])}")

    def say(*parts: str | Text | tuple[str, str]) -> None:
        console.print(Text.assemble(*parts), soft_wrap=True)

    if finished := finished_rows(report):
        say(("\nFinished rows", "bold"), f": {LEGEND}")
    for origin, text in finished:
        tokens = Text(visible(text))
        tokens.highlight_regex("⟦.*?⟧", "green")
        say((f"  {visible(origin)}\n    ", "dim"), tokens)
    for finding in report["findings"]:
        level = (f"\n{finding['level']}", _COLORS[finding["level"]])
        say(level, f": data.{finding['split']}: {visible(finding['message'])}")
        for place in finding["places"][:_SHOWN_PLACES]:
            say(f"  {visible(place['file'])}:{place['line']}")
            for name, text in place["text"].items():
                say((f"    {visible(name)}: ", "dim"), visible(text))
        for line in filter_lines(finding):
            say(f"  {visible(line)}")
    say((f"\n{verdict(report)}", "bold"))


def _sketch(lengths: Figures) -> str:
    bars = lengths["bars"]
    blocks = "".join(_BLOCKS[-(-count * 8 // max(bars))] for count in bars)
    return f"0 {blocks} {len(bars) * lengths['bar_width'] - 1}"
