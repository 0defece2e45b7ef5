"""What `tfseq check` finds in a corpus, and how that is shown."""

from tfseq.report.check import check, log_short_form
from tfseq.report.page import as_html
from tfseq.report.terminal import print_report

__all__ = ["as_html", "check", "log_short_form", "print_report"]
