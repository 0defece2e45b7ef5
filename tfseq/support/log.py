"""Where messages go: the library's logger, and the command line's console."""

import logging

import rich.console

from tfseq.errors import visible_lines


def _made_visible(record: logging.LogRecord) -> bool:
    """Messages quote paths and texts, whose escape codes must reach no handler's terminal."""
    record.msg, record.args = visible_lines(record.getMessage()), None
    return True


logger = logging.getLogger("tfseq")
logger.addFilter(_made_visible)
console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False)
