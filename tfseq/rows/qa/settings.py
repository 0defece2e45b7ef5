"""How an answer is chosen from the windows of a question."""

from tfseq.support.settings import Count, Section


class Answers(Section):
    # In tokens.
    max_length: Count = 30
    # No answer is given when that outscores the best span by more than this. None always answers.
    no_answer_threshold: float | None = 0.0
