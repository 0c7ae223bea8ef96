"""Configure Codex so that the model gets our prompts and tools, and nothing else."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.planners.codex import home
from rpent_nb.planners.codex.options import CodexOptions
from rpent_nb.planners.common.llm_defaults import DEFAULT_URLS, Json

KEY_VARIABLE, TOKEN_VARIABLE = "RPENT_CODEX_KEY", "RPENT_MCP_TOKEN"

_PROVIDER = "rpent"
_UNKNOWN_MODELS_WINDOW = 272_000  # Tokens.
_FEATURES_OFF = (
    "api_key_model_discovery",
    "apps",
    "goals",
    "hooks",
    "image_generation",
    "memories",
    "multi_agent",
    "plugins",
    "shell_snapshot",
    "skill_search",
    "sleep_tool",
    "tool_suggest",
    "unbounded_connection_retries",
    "view_image",
)
_BARE: Json = {
    "analytics": {"enabled": False},
    "check_for_update_on_startup": False,
    "cli_auth_credentials_store": "file",
    "features": dict.fromkeys(_FEATURES_OFF, False),
    "include_apps_instructions": False,
    "include_collaboration_mode_instructions": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "model_reasoning_summary": "auto",
    "project_doc_max_bytes": 0,
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "tool_output_token_limit": 200_000,
    "tools": {
        "experimental_request_user_input": {"enabled": False},
        "update_plan": {"enabled": False},
    },
    "web_search": "disabled",
}
# The catalogue decides per model whether tools hide behind a search or a code tool, and which
# tools of Codex's own come with them.
_DIRECT: Json = {
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": None,
}


def versioned(url: str) -> str:
    """A base URL that was given with or without its `/v1`."""
    parts = urlsplit(url)
    versions = (part for part in parts.path.split("/") if part[:1] == "v" and part[1:2].isdigit())
    return url if any(versions) else parts._replace(path=f"{parts.path}/v1").geturl()


def read_catalogue(binary: Path, folder: Path) -> list[Json]:
    """The models that this Codex knows, changed so that each gets our tools directly."""
    listing = subprocess.run(
        [binary, "debug", "models", "--bundled"],
        env={"CODEX_HOME": str(folder), "HOME": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        timeout=60,
        check=True,
    )
    return [model | _DIRECT for model in json.loads(listing.stdout)["models"]]


def catalogue_entry(model: str, catalogue: list[Json]) -> Json | None:
    """What Codex knows of a model, by its own rule: a dated name or a gateway's prefix will do."""
    found = (entry for entry in catalogue if model.rpartition("/")[2].startswith(entry["slug"]))
    return max(found, key=lambda entry: len(entry["slug"]), default=None)


def configuration(access: ModelEndpoint, options: Options, catalogue: Path) -> Json:
    """The contents of the run's `config.toml`."""
    given = {
        "model": access.model,
        "model_reasoning_effort": options.reasoning_effort,
        "service_tier": options.group(CodexOptions).codex_service_tier,
        "model_context_window": options.group(CodexOptions).codex_model_context_window,
        "model_auto_compact_token_limit": options.group(
            CodexOptions
        ).codex_auto_compact_token_limit,
        "model_catalog_json": str(catalogue),
    }
    settings: Json = home.user_settings(options) | _BARE
    settings |= {key: value for key, value in given.items() if value is not None}
    name = settings.get("model_provider", "openai")
    providers = settings.pop("model_providers", {})
    provider: Json
    if not home.uses_login(access):
        provider = {"name": _PROVIDER, "base_url": versioned(access.url or DEFAULT_URLS["openai"])}
        provider |= {"env_key": KEY_VARIABLE} if access.key else {}
    elif name in providers:
        provider = providers[name]
    elif name == "openai" and "max_retries" in options.model_fields_set:
        # The built-in provider can't be given a number of retries. This is the same over HTTP.
        provider = {"name": "OpenAI", "requires_openai_auth": True}
        provider |= {"base_url": url} if (url := settings.get("openai_base_url")) else {}
    else:
        return settings | {"model_providers": providers}
    # Codex retries in two nested loops. The outer one covers every fault, and heeds Retry-After.
    retries = {"request_max_retries": 0, "stream_max_retries": options.max_retries}
    return settings | {
        "model_provider": _PROVIDER,
        "model_providers": {_PROVIDER: provider | retries},
    }


def context(config: Json, entry: Json | None) -> Json:
    """The settings that decide when Codex summarises, as it applies them.

    Args:
        config: Its configuration.
        entry: The model's entry in its catalogue, if it has one.

    Returns:
        The window and the compaction limit in tokens. None leaves one to the model's default.
    """
    window, limit = config.get("model_context_window"), config.get("model_auto_compact_token_limit")
    if window and entry:
        window = min(window, entry.get("max_context_window") or window)
    if limit:
        usual = entry["context_window"] if entry else _UNKNOWN_MODELS_WINDOW
        limit = min(limit, (window or usual) * 9 // 10)
    return {"model_context_window": window, "model_auto_compact_token_limit": limit}


def overrides(config: Json, prefix: str = "") -> Iterator[str]:
    """The settings again, for the command line, without the providers, which may hold secrets.

    If loading its file fails at the start, as it can while a token is refreshed, Codex goes on
    with its defaults, plugins and analytics included. These still apply then.
    """
    for key, value in config.items():
        if key in ("model_provider", "model_providers", "openai_base_url"):
            continue
        if isinstance(value, dict):
            yield from overrides(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(value, ensure_ascii=False, default=str)}"


def rerouted(url: str) -> Json:
    """A thread's settings that send its requests to our relay."""
    changes = {"base_url": url, "env_key": TOKEN_VARIABLE}
    return {f"model_providers.{_PROVIDER}.{key}": value for key, value in changes.items()}
