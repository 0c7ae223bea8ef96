"""Call RPent's environment server, and check what it sends back."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import SimulatorError, ToolError, UsageError, short_repr
from rpent_nb.robots.perception.rpc_client import CallRefused, RpcClient

_GREETING_TIMEOUT_S = 10  # A server that is up says at once what it serves.
_HOW_TO_START = (
    "Start RPent's env_server.py with --transport http, and give the address that it prints. "
    "Its --transport socket sends pickles, which is unsafe, and is not supported."
)


class EnvServerClient:
    """A client for one environment server. It keeps no connection open.

    Args:
        url: The server's address.
        timeout_s: The longest time to wait for an answer.

    Attributes:
        label: Names the server, as the subject of a sentence. It holds no credentials.
    """

    def __init__(self, url: str, timeout_s: float) -> None:
        self.url, self.timeout_s = url, timeout_s
        self.label = self._rpc(timeout_s).label

    @classmethod
    def of(cls, episode_options: Mapping[str, Any]) -> Self:
        """Return the client that a task's `EndpointOptions` describe."""
        return cls(episode_options["env_endpoint"], episode_options["env_timeout_s"])

    def launch_arguments(self) -> Mapping[str, Any]:
        """Ask which episode the server was started with. Nothing moves.

        Raises:
            UsageError: If no environment server answers at the address.
        """
        rpc = self._rpc(min(self.timeout_s, _GREETING_TIMEOUT_S), "the limit for a first answer")
        try:
            arguments = rpc.call(("env.get_env_meta",))
            if not isinstance(arguments, dict):
                raise rpc.error("describes no episode", f"it sent {short_repr(arguments)}")
        except ToolError as error:
            raise UsageError(f"{error} {_HOW_TO_START}") from None
        return arguments

    def call(self, method: str, /, *arguments: Any, timeout_s: float | None = None) -> Any:
        """Call one of the server's `env.` methods, and return its result.

        Raises:
            UnknownMethodError: If the server lacks that method.
            RefusedError: If it answers with another error.
            SimulatorError: If it can't be reached, is too slow, or breaks the protocol.
        """
        try:
            return self._rpc(timeout_s or self.timeout_s).call((f"env.{method}",), *arguments)
        except CallRefused as error:
            kind = UnknownMethodError if error.is_unknown_method else RefusedError
            raise kind(str(error)) from None
        except ToolError as error:
            raise SimulatorError(str(error)) from None

    def numbers(self, value: object, shape: tuple[int, ...], name: str) -> Floats:
        """Return a part of an answer as a float64 array.

        Args:
            value: What the server sent.
            shape: The shape that it must have.
            name: What to call it in an error.

        Raises:
            SimulatorError: Unless it is an array of finite numbers with that shape.
        """
        try:
            array = np.asarray(value)
        except ValueError:  # Its lists differ in length.
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise self.bad_answer(f"{name} is {short_repr(value)}, not numbers")
        if array.shape != shape:
            raise self.bad_answer(f"{name} has the shape {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            raise self.bad_answer(f"{name} holds NaN or infinity")
        return array.astype(np.float64)

    def field(self, answer: object, key: str, shape: tuple[int, ...]) -> Floats:
        """Return one array of an answer that is a dictionary, checked as `numbers` does."""
        if not isinstance(answer, dict) or key not in answer:
            raise self.bad_answer(f"it has no {key}")
        return self.numbers(answer[key], shape, key)

    def parts(self, answer: object, count: int, name: str) -> list[Any]:
        """Return an answer that must be a list of `count` parts, or raise `SimulatorError`."""
        if not isinstance(answer, list) or len(answer) != count:
            raise self.bad_answer(f"{name} is not a list of {count} parts")
        return answer

    def bad_answer(self, problem: str) -> SimulatorError:
        """Return the error for an answer that can't be used."""
        return SimulatorError(*self._rpc(self.timeout_s).error("sent a bad answer", problem).args)

    def _rpc(self, timeout_s: float, limit: str = "--env-timeout-s") -> RpcClient:
        return RpcClient("environment", self.url, timeout_s, kind="server", timeout_flag=limit)


class RefusedError(SimulatorError):
    """The server is alive, and answered a call with an error."""


class UnknownMethodError(RefusedError):
    """The server lacks a method, as its older and newer versions do."""
