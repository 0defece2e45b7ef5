"""The training script: `python -m tfseq.train` is `tfseq train`."""

import sys

from tfseq import cli

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    cli.main()
