"""What a configuration's episodes need of a worker, and how many are worth having in flight."""

import ipaddress
import json
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from rpent_nb._util.plugins import is_built_in
from rpent_nb._util.redaction import public_url
from rpent_nb.config.model_endpoint import is_local
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.env.robot import Robot
from rpent_nb.runner.planner import Planner

HOSTED_MODEL_IN_FLIGHT = 64
"""The default for a provider's model. 800 episodes of 400 s then take under an hour and a half."""
OWN_SERVER_IN_FLIGHT = 4
"""The default for a server on this machine or its network, where further requests would queue."""

_SANDBOX_MB = 60  # Code mode's process has 46 MB resident once it has read a few images.


@dataclass(frozen=True)
class EpisodeNeeds:
    """What the driver must know of a configuration to place its episodes.

    Attributes:
        scene_mb: The memory of one loaded scene.
        episode_mb: The memory of one episode, with its SDK's process and its sandbox.
        process_key: Names what is set for a whole process, such as the user's modules. Only
            episodes with the same key run side by side in a worker.
        needs_own_worker: Whether an episode can never have company, as with a VLA, which has one
            memory in each process.
        default_in_flight: How many episodes to have in flight by default. With None, one for each
            worker.
        provider: Names the server and the model, whose rate limit the runs share.
        rate_limit_wait_s: How long to hold its requests while that provider answers none.
        resumes: Whether a run that is cut short can be rebuilt from its journal.
    """

    scene_mb: float
    episode_mb: float
    process_key: str
    needs_own_worker: bool
    default_in_flight: int | None
    provider: str
    rate_limit_wait_s: float
    resumes: bool

    @classmethod
    def of(cls, robot: Robot, planner: Planner, options: Options, user_code: object) -> Self:
        """Work out a configuration's needs.

        Args:
            robot: Its robot.
            planner: Its planner.
            options: Its options.
            user_code: A JSON value that identifies the user's modules that it loads.
        """
        endpoint = planner.access(options)
        has_policy = options.vla is not None or bool(options.vla_endpoint)
        scene_options = [
            getattr(options, spec.name) for spec in CATALOG.robot_options(options.robot)
        ]
        whole_process = (options.verbose, options.cuda_device, options.env_cuda_device)
        in_flight = None
        if planner.is_model_driven and not has_policy and _is_independent(robot, planner, options):
            is_own = endpoint.url is not None and _is_nearby(endpoint.url)
            in_flight = OWN_SERVER_IN_FLIGHT if is_own else HOSTED_MODEL_IN_FLIGHT
        return cls(
            scene_mb=robot.scene_mb,
            episode_mb=planner.memory_mb + (_SANDBOX_MB if options.runs_code else 0),
            process_key=json.dumps(
                [user_code, whole_process, options.robot_model, scene_options], default=str
            ),
            needs_own_worker=has_policy,
            default_in_flight=in_flight,
            provider=f"{public_url(endpoint.url or '')} {endpoint.model or options.planner}",
            rate_limit_wait_s=options.rate_limit_wait_s or 0,
            resumes=planner.resumes_conversation and not options.replay,
        )


def _is_independent(robot: Robot, planner: Planner, options: Options) -> bool:
    """Return whether episodes are known not to affect each other, whichever run side by side.

    The user's code may keep variables in its modules, and a memory passes on what was learned.
    """
    are_ours = is_built_in(robot) and is_built_in(planner)
    has_user_code = not are_ours or bool(options.tools) or options.setup is not None
    learns = options.explore or (options.memory_dir and options.memory_access == "write")
    return planner.resumes_conversation and not (has_user_code or learns or options.replay)


def _is_nearby(url: str) -> bool:
    """Return whether a URL names this machine or a private network, without looking it up."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return is_local(url) or "." not in host or host.endswith((".local", ".lan", ".internal"))
