"""The retry policy for failed model requests: wait and send again, or end the run."""

import asyncio
from typing import NoReturn

from rpent_nb.errors import RunEnded
from rpent_nb.planners.common.faults import ProviderFailure
from rpent_nb.runner.planner_toolkit import PlannerToolkit

_SHORTEST_WAIT_S = 0.5
_LONGEST_BACKOFF_S = 30
_LONGEST_RETRY_AFTER_S = 60  # Caps `Retry-After`, except while the allowance for rate limits lasts.


def backoff_s(attempt: int) -> float:
    """Return the exponential backoff before a retry, in seconds. `attempt` counts from 1."""
    return min(_SHORTEST_WAIT_S * 2 ** min(attempt - 1, 10), _LONGEST_BACKOFF_S)


class Retries:
    """Decides whether one run's failed requests are retried, and waits between attempts.

    The run's clock is stopped during a wait, so that a provider's fault does not become a timeout.
    Rate limits are first waited out, for up to `rate_limit_wait_s` in total. After that they are
    retried `max_retries` times in a row, like any other transient fault.

    Args:
        toolkit: The run's toolkit.
        server: The provider's name or URL, for error messages.
        always_waits: Whether to wait out rate limits by default in the `tools` policy mode too.
    """

    def __init__(self, toolkit: PlannerToolkit, server: str, *, always_waits: bool = False) -> None:
        self._toolkit = toolkit
        self._server = server
        options = toolkit.options
        waits = always_waits or options.policy_mode != "tools"
        self._rate_limit_allowance_s = options.planner_timeout_s if waits else 0
        if options.rate_limit_wait_s is not None:
            self._rate_limit_allowance_s = options.rate_limit_wait_s
        self._waits = self._retries = 0

    def reset(self) -> None:
        """Reset the count of consecutive failures."""
        self._waits = self._retries = 0

    async def wait_or_end(self, failure: ProviderFailure, *, was_retried: bool = False) -> None:
        """Wait until a failed request should be sent again, or end the run.

        Args:
            failure: Why the request failed.
            was_retried: Whether an agent SDK has already used up the retries for it.

        Raises:
            RunEnded: For a refusal or a context overflow.
            PlannerError: For any other fault that is permanent, or has no retry left.
        """
        self._waits += 1
        seconds = max(failure.retry_after_s or backoff_s(self._waits), _SHORTEST_WAIT_S)
        may_retry = not was_retried and self._retries < self._toolkit.options.max_retries
        if failure.kind == "rate_limit" and self._rate_limit_allowance_s > 0:
            seconds = min(seconds, self._rate_limit_allowance_s)
            self._rate_limit_allowance_s -= seconds
        elif failure.kind in ("passing", "rate_limit") and may_retry:
            self._retries += 1
            seconds = min(seconds, _LONGEST_RETRY_AFTER_S)
        else:
            self.end(failure)
        await self._sleep(seconds, failure)

    async def follow_agent(self, failure: ProviderFailure, seconds: float = 0) -> None:
        """Account for a retry that an agent SDK makes itself, or end the run if it can't succeed.

        Args:
            failure: Why the request failed.
            seconds: How long the agent will wait before it retries, or 0 if it does not say.

        Raises:
            RunEnded: For a refusal or a context overflow.
            QuotaError: If the account's quota is exhausted.
        """
        if failure.kind in ("quota", "context_window", "refusal"):
            self.end(failure)
        self._retries += 1
        if failure.kind == "rate_limit":
            self._rate_limit_allowance_s -= seconds
        longest_s = max(self._rate_limit_allowance_s, _LONGEST_RETRY_AFTER_S)
        await self._sleep(min(seconds, longest_s), failure)

    def end(self, failure: ProviderFailure) -> NoReturn:
        """End the run because of a failure.

        Raises:
            RunEnded: For a refusal or a context overflow, which is recorded as a limit.
            PlannerError: For any other failure, which is the provider's.
        """
        if failure.kind == "refusal":
            self._toolkit.report_limit("refusal", f"The model declined: {failure.message}")
        elif failure.kind == "context_window":
            why = f"The conversation outgrew the model's context window: {failure.message}"
            self._toolkit.report_limit("context_window", why)
        else:
            raise failure.as_error(self._server)
        raise RunEnded(failure.kind)

    async def _sleep(self, seconds: float, failure: ProviderFailure) -> None:
        # An agent that does not say how long it waits still heeds `Retry-After`.
        wait_s = seconds or failure.retry_after_s
        if failure.kind == "rate_limit":
            self._toolkit.report_rate_limit(wait_s or backoff_s(self._retries))
        self._toolkit.report_retry(failure.problem, str(failure.as_error(self._server)), wait_s)
        with self._toolkit.off_the_clock():
            await asyncio.sleep(seconds)
