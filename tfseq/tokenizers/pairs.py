"""The special tokens that a model expects around a pair of texts."""

import dataclasses

# A special token's id and type id.
Mark = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class PairLayout:
    """`before`, the first text, `between`, the second text, `after`."""

    before: tuple[Mark, ...]
    between: tuple[Mark, ...]
    after: tuple[Mark, ...]
    # The type ids of the two texts.
    types: tuple[int, int] = (0, 1)

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self.before + self.between + self.after
