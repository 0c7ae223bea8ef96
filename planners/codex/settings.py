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

KEY_VARIABLE = "RPENT_CODEX_KEY"
"""The environment variable that gives Codex the provider's API key."""
TOKEN_VARIABLE = "RPENT_MCP_TOKEN"
"""The environment variable that gives Codex the token for our loopback server."""

_PROVIDER = "rpent"
_DEFAULT_WINDOW_TOKENS = 272_000  # What Codex assumes for a model that is not in its catalogue.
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
_MINIMAL_CONFIG: Json = {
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
# Overrides for every catalogue entry. An entry decides whether its model reaches tools only through
# a search or code tool, and which built-in tools it gets.
_DIRECT_TOOL_ACCESS: Json = {
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": None,
}


def versioned(url: str) -> str:
    """Return a base URL with `/v1` appended, unless its path already has a version."""
    parts = urlsplit(url)
    versions = (part for part in parts.path.split("/") if part[:1] == "v" and part[1:2].isdigit())
    return url if any(versions) else parts._replace(path=f"{parts.path}/v1").geturl()


def read_catalogue(binary: Path, folder: Path) -> list[Json]:
    """Return the models that a Codex binary knows, edited so that each gets our tools directly.

    Args:
        binary: The Codex program.
        folder: A private folder to use as its home.
    """
    listing = subprocess.run(
        [binary, "debug", "models", "--bundled"],
        env={"CODEX_HOME": str(folder), "HOME": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        timeout=60,
        check=True,
    )
    return [model | _DIRECT_TOOL_ACCESS for model in json.loads(listing.stdout)["models"]]


def catalogue_entry(model: str, catalogue: list[Json]) -> Json | None:
    """Return a model's entry in the catalogue, or None if Codex does not know it.

    As in Codex itself, a name with a date suffix or a gateway's prefix still matches.
    """
    found = (entry for entry in catalogue if model.rpartition("/")[2].startswith(entry["slug"]))
    return max(found, key=lambda entry: len(entry["slug"]), default=None)


def configuration(access: ModelEndpoint, options: Options, catalogue: Path) -> Json:
    """Return the contents of a run's `config.toml`.

    Args:
        access: The model, URL and key.
        options: The run's options, which override the user's own Codex settings.
        catalogue: The JSON file that holds the models from `read_catalogue`.
    """
    codex_options = options.group(CodexOptions)
    given = {
        "model": access.model,
        "model_reasoning_effort": options.reasoning_effort,
        "service_tier": codex_options.codex_service_tier,
        "model_context_window": codex_options.codex_model_context_window,
        "model_auto_compact_token_limit": codex_options.codex_auto_compact_token_limit,
        "model_catalog_json": str(catalogue),
    }
    settings: Json = home.user_settings(options) | _MINIMAL_CONFIG
    settings |= {key: value for key, value in given.items() if value is not None}
    name = settings.get("model_provider", "openai")
    providers = settings.pop("model_providers", {})
    provider: Json
    if not home.uses_login(access):
        provider = {"name": _PROVIDER, "base_url": versioned(access.url or DEFAULT_URLS["openai"])}
        if access.key:
            provider["env_key"] = KEY_VARIABLE
    elif name in providers:
        provider = providers[name]
    elif name == "openai" and "max_retries" in options.model_fields_set:
        # The built-in provider's retries can't be set, so define an equivalent one over HTTP.
        provider = {"name": "OpenAI", "requires_openai_auth": True}
        if url := settings.get("openai_base_url"):
            provider["base_url"] = url
    else:
        return settings | {"model_providers": providers}
    # Codex retries in two nested loops. The outer one covers every fault, and heeds Retry-After.
    retries = {"request_max_retries": 0, "stream_max_retries": options.max_retries}
    return settings | {
        "model_provider": _PROVIDER,
        "model_providers": {_PROVIDER: provider | retries},
    }


def context(config: Json, entry: Json | None) -> Json:
    """Return the context window and compaction limit that Codex will actually apply.

    Args:
        config: Codex's configuration.
        entry: The model's entry in the catalogue, if it has one.

    Returns:
        Both values in tokens, under their configuration keys. None means the model's default.
    """
    window = config.get("model_context_window")
    limit = config.get("model_auto_compact_token_limit")
    if window and entry:
        window = min(window, entry.get("max_context_window") or window)
    if limit:
        default_window = entry["context_window"] if entry else _DEFAULT_WINDOW_TOKENS
        limit = min(limit, (window or default_window) * 9 // 10)
    return {"model_context_window": window, "model_auto_compact_token_limit": limit}


def overrides(config: Json, prefix: str = "") -> Iterator[str]:
    """Yield the settings as `key=value` command-line overrides.

    If Codex fails to load its file at startup, as it can while a token is refreshed, it continues
    with its defaults, which enable plugins and analytics. These overrides still apply then. The
    providers are left out, because they may hold secrets.

    Args:
        config: The configuration, or one of its tables.
        prefix: That table's dotted key, with a trailing dot.
    """
    for key, value in config.items():
        if key in ("model_provider", "model_providers", "openai_base_url"):
            continue
        if isinstance(value, dict):
            yield from overrides(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(value, ensure_ascii=False, default=str)}"


def relay_settings(url: str) -> Json:
    """Return the thread settings that send Codex's model requests to our relay, at `url`."""
    changes = {"base_url": url, "env_key": TOKEN_VARIABLE}
    return {f"model_providers.{_PROVIDER}.{key}": value for key, value in changes.items()}
