"""What `rpent serve robodojo` needs: its settings, the client's adapter, and the server."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from rpent_nb._util import files
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.config.types import Seconds
from rpent_nb.errors import UsageError

if TYPE_CHECKING:
    from rpent_nb.robots.robodojo.policy_server import PolicyServer

ADAPTER = Path(__file__).with_name("deploy.py")
TOKEN_VARIABLE = "RPENT_SERVE_TOKEN"

# The client chooses the episode, there is no terminal to type in, and a VLA's tools drive one arm.
_NOT_TAKEN = ("interactive", "vla", "vla_endpoint")


class ServeSettings(BaseModel):
    """The settings that only the server has. Each is a flag, and a keyword of `PolicyServer`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    port: Annotated[int, Field(ge=0, le=65535)] = 19000
    """The port to listen on; 0 takes a free one."""
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address to listen on. On any but loopback, clients need a token."""
    token: SecretStr | None = None
    """What a client must give as `?token=` in its URL. Overrides `$RPENT_SERVE_TOKEN`."""
    rig: str | Path | None = None
    """The arms' and cameras' geometry: `arx_x5` for RoboDojo's own, or a TOML file."""
    trials: Annotated[int, Field(ge=1)] | None = None
    """Stop after this many trials. By default, serve until stopped."""
    paused: bool = False
    """Hold each trial's first call, to step through it in the dashboard or a notebook."""
    manual: bool = False
    """Start no planner, and keep each trial open until you end it."""
    client_timeout_s: Seconds = 60
    """How long a client may be silent or disconnected in mid-trial."""
    hold_s: Seconds = 100
    """How long a client without the adapter waits for an action, before it gets a standstill."""


def run_options() -> list[str]:
    """Return the names of the options of `rpent run` that the server takes too."""
    return [
        name
        for name in CATALOG
        if name == "output_dir"
        or (Options.flag(name).scope != "episode" and name not in _NOT_TAKEN)
    ]


def write_adapter(folder: str | os.PathLike[str]) -> Path:
    """Write the client's adapter, `deploy.py`, which needs nothing of this package.

    Args:
        folder: Where to put it, such as `RoboDojo/XPolicyLab/policy/rpent`. It is made if need be.

    Returns:
        The file.

    Raises:
        UsageError: If the folder has another policy's `deploy.py`, or can't be written.
    """
    path, content = typed_path(folder) / ADAPTER.name, ADAPTER.read_bytes()
    name = files.relative_to_cwd(path)
    try:
        if path.exists() and path.read_bytes().splitlines()[:1] != content.splitlines()[:1]:
            raise UsageError(f"{name} belongs to another policy. Choose a new folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(path, content)
    except OSError as error:
        raise UsageError(f"Can't write {name}: {error.strerror}.") from None
    return path


def start(**keywords: Any) -> "PolicyServer":
    """Return a `PolicyServer`, which takes a while to import."""
    from rpent_nb.robots.robodojo.policy_server import PolicyServer

    return PolicyServer(**keywords)
