"""Start and stop Codex, and exchange messages with it."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w
from codex_cli_bin import bundled_codex_path
from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, TransportClosedError
from openai_codex.generated.v2_all import SkillsListResponse, ThreadInjectItemsResponse
from openai_codex.models import UnknownNotification
from pydantic import BaseModel

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.agent.child import child_process, no_proxy_variables, unexpected_exit_error
from rpent_nb.planners.codex import home, settings, shell
from rpent_nb.planners.codex.options import CodexOptions
from rpent_nb.planners.common.llm_defaults import Json

_HIDDEN_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_API_KEY", "CODEX_SQLITE_HOME")


@dataclass
class Codex:
    """A running Codex process with one thread, which is Codex's word for a conversation.

    Attributes:
        client: The SDK's client.
        catalogue: The models that this Codex knows.
        config: The contents of its `config.toml`, without the shell's settings.
        workspace: The working directory of its shell, or None if it has no shell.
        shell_fault: Why it has no shell, if it was given a workspace and could not confine one.
        model: The model's name. Unless it was configured, it is None until the thread has started.
        tier: The thread's service tier.
        turn_settings: Settings that override the configuration, from the next turn on.
    """

    client: CodexClient
    catalogue: list[Json]
    config: Json
    workspace: Path | None
    shell_fault: str | None
    model: str | None
    tier: str | None = None
    turn_settings: Json = field(default_factory=dict)
    _thread_id: str = ""
    _turn_id: str = ""

    async def start_thread(self, system: str, config: Json) -> None:
        """Start the conversation.

        Args:
            system: The system prompt.
            config: Configuration overrides for the thread, by dotted key.
        """
        # Disable every skill. Even one that is not listed to the model is loaded when a message
        # contains `$name`.
        skills = await asyncio.to_thread(
            self.client.request, "skills/list", {}, response_model=SkillsListResponse
        )
        paths = (skill.path.root for entry in skills.data for skill in entry.skills)
        parameters: Json = {
            "baseInstructions": system,
            "approvalPolicy": "never",
            **({"cwd": str(self.workspace)} if self.workspace else {"sandbox": "read-only"}),
            "ephemeral": True,
            "experimentalRawEvents": True,
            "config": config | {"skills.config": [{"path": p, "enabled": False} for p in paths]},
        }
        started = await asyncio.to_thread(self.client.thread_start, parameters)
        self._thread_id = started.thread.id
        self.model = started.model
        self.tier = started.service_tier

    async def inject(self, items: Sequence[Json]) -> None:
        """Add earlier conversation to the thread, as items of the Responses API."""
        parameters: Json = {"threadId": self._thread_id, "items": list(items)}
        await asyncio.to_thread(
            self.client.request,
            "thread/inject_items",
            parameters,
            response_model=ThreadInjectItemsResponse,
        )

    async def turn(self, items: Sequence[Json]) -> AsyncIterator[tuple[str, Json]]:
        """Send a message, and yield Codex's events up to and including `turn/completed`.

        To Codex, a turn is all the requests and tool calls until the model stops.

        Args:
            items: The message's text and images.

        Yields:
            Each event's method and parameters.
        """
        started = await asyncio.to_thread(
            self.client.turn_start, self._thread_id, list(items), self.turn_settings
        )
        self._turn_id = started.turn.id
        method = ""
        while method != "turn/completed":
            event = await asyncio.to_thread(self.client.next_turn_notification, self._turn_id)
            method, payload = event.method, event.payload
            if isinstance(payload, UnknownNotification):
                yield method, payload.params
            elif isinstance(payload, BaseModel) and not method.lower().endswith("delta"):
                yield method, payload.model_dump(mode="json", by_alias=True, warnings=False)

    async def steer(self, text: str) -> None:
        """Add a message to the turn in progress."""
        await asyncio.to_thread(self.client.turn_steer, self._thread_id, self._turn_id, text)

    async def warnings(self) -> AsyncIterator[str]:
        """Yield Codex's warnings, such as of a setting that it ignores, until it exits."""
        with contextlib.suppress(CodexError):
            while True:
                event = await asyncio.to_thread(self.client.next_notification)
                if event.method == "warning":
                    yield str(getattr(event.payload, "message", event.payload))


def _close(client: CodexClient) -> None:
    with contextlib.suppress(BrokenPipeError):
        client.close()


@contextlib.asynccontextmanager
async def connect(
    access: ModelEndpoint, options: Options, token: str = "", workspace: Path | None = None
) -> AsyncIterator[Codex]:
    """Start Codex in a private home folder, yield it, and stop it on exit.

    Args:
        access: The model, URL and key.
        options: The run's options.
        token: The bearer token for our MCP server and relay.
        workspace: The folder to confine its shell to. With None, it has no shell.

    Raises:
        PlannerError: If the process exits unexpectedly.
    """
    binary = options.group(CodexOptions).codex_bin or bundled_codex_path()
    with child_process(binary, _HIDDEN_VARIABLES) as child, contextlib.ExitStack() as stack:
        folder = child.folder / "home"
        folder.mkdir()
        if home.uses_login(access):
            stack.enter_context(home.borrowed_login(folder, options))
        catalogue = settings.read_catalogue(binary, folder)
        catalogue_path = folder / "models.json"
        catalogue_path.write_text(json.dumps({"models": catalogue}))
        config = settings.configuration(access, options, catalogue_path)
        confinement: Json = {}
        fault = None
        if workspace:
            confinement = shell.settings(binary, workspace)
            fault = shell.check_confinement(binary, workspace, confinement, child.folder)
        if fault:
            workspace = None
            confinement = {}
        config["features"] = config["features"] | dict.fromkeys(shell.FEATURES, bool(workspace))
        (folder / "config.toml").write_text(tomli_w.dumps(config | confinement), encoding="utf-8")
        env = {
            "CODEX_HOME": str(folder),
            settings.KEY_VARIABLE: access.key or "",
            settings.TOKEN_VARIABLE: token,
            **no_proxy_variables(),
        }
        # Pass the shell's profile name as a flag too. If Codex then fails to load its file, it
        # doesn't know that profile, and refuses to start.
        profile = {key: confinement[key] for key in confinement.keys() & {"default_permissions"}}
        flags = tuple(settings.overrides(config | profile))
        client = CodexClient(CodexConfig(str(child.launcher), config_overrides=flags, env=env))
        try:
            client.start()
            await asyncio.to_thread(client.initialize)
            yield Codex(client, catalogue, config, workspace, fault, config.get("model"))
        except (TransportClosedError, BrokenPipeError) as error:
            stderr = str(error).partition("_tail=")[2]
            raise unexpected_exit_error("Codex", "it closed its output", stderr) from error
        finally:
            await child.stop(asyncio.to_thread(_close, client))
