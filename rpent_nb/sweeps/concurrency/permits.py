"""Decide when a run may send its next model request: after a rate limit, and near the cost limit.

A run asks for a permit only while its provider is `held`, or if the sweep has a cost limit.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

from rpent_nb.sweeps.concurrency.needs import EpisodeNeeds
from rpent_nb.sweeps.concurrency.slots import OpenAttempt
from rpent_nb.sweeps.schedule import Budget

_FIRST_GAP_S = 0.25  # The time between requests once a rate limit has been waited out.
_LONGEST_GAP_S = 4.0  # Each further rate limit doubles the gap, up to this.
_GAP_DECAY = 0.95  # Each request shortens it, so 14 requests undo one doubling.
_SHORTEST_GAP_S = 0.02  # Below this, requests need no permit any more.


@dataclass
class _RateLimit:
    """The pace of one provider's requests. Its times are by `time.monotonic`.

    Attributes:
        until: When the wait that the provider asked for is over.
        gap_s: The time between permits after that.
        next_permit: When the next one is due.
        gives_up_at: When to stop holding requests, unless a reply comes first.
    """

    until: float
    gap_s: float = _FIRST_GAP_S
    next_permit: float = 0.0
    gives_up_at: float = math.inf


class RateLimits:
    """Holds all requests to a provider that has refused one, and then lets them go one by one.

    If the provider answers nothing for `rate_limit_wait_s`, each run is left to its own retries.
    """

    def __init__(self) -> None:
        self._limits: dict[str, _RateLimit] = {}

    @property
    def held(self) -> frozenset[str]:
        """The providers whose requests need a permit."""
        return frozenset(self._limits)

    def note_refusal(self, needs: EpisodeNeeds, wait_s: float, now: float) -> None:
        """Learn that a provider wants no request for `wait_s` seconds."""
        limit = self._limits.setdefault(needs.provider, _RateLimit(until=now))
        if now > limit.until:  # Otherwise the request was sent before the wait began.
            limit.gap_s = min(2 * limit.gap_s, _LONGEST_GAP_S)
        limit.until = max(limit.until, now + min(wait_s, needs.rate_limit_wait_s))
        limit.gives_up_at = min(limit.gives_up_at, now + needs.rate_limit_wait_s)

    def note_reply(self, provider: str) -> None:
        """Learn that a provider has answered a request."""
        if limit := self._limits.get(provider):
            limit.gives_up_at = math.inf

    def is_waiting(self, provider: str, now: float) -> bool:
        """Return whether the wait that a provider asked for is still being kept."""
        limit = self._limits.get(provider)
        return limit is not None and now < min(limit.until, limit.gives_up_at)

    def take_permit(self, provider: str, now: float, *, is_only_run: bool = False) -> bool:
        """Return whether a request may be sent now. If so, the next must keep its distance."""
        if (limit := self._limits.get(provider)) is None or now >= limit.gives_up_at:
            return True
        if now < limit.until or (now < limit.next_permit and not is_only_run):
            return False
        limit.next_permit = now + limit.gap_s
        limit.gap_s *= _GAP_DECAY
        if limit.gap_s < _SHORTEST_GAP_S:
            del self._limits[provider]
        return True


class SpendingGuard:
    """Keeps the episodes in flight from spending more than one episode's cost past the limit.

    A request is permitted while the limit would hold even if it, and every request that is
    unanswered, cost as much as the dearest reply so far. One episode at a time, the *leader*, needs
    no such room, so that the last of the money finishes episodes.

    Args:
        budget: The limit, and what the attempts that have ended cost.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._dearest_usd: dict[str, float] = {}
        self._leader: OpenAttempt | None = None

    def note_request(self, attempt: OpenAttempt) -> None:
        """Learn what an attempt's last reply cost, when it asks for its next permit."""
        if attempt.permitted_at_usd is not None and attempt.cost_usd > attempt.permitted_at_usd:
            config, reply_usd = attempt.entry.config, attempt.cost_usd - attempt.permitted_at_usd
            self._dearest_usd[config] = max(self._dearest_usd.get(config, 0), reply_usd)

    def note_departure(self, attempt: OpenAttempt) -> None:
        """Learn that an attempt has lost its worker. The others must not wait for it to end."""
        if attempt is self._leader:
            self._leader = None

    def allows(self, attempt: OpenAttempt, attempts: Collection[OpenAttempt]) -> bool:
        """Return whether an attempt may send a request, given all the open ones."""
        if self._budget.limit is None or not attempt.may_pause:
            return True
        room_usd = self._room_usd(attempts)
        if self._leader not in attempts and room_usd > 0:
            waiting = (one for one in attempts if one.may_pause and one.asked_at is not None)
            self._leader = max(waiting, key=lambda one: one.cost_usd, default=attempt)
        unanswered = [a for a in attempts if a.asked_at is None and a.permitted_at_usd is not None]
        reserved_usd = sum(self._reply_usd(one.entry.config) for one in (attempt, *unanswered))
        return attempt is self._leader or reserved_usd <= room_usd

    def is_exhausted(self, attempts: Collection[OpenAttempt]) -> bool:
        """Return whether the limit is reached and the leader has ended, so no permit will come."""
        return self._leader not in attempts and self._room_usd(attempts) <= 0

    def _room_usd(self, attempts: Collection[OpenAttempt]) -> float:
        return self._budget.room_usd(sum(one.cost_usd for one in attempts))

    def _reply_usd(self, config: str) -> float:
        """Return the cost to allow for a reply: before any is seen, that of a whole episode."""
        return self._dearest_usd.get(config, self._budget.mean_cost(config))
