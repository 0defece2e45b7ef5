"""Every example that training drops, as JSON Lines."""

import json
from typing import IO

import numpy as np

from tfseq.report.survey import Survey
from tfseq.support.progress import progress


def write_dropped(survey: Survey, file: IO[bytes]) -> None:
    """In the order of the files, with whole texts."""
    numbers = np.flatnonzero(~survey.is_kept)
    with progress("Listing what is dropped", len(numbers)) as advance:
        for number in numbers:
            index = int(survey.index[number])
            found = survey.input_fn.locate(index)
            reason = next(why for why, mask in survey.outcomes.dropped.items() if mask[number])
            record = {"reason": reason, "file": found.file, "line": found.line, "index": index}
            record |= {"fault": found.fault} if found.fault else {"text": found.text}
            # A path may hold bytes that are no UTF-8.
            line = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace")
            file.write(line + b"\n")
            advance(1)
