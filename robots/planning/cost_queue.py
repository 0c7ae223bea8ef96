"""`CostQueue`: yields candidates best first, while their expensive checks are still being made."""

from collections.abc import Iterator
from typing import Generic, TypeVar

_T = TypeVar("_T")


class CostQueue(Generic[_T]):
    """Holds checked candidates until no unchecked one can beat them.

    A search visits candidates in the order of a cheap cost, to which a check can only add. So the
    cheap cost of the next candidate is a lower bound for all that are still unchecked.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[float, _T]] = []

    def add(self, cost: float, candidate: _T) -> None:
        """Add a candidate with its full cost."""
        self._entries.append((cost, candidate))

    def pop_up_to(self, bound: float) -> Iterator[_T]:
        """Remove and yield the candidates that cost at most `bound`, cheapest first."""
        self._entries.sort(key=lambda entry: -entry[0])
        while self._entries and self._entries[-1][0] <= bound:
            yield self._entries.pop()[1]

    def count_under(self, bound: float) -> int:
        """Return how many candidates cost less than `bound`."""
        return sum(cost < bound for cost, _ in self._entries)

    def ranked(self) -> list[_T]:
        """Return the candidates that are left, cheapest first."""
        return [candidate for _, candidate in sorted(self._entries, key=lambda entry: entry[0])]
