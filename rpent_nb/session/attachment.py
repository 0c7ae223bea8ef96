"""Robots that attach to a server whose episode was chosen when it started."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from rpent_nb._util.sanitize import printable
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.robot import Robot
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.errors import UsageError


@runtime_checkable
class AttachesToServer(Protocol):
    """A `Robot` that, under some options, drives a server in place of a simulator of its own."""

    def served_episode(self, options: Options) -> Mapping[str, Any]:
        """Ask the server for its episode, as options such as `suite` and `seed`. Nothing moves.

        Returns:
            Those options, or none if `options` name no server.

        Raises:
            UsageError: If the server does not answer.
        """

    def check_options(self, options: Options) -> None:
        """Raise `UsageError` for options that can't work with a server. It contacts none."""


@runtime_checkable
class ChecksEpisode(Protocol):
    """An `Env` that can tell, without moving, whether a reset would be refused."""

    def check_episode(self, seed: int) -> None:
        """Raise `UsageError` if `reset(seed)` would."""


def served_episode(options: Options) -> Mapping[str, Any]:
    """Return the options that name the episode of the robot's server, or none without a server.

    Raises:
        UsageError: If the server does not answer, or the options can't work with it.
    """
    if not any(spec.info.refers_to == "address" for spec in CATALOG.robot_options(options.robot)):
        return {}  # So that no other robot is made just to be asked.
    robot = robot_registry.make(options.robot)
    check_options(robot, options)
    return robot.served_episode(options) if isinstance(robot, AttachesToServer) else {}


def with_served_episode(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a session's keywords, with the server's episode for whatever they leave open."""
    given = Options.given(keywords)
    of_episode = {k: v for k, v in given.items() if k == "robot" or _is_of_episode(k)}
    served = served_episode(Options.build(**of_episode))
    return dict(keywords) | {name: value for name, value in served.items() if name not in given}


def require_served_episodes(
    options: Options, episodes: Mapping[str, Mapping[int, Sequence[int]]]
) -> bool:
    """Refuse a sweep of episodes that the robot's server does not have.

    Args:
        options: The options of one of the sweep's configurations.
        episodes: The sweep's seeds, by suite and task.

    Returns:
        Whether the options name a server.

    Raises:
        UsageError: If they do, and it does not answer, or the sweep has any other episode.
    """
    if not (served := served_episode(options)):
        return False
    suite, task, seed = served["suite"], served.get("task", 0), served["seed"]
    if episodes != {suite: {task: [seed]}}:
        raise UsageError(
            printable(
                "An environment server has only the episode that it was started with. Give "
                f"--suites {suite} --tasks {task} --seeds {seed}, and start it again for another."
            )
        )
    return True


def names_server(keywords: Mapping[str, Any]) -> bool:
    """Return whether some keywords give the address of a robot's server."""
    names = Options.given(keywords)
    return any(_is_of_episode(n) and CATALOG[n].info.refers_to == "address" for n in names)


def check_options(robot: Robot, options: Options) -> None:
    """Raise `UsageError` if some options can't work with the server that they name."""
    if isinstance(robot, AttachesToServer):
        robot.check_options(options)


def check_episode(sim_thread: SimThread, seed: int) -> None:
    """Raise `UsageError` if a loaded robot knows that it can't begin the episode of a seed."""
    sim_thread.run(lambda env: env.check_episode(seed) if isinstance(env, ChecksEpisode) else None)


def _is_of_episode(name: str) -> bool:
    return CATALOG[name].info.scope == "episode"
