"""Which episode a server has. It is fixed when the server starts."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.robots.rpent_server.client import EnvServerClient


@dataclass(frozen=True)
class ServerKind:
    """One of RPent's servers.

    Attributes:
        robot: The name of the robot that drives it.
        arguments: For each launch argument that chooses its episode, our option of that meaning.
    """

    robot: str
    arguments: Mapping[str, str]

    def episode_of(self, client: EnvServerClient) -> dict[str, Any]:
        """Return the options that name a server's episode. Nothing moves.

        Raises:
            UsageError: If no server of this kind answers.
        """
        launched = client.launch_arguments()
        if launched.keys() >= self.arguments.keys():
            return {option: launched[name] for name, option in self.arguments.items()}
        for other in KINDS:
            if launched.keys() >= other.arguments.keys():
                raise UsageError(
                    f"{client.label} is for {other.robot}, not {self.robot}. "
                    f"Give --robot {other.robot}."
                )
        raise UsageError(
            f"{client.label} is for another robot: it was started with "
            f"{short_repr(sorted(launched))}. These are supported: "
            f"{', '.join(kind.robot for kind in KINDS)}."
        )

    def require(self, client: EnvServerClient, wanted: Mapping[str, Any]) -> None:
        """Raise `UsageError` unless a server has the episode that some options name."""
        served = self.episode_of(client)
        differing = {
            name: option
            for name, option in self.arguments.items()
            if option in wanted and served[option] != wanted[option]
        }
        if differing:
            mismatches = " and ".join(
                f"{option} {short_repr(served[option])}, not {short_repr(wanted[option])}"
                for option in differing.values()
            )
            flags = " ".join(
                f"--{name.replace('_', '-')} {wanted[option]}" for name, option in differing.items()
            )
            raise UsageError(
                f"{client.label} has {mismatches}. Ask for its own episode, or start "
                f"env_server.py again with {flags}."
            )


LIBERO = ServerKind("libero", {"suite": "suite", "task": "task", "seed": "seed"})
ROBOCASA = ServerKind("robocasa", {"task_name": "suite", "split": "split", "seed": "seed"})
KINDS = (LIBERO, ROBOCASA)


class AttachesToRPent:
    """A mixin for a `Robot` whose options inherit `EndpointOptions`. It is an `AttachesToServer`.

    Attributes:
        server_kind: The server that the robot can drive.
    """

    server_kind: ServerKind

    def served_episode(self, options: Options) -> Mapping[str, Any]:
        """Return the options that name the server's episode, or none without a server."""
        if not is_attached(options):
            return {}
        names = ("env_endpoint", "env_timeout_s")
        client = EnvServerClient.of({name: getattr(options, name) for name in names})
        return self.server_kind.episode_of(client)

    def check_options(self, options: Options) -> None:
        """Refuse, with a `UsageError`, the options that need a simulator in this process."""
        if not is_attached(options):
            return
        needs = {
            "--bddl": options.bddl is not None,
            "--perception sim": options.perception == "sim",
            "--planner oracle": options.planner == "oracle",
        }
        for flag, is_given in needs.items():
            if is_given:
                raise UsageError(
                    f"{flag} needs a simulator of our own. Give it or --env-endpoint, not both."
                )
        if options.hide_success and self.server_kind is LIBERO:
            warnings.warn(
                "RPent's LIBERO server ends the episode once the task is solved, so the planner "
                "can tell the verdict even with --hide-success.",
                stacklevel=1,
            )


def is_attached(options: Options) -> bool:
    """Return whether some options name a server."""
    return bool(getattr(options, "env_endpoint", None))
