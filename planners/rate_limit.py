"""Every planner waits out HTTP 429 alike."""

import asyncio
import contextlib
from typing import Any

from rpent_nb.planner_toolkit import PlannerToolkit

TOO_MANY_REQUESTS = 429
_LONGEST_GUESS_S = 30


def backoff_s(attempt: int) -> float:
    """How long to wait before the first, second or a later retry, if the server does not say."""
    return min(2 ** min(attempt, 10) / 4, _LONGEST_GUESS_S)


class RateLimit:
    """The waits are off the run's clock. A quota that is spent never recovers, so together they
    may last only `rate_limit_wait_s`.

    Args:
        always: Wait by default in any policy mode, and not only in code mode.
    """

    def __init__(self, toolkit: PlannerToolkit, *, always: bool = False) -> None:
        options, self._toolkit = toolkit.options, toolkit
        self._left_s = options.planner_timeout_s if always or options.policy_mode != "tools" else 0
        if options.rate_limit_wait_s is not None:
            self._left_s = options.rate_limit_wait_s
        self._attempts, self._retry_after = 0, ""

    @property
    def hooks(self) -> dict[str, list[Any]]:
        """For an SDK's HTTP client. They keep it from waiting by itself, on the run's clock."""

        async def on_response(response: Any) -> None:
            if response.status_code == TOO_MANY_REQUESTS and self._left_s > 0:
                response.headers["x-should-retry"] = "false"
                self._retry_after = response.headers.get("Retry-After", "")

        return {"response": [on_response]}

    async def wait(self, status: int | None, seconds: float | None = None) -> bool:
        """After a failed request: wait and return True, if it is to be sent again.

        `seconds` are those of a wait that an SDK has already begun.
        """
        if status != TOO_MANY_REQUESTS or self._left_s <= 0:
            return False
        if seconds is None:
            self._attempts += 1
            seconds = backoff_s(self._attempts)
            with contextlib.suppress(ValueError):  # It may be a date.
                seconds = max(backoff_s(1), float(self._retry_after or seconds))
        seconds = min(seconds, self._left_s)
        self._left_s -= seconds
        self._toolkit.log(f"HTTP {status}: waiting {seconds:g} s")
        with self._toolkit.off_the_clock():
            await asyncio.sleep(seconds)
        return True
