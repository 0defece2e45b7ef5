"""The report as one HTML page, which loads nothing and runs no script."""

import html
from collections.abc import Iterable

from tfseq.errors import visible
from tfseq.report.figures import Figures
from tfseq.report.finished_rows import LEGEND
from tfseq.report.tables import ReportTable, filter_lines, finished_rows, tables, verdict

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>tfseq check</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin: 1.8rem 0 .5rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #8884; }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
details { margin: .6rem 0; padding: .3rem .8rem; border-left: 4px solid #e5a50a; }
details.error { border-color: #e01b24; }
details.note { border-color: #3584e4; }
dt { margin-top: .5rem; font-family: monospace; font-size: .9rem; }
dd { margin-left: 1.5rem; white-space: pre-wrap; }
dd > span { opacity: .65; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem; }
figure { margin: 0; }
svg { fill: currentColor; font-size: 11px; }
rect { fill: #3584e4; }
rect.over { fill: #e01b24; }
</style>
"""
_WIDTH, _HEIGHT, _MARGIN = 320, 110, 16


def as_html(report: Figures, title: str) -> str:
    plots = [
        _plot(f"{mode}.{name}", feature["lengths"], feature["length_limit"])
        for mode, split in report["splits"].items()
        for name, feature in split["features"].items()
    ]
    parts = [
        f"<h1>{verdict(report)}</h1><p>tfseq check of <code>{_text(title)}</code></p>",
        *map(_finding, report["findings"]),
        *map(_table, tables(report)),
    ]
    if phases := report["splits"].get("train", {}).get("phases"):
        parts.append(f"<h2>Shares of the tokens, by update</h2>{_plot_of_phases(phases)}")
    if rows := finished_rows(report):
        listed = (
            f"<dt>{_text(place)}</dt><dd><bdi>{_text(text)}</bdi></dd>" for place, text in rows
        )
        parts.append(f"<h2>Finished rows</h2><p>{LEGEND}.</p><dl>{''.join(listed)}</dl>")
    if plots:
        parts += [
            "<h2>Examples by length in tokens</h2><p>Red bars are past the limit.</p>",
            f'<div class="plots">{"".join(plots)}</div>',
        ]
    return _HEAD + "\n".join(parts) + "\n</html>\n"


def _text(text: str) -> str:
    return html.escape(visible(text))


def _finding(finding: Figures) -> str:
    places = "".join(
        f"<dt>{_text(place['file'])}:{place['line']}</dt>"
        + "".join(
            f"<dd><span>{_text(name)}:</span> <bdi>{_text(text)}</bdi></dd>"
            for name, text in place["text"].items()
        )
        for place in finding["places"]
    )
    level = finding["level"]
    remedy = "\n".join(map(_text, filter_lines(finding)))
    return (
        f'<details class="{level}"{" open" * (level == "error")}><summary><b>{level}</b> in '
        f"data.{finding['split']}: {_text(finding['message'])}</summary><dl>{places}</dl>"
        f"{remedy and f'<pre>{remedy}</pre>'}</details>"
    )


def _table(table: ReportTable) -> str:
    def row(cells: Iterable[str], tag: str = "td") -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = row(table.header, "th") + "".join(map(row, table.rows))
    return f'<h2>{_text(table.title)}</h2><div class="scroll"><table>{body}</table></div>'


def _plot(name: str, lengths: Figures, limit: int | None) -> str:
    """A histogram, in which bars past the length limit are red."""
    bars, width = lengths["bars"], lengths["bar_width"]
    step, shapes = _WIDTH / len(bars), []
    for number, count in enumerate(bars):
        low, height = number * width, max(_HEIGHT * count / max(bars), 1 if count else 0)
        high = lengths["longest"] if number == len(bars) - 1 else low + width - 1
        over = ' class="over"' if limit and low > limit else ""
        shapes.append(
            f'<rect{over} x="{number * step:.1f}" y="{_MARGIN + _HEIGHT - height:.1f}" '
            f'width="{step * 0.9:.1f}" height="{height:.1f}">'
            f"<title>{low} to {high} tokens: {count:,} examples</title></rect>"
        )
    shapes += [
        f'<text x="{number * step:.1f}" y="{2 * _MARGIN + _HEIGHT - 3}">{number * width}</text>'
        for number in range(0, len(bars) - len(bars) // 12, len(bars) // 6 + 1)
    ]
    return (
        f"<figure><figcaption>{_text(name)}</figcaption>"
        f'<svg role="img" aria-label="Lengths of {_text(name)}" '
        f'viewBox="0 0 {_WIDTH} {2 * _MARGIN + _HEIGHT}">{"".join(shapes)}'
        f'<text x="{_WIDTH}" y="{_MARGIN - 4}" text-anchor="end">highest bar: {max(bars):,}</text>'
        "</svg></figure>"
    )


def _plot_of_phases(phases: list[Figures]) -> str:
    """A column for each phase, the wider the longer it is, in which each corpus has a band."""
    names = list(dict.fromkeys(name for phase in phases for name in phase["corpora"]))
    total, width, left, shapes = sum(each["updates"] for each in phases), 2 * _WIDTH, 0.0, []
    for phase in phases:
        # Even the shortest phase has room for its labels.
        own, top = width * (0.5 * phase["updates"] / total + 0.5 / len(phases)), 0.0
        for name, figures in phase["corpora"].items():
            height = _HEIGHT * figures["token_share"]
            label = f"{_text(name)} {figures['token_share']:.0%}"
            shapes.append(
                f'<rect x="{left:.1f}" y="{top:.1f}" width="{own - 2:.1f}" height="{height:.1f}" '
                f'style="fill: hsl({210 + 137 * names.index(name)} 60% 55%)">'
                f"<title>{label}</title></rect>"
            )
            if height > _MARGIN - 4:
                shapes.append(f'<text x="{left + 4:.1f}" y="{top + 12:.1f}">{label}</text>')
            top += height
        shapes.append(
            f'<text x="{left:.1f}" y="{_HEIGHT + _MARGIN - 3}">{phase["first_update"]:,}</text>'
        )
        left += own
    return (
        '<figure><svg role="img" aria-label="Shares of the tokens in each phase" '
        f'viewBox="0 0 {width} {_HEIGHT + _MARGIN}">{"".join(shapes)}</svg></figure>'
    )
