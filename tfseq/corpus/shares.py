"""How many examples each corpus gives to an epoch, in position format 3."""

from collections.abc import Sequence
from fractions import Fraction

# So that the last digit of a power, which differs between processors, decides nothing.
_DIGITS = 12


def epoch_quotas(
    sizes: Sequence[int],
    weights: Sequence[float | None],
    temperature: float | None,
    rates: Sequence[Fraction] | None = None,
) -> list[Fraction]:
    """They add up to the sizes of the corpora that are used: all but those of weight 0.

    With `rates`, the tokens that an example of each gives, it is tokens that are shared out.
    """
    used = [size * (weight != 0) for size, weight in zip(sizes, weights, strict=True)]
    # Training refuses a corpus that gives nothing, once it has these to open the split with.
    if not (temperature or any(weights)) or not any(used):
        return list(map(Fraction, used))
    rates = [each or Fraction(1) for each in rates or [Fraction(1)] * len(sizes)]
    shares = [Fraction(str(1 if weight is None else weight)) for weight in weights]
    if temperature:
        amounts = [size * rate for size, rate in zip(used, rates, strict=True)]
        powers = (float(each / max(amounts)) ** (1 / temperature) for each in amounts)
        shares = [
            x * Fraction(f"{power:.{_DIGITS}g}") for x, power in zip(shares, powers, strict=True)
        ]
    shares = [share / rate for share, rate in zip(shares, rates, strict=True)]
    total = sum(shares, Fraction(0)) / sum(used)
    return [share / total for share in shares]
