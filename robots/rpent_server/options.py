"""The options of a robot that can attach to RPent's environment server."""

from typing import Annotated

from pydantic import Field

from rpent_nb.config.types import OptionGroup, OptionInfo, Seconds, ServiceUrl

_ADDRESS = OptionInfo("episode", refers_to="address")


class EndpointOptions(OptionGroup):
    """Where the server is, and how long to wait for it. A robot's own options inherit these."""

    env_endpoint: Annotated[ServiceUrl | None, _ADDRESS] = Field(default=None, repr=False)
    """The URL or `host:port` of RPent's environment server, to reset and drive in place of a
    simulator here. The suite, task and seed default to the server's. It can't be rewound."""
    env_timeout_s: Annotated[Seconds, OptionInfo("episode")] = 60
    """How long one answer from that server may take. A reset may take three times as long."""
