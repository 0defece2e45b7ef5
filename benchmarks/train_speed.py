"""Runs `tfseq train` of this checkout and of another in turn, and prints the ratio of their speeds.

python benchmarks/train_speed.py path/to/other/checkout config.yaml [flags of tfseq train]
"""

import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile

HERE = pathlib.Path(__file__).resolve().parents[1]
ROUNDS, UPDATES = 2, 100


def tokens_a_second(checkout, config, flags):
    """Of the last progress line, which leaves out the tracing."""
    with tempfile.TemporaryDirectory() as folder:
        train = ["train", f"--config={config}", "--model_dir=model", f"--updates={UPDATES}", *flags]
        log = subprocess.run(
            [sys.executable, "-m", "tfseq", *train],
            env=os.environ | {"PYTHONPATH": str(checkout)},
            cwd=folder,
            check=True,
            capture_output=True,
            text=True,
        ).stderr
    return int(re.findall(r"([\d,]+) tokens/s", log)[-1].replace(",", ""))


def main(other, config, *flags):
    checkouts, config = (HERE, os.path.abspath(other)), os.path.abspath(config)
    rounds = [[tokens_a_second(each, config, flags) for each in checkouts] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"Tokens/s: {ours:,.0f} here and {theirs:,.0f} there, a ratio of {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
