"""Where messages go: the library's logger, and the command line's console."""

import logging

import rich.console

logger = logging.getLogger("tfseq")
console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False)
