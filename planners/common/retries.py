"""What every planner does about a failed request: wait and ask again, or end the run."""

import asyncio
from typing import NoReturn

from rpent_nb.errors import RunEnded
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.runner.planner_toolkit import PlannerToolkit

_SHORTEST_WAIT_S = 0.5
_LONGEST_GUESS_S = 30
_LONGEST_RETRY_AFTER_S = 60  # For a retry. A rate limit's allowance may be waited out whole.


def backoff_s(attempt: int) -> float:
    """How long to wait before the first, second or a later retry, if the server does not say."""
    return min(_SHORTEST_WAIT_S * 2 ** min(attempt - 1, 10), _LONGEST_GUESS_S)


class Retries:
    """Counts one run's retries. Waits are off its clock, so that no fault becomes a timeout.

    A rate limit is waited out first, for `rate_limit_wait_s` in all. Then it is retried
    `max_retries` times in a row, like any other passing fault.

    Args:
        toolkit: The run's.
        server: What to call the provider in an error.
        always_waits: Wait out rate limits by default in any policy mode, not only in code mode.
    """

    def __init__(self, toolkit: PlannerToolkit, server: str, *, always_waits: bool = False) -> None:
        options, self._toolkit, self._server = toolkit.options, toolkit, server
        waits = always_waits or options.policy_mode != "tools"
        self._allowance_s = options.planner_timeout_s if waits else 0
        if options.rate_limit_wait_s is not None:
            self._allowance_s = options.rate_limit_wait_s
        self._waits = self._retries = 0

    def reset(self) -> None:
        """A reply has come, so the next fault starts the count afresh."""
        self._waits = self._retries = 0

    async def wait_or_end(self, failure: ProviderFailure, *, was_retried: bool = False) -> None:
        """Return once the request is to be sent again.

        Args:
            failure: Why it failed.
            was_retried: Whether an agent has already used up the retries for it.

        Raises:
            RunEnded: For a refusal or an overflow.
            PlannerError: For any other fault that won't pass.
        """
        self._waits += 1
        seconds = max(failure.retry_after_s or backoff_s(self._waits), _SHORTEST_WAIT_S)
        may_retry = not was_retried and self._retries < self._toolkit.options.max_retries
        if failure.kind == "rate_limit" and self._allowance_s > 0:
            seconds = min(seconds, self._allowance_s)
            self._allowance_s -= seconds
        elif failure.kind in ("passing", "rate_limit") and may_retry:
            self._retries += 1
            seconds = min(seconds, _LONGEST_RETRY_AFTER_S)
        else:
            self.end(failure)
        await self._sleep(seconds, failure)

    async def follow_agent(self, failure: ProviderFailure, seconds: float = 0) -> None:
        """An agent will retry by itself after `seconds`. End the run if that can't succeed."""
        if failure.kind in ("quota", "context_window", "refusal"):
            self.end(failure)
        self._retries += 1
        if failure.kind == "rate_limit":
            self._allowance_s -= seconds
        await self._sleep(min(seconds, max(self._allowance_s, _LONGEST_RETRY_AFTER_S)), failure)

    def end(self, failure: ProviderFailure) -> NoReturn:
        """End the run: at a limit if the model met one, and otherwise as the provider's error."""
        if failure.kind == "refusal":
            self._toolkit.report_limit("refusal", f"The model declined: {failure.message}")
        elif failure.kind == "context_window":
            why = f"The conversation outgrew the model's context window: {failure.message}"
            self._toolkit.report_limit("context_window", why)
        else:
            raise failure.as_error(self._server)
        raise RunEnded(failure.kind)

    async def _sleep(self, seconds: float, failure: ProviderFailure) -> None:
        self._toolkit.log(f"waiting {seconds:g} s to retry: {failure.as_error(self._server)}")
        with self._toolkit.off_the_clock():
            await asyncio.sleep(seconds)
