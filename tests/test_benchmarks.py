"""The stopwatch and the ratios of benchmarks/, on contestants whose figures are known."""

import json
import pathlib
import subprocess
import sys

import pytest

BENCHMARKS = pathlib.Path(__file__).parents[1] / "benchmarks"
# A hundred batches of 7 pairs, of which the first takes 300 seconds on a clock of its own.
CONTESTANT = """
import sys, time
now = 1.0
time.time = time.perf_counter = time.monotonic = lambda: now
import measure
def build(job):
    global now
    now += 300
    for _ in range(100):
        yield 7, 30, 40
        now += 0.25
measure.run(build, tuple, reads_ahead=sys.argv[2] == "True")
"""


def figures_of(reads_ahead=False, **fields):
    job = dict.fromkeys(("source", "target", "folder", "store", "tokenizer"), "")
    job |= {"epochs": 1, "launched": 0, **fields}
    command = [sys.executable, "-c", CONTESTANT, json.dumps(job), str(reads_ahead)]
    return json.loads(subprocess.check_output(command, cwd=BENCHMARKS / "contestants"))


@pytest.mark.parametrize(
    ("fields", "pairs"),
    [
        ({}, 700),
        ({"most_batches": 1}, 7),
        ({"most_batches": 3}, 21),
        ({"seconds": 0, "lap": 100}, 105),
        ({"seconds": 60, "lap": 100}, 700),
    ],
)
def test_where_a_run_stops(fields, pairs):
    assert figures_of(True, **fields)["pairs"] == pairs


def test_the_first_batch_is_on_the_clock_only_of_one_that_reads_ahead():
    assert figures_of(True)["seconds"] - figures_of(False)["seconds"] == pytest.approx(300)


def test_ratios_are_of_medians_and_within_rounds(monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import rounds

    class Scripted:
        def measure(self, rates):
            return {"pairs/s": next(rates)}

    runs = {"fast": {"rates": iter([60, 100, 90])}, "slow": {"rates": iter([20, 10, 15])}}
    rounds.print_ratios(rounds.medians(Scripted(), runs, 3), "pairs/s", [("fast", "slow")])
    assert "| fast | slow | 6.00 | 3.00 | 10.00 |" in capsys.readouterr().out
