"""Start and stop Codex, and talk to it."""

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
from rpent_nb.planners.agent.child import child_process, died, loopback_unproxied
from rpent_nb.planners.codex import home, settings, shell
from rpent_nb.planners.codex.options import CodexOptions
from rpent_nb.planners.common.llm_defaults import Json

_UNSET = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_API_KEY", "CODEX_SQLITE_HOME")


@dataclass
class Codex:
    """A running Codex, with one thread.

    Attributes:
        config: Its `config.toml`.
        workspace: Where its shell works, if it has one.
        shell_fault: Why it has none, although it was given a workspace.
        model: Known once the thread has started, unless it was configured.
        tier: The thread's service tier.
        turn_settings: Settings that override the configuration's, from the next turn on.
    """

    client: CodexClient
    catalogue: list[Json]
    config: Json
    workspace: Path | None
    shell_fault: str | None
    model: str | None
    tier: str | None = None
    turn_settings: Json = field(default_factory=dict)
    _thread: str = ""
    _turn: str = ""

    async def start_thread(self, system: str, config: Json) -> None:
        """Begin the conversation."""
        # Even unlisted, a skill is loaded when a message holds its name after a dollar sign.
        found = await asyncio.to_thread(
            self.client.request, "skills/list", {}, response_model=SkillsListResponse
        )
        paths = (skill.path.root for entry in found.data for skill in entry.skills)
        parameters: Json = {
            "baseInstructions": system,
            "approvalPolicy": "never",
            **({"cwd": str(self.workspace)} if self.workspace else {"sandbox": "read-only"}),
            "ephemeral": True,
            "experimentalRawEvents": True,
            "config": config | {"skills.config": [{"path": p, "enabled": False} for p in paths]},
        }
        started = await asyncio.to_thread(self.client.thread_start, parameters)
        self._thread, self.model, self.tier = started.thread.id, started.model, started.service_tier

    async def inject(self, items: Sequence[Json]) -> None:
        """Give the thread a past, as items of the Responses API."""
        parameters: Json = {"threadId": self._thread, "items": list(items)}
        await asyncio.to_thread(
            self.client.request,
            "thread/inject_items",
            parameters,
            response_model=ThreadInjectItemsResponse,
        )

    async def turn(self, items: Sequence[Json]) -> AsyncIterator[tuple[str, Json]]:
        """Send a message, and yield Codex's events, up to and with `turn/completed`."""
        started = await asyncio.to_thread(
            self.client.turn_start, self._thread, list(items), self.turn_settings
        )
        self._turn, method = started.turn.id, ""
        while method != "turn/completed":
            event = await asyncio.to_thread(self.client.next_turn_notification, self._turn)
            method, payload = event.method, event.payload
            if isinstance(payload, UnknownNotification):
                yield method, payload.params
            elif isinstance(payload, BaseModel) and not method.lower().endswith("delta"):
                yield method, payload.model_dump(mode="json", by_alias=True, warnings=False)

    async def steer(self, text: str) -> None:
        """Add a message to the turn in progress."""
        await asyncio.to_thread(self.client.turn_steer, self._thread, self._turn, text)

    async def warnings(self) -> AsyncIterator[str]:
        """What Codex warns of, such as a setting that it leaves out, until it ends."""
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
    """A running Codex, in a home of its own. `token` admits it to our servers."""
    binary = options.group(CodexOptions).codex_bin or bundled_codex_path()
    with child_process(binary, _UNSET) as child, contextlib.ExitStack() as stack:
        folder = child.folder / "home"
        folder.mkdir()
        if home.uses_login(access):
            stack.enter_context(home.borrowed_login(folder, options))
        catalogue, listing = settings.read_catalogue(binary, folder), folder / "models.json"
        listing.write_text(json.dumps({"models": catalogue}))
        config = settings.configuration(access, options, listing)
        confinement = shell.settings(binary, workspace) if workspace else {}
        fault = shell.fault(binary, workspace, confinement, child.folder) if workspace else None
        if fault:
            workspace, confinement = None, {}
        config["features"] = config["features"] | dict.fromkeys(shell.FEATURES, bool(workspace))
        (folder / "config.toml").write_text(tomli_w.dumps(config | confinement), encoding="utf-8")
        env = {
            "CODEX_HOME": str(folder),
            settings.KEY_VARIABLE: access.key or "",
            settings.TOKEN_VARIABLE: token,
            **loopback_unproxied(),
        }
        # Without its file, Codex would not know the shell's profile, and refuses to start.
        profile = {key: confinement[key] for key in confinement.keys() & {"default_permissions"}}
        flags = tuple(settings.overrides(config | profile))
        client = CodexClient(CodexConfig(str(child.launcher), config_overrides=flags, env=env))
        try:
            client.start()
            await asyncio.to_thread(client.initialize)
            yield Codex(client, catalogue, config, workspace, fault, config.get("model"))
        except (TransportClosedError, BrokenPipeError) as error:
            raise died(
                "Codex", "it closed its output", str(error).partition("_tail=")[2]
            ) from error
        finally:
            await child.stop(asyncio.to_thread(_close, client))
