"""How long texts are cut into windows."""

from typing import Literal

from tfseq.support.settings import Count, Natural, Section


class Windows(Section):
    # Every id counts: the question, the marks and the stretch of text.
    length: Count = 384
    # The tokens of text that a window shares with the one before it.
    overlap: Natural = 128
    layout: Literal["flat", "stacked"] = "flat"
    # Pad to `length` and to each `max_per_token`, instead of to the batch's longest.
    pad_to_length: bool = False
