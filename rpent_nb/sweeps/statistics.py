"""Intervals and tests, for counts of solved episodes. All are two-sided, at 95%."""

import math

_Z = 1.959963984540054  # The 97.5th percentile of the standard normal distribution.


def wilson(solved: int, total: int) -> tuple[float, float]:
    """Return Wilson's score interval (low, high) for a success rate, or NaNs if `total` is 0."""
    if not total:
        return math.nan, math.nan
    centre = (solved + _Z**2 / 2) / (total + _Z**2)
    half = _Z / (total + _Z**2) * math.sqrt(solved * (total - solved) / total + _Z**2 / 4)
    low = centre - half if solved else 0.0
    high = centre + half if solved < total else 1.0
    return low, high


def paired_interval(both: int, only_a: int, only_b: int, neither: int) -> tuple[float, float]:
    """Return the interval (low, high) for a's success rate minus b's, on paired episodes.

    This is method 10 of Newcombe (1998), Stat. Med. 17, 2635. The arguments count the pairs by
    which side solved them. With no pairs, both ends are NaN.
    """
    total = both + only_a + only_b + neither
    a, b = both + only_a, both + only_b
    if not total:
        return math.nan, math.nan
    cross = both * neither - only_a * only_b
    spread = a * (total - a) * b * (total - b)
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


def unpaired_interval(a: int, total_a: int, b: int, total_b: int) -> tuple[float, float]:
    """Return the interval (low, high) for a's success rate minus b's, on independent episodes.

    It combines the two Wilson intervals, as Newcombe's hybrid score method does. `a` and `b` count
    the solved episodes. If a total is 0, both ends are NaN.
    """
    if not (total_a and total_b):
        return math.nan, math.nan
    rate_a, rate_b = a / total_a, b / total_b
    (a_low, a_high), (b_low, b_high) = wilson(a, total_a), wilson(b, total_b)
    return (
        rate_a - rate_b - math.hypot(rate_a - a_low, b_high - rate_b),
        rate_a - rate_b + math.hypot(a_high - rate_a, rate_b - b_low),
    )


def fisher(a: int, total_a: int, b: int, total_b: int) -> float:
    """Return the p-value of Fisher's exact test. The arguments are as for `unpaired_interval`."""
    from scipy.stats import fisher_exact

    return float(fisher_exact([[a, total_a - a], [b, total_b - b]]).pvalue)


def mcnemar(only_a: int, only_b: int) -> float:
    """Return the p-value of McNemar's exact test, from the counts of pairs that disagree."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)))
