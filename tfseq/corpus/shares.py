"""How many examples each corpus gives to an epoch, in position format 3."""

from collections.abc import Sequence
from fractions import Fraction

# So that the last digit of a power, which differs between processors, decides nothing.
_DIGITS = 12


def epoch_quotas(
    sizes: Sequence[int], weights: Sequence[float | None], temperature: float | None
) -> list[Fraction]:
    """They add up to the sizes of the corpora that are used: all but those of weight 0."""
    used = [size * (weight != 0) for size, weight in zip(sizes, weights, strict=True)]
    # Training refuses an empty corpus, once it has these to open the split with.
    if not (temperature or any(weights)) or not any(used):
        return list(map(Fraction, used))
    if temperature:
        powers = ((size / max(used)) ** (1 / temperature) for size in used)
        shares = [Fraction(f"{each:.{_DIGITS}g}") for each in powers]
    else:
        shares = [Fraction(str(weight)) for weight in weights]
    return [share / sum(shares) * sum(used) for share in shares]
