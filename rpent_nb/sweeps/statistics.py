"""Intervals and a test, for counts of solved episodes. All are two-sided, at 95%."""

import math

_Z = 1.959963984540054


def wilson(solved: int, total: int) -> tuple[float, float]:
    """Wilson's score interval for a success rate. It is NaN if nothing was run."""
    if not total:
        return math.nan, math.nan
    centre = (solved + _Z**2 / 2) / (total + _Z**2)
    half = _Z / (total + _Z**2) * math.sqrt(solved * (total - solved) / total + _Z**2 / 4)
    return centre - half if solved else 0.0, centre + half if solved < total else 1.0


def paired_interval(both: int, only_a: int, only_b: int, neither: int) -> tuple[float, float]:
    """For the rate of a less that of b: method 10 of Newcombe (1998), Stat. Med. 17, 2635."""
    total, a, b = both + only_a + only_b + neither, both + only_a, both + only_b
    if not total:
        return math.nan, math.nan
    cross, spread = both * neither - only_a * only_b, a * (total - a) * b * (total - b)
    corrected = max(cross - total / 2, 0) if cross > 0 else cross
    phi = corrected / math.sqrt(spread) if spread else 0
    (a_low, a_high), (b_low, b_high) = wilson(a, total), wilson(b, total)

    def combined(one: float, other: float) -> float:
        return math.sqrt(max(one**2 - 2 * phi * one * other + other**2, 0))

    difference = (a - b) / total
    return (
        difference - combined(a / total - a_low, b_high - b / total),
        difference + combined(a_high - a / total, b / total - b_low),
    )


def mcnemar(only_a: int, only_b: int) -> float:
    """The p-value of McNemar's exact test, from the pairs that disagree."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)))
