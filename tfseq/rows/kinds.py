"""The one place where a config's `task` and `windows` choose how rows are made."""

from typing import Literal

from tfseq.rows.base import RowMaker
from tfseq.rows.qa.questions import SIDES, QuestionRows
from tfseq.rows.sequences import SequenceRows
from tfseq.rows.windows.documents import DocumentRows

TaskName = Literal["translation", "qa"]

# The text features that each task needs.
TEXTS_OF_TASK: dict[TaskName, tuple[str, ...]] = {"translation": ("source", "target"), "qa": SIDES}


def row_maker_for(task: TaskName | None, has_windows: bool) -> type[RowMaker]:
    if task == "qa":
        return QuestionRows
    return DocumentRows if has_windows else SequenceRows
