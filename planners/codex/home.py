"""The user's Codex home, and what a run takes from it: the login and the choice of model.

A run has a home of its own, because Codex reads AGENTS.md, skills and MCP servers from any home.
"""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rpent_nb._util import files
from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import Options
from rpent_nb.errors import ConfigError
from rpent_nb.planners.codex.options import CodexOptions

_LOGIN = "auth.json"
_MAX_BYTES = 2**22
_CARRIED = (
    "model",
    "model_provider",
    "model_providers",
    "model_reasoning_effort",
    "model_context_window",
    "model_auto_compact_token_limit",
    "service_tier",
    "openai_base_url",
    "chatgpt_base_url",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
)


def user_home(options: Options) -> Path:
    """Where the user's own Codex keeps its files."""
    usual = Path(os.environ.get("CODEX_HOME", "").strip() or "~/.codex")
    return options.group(CodexOptions).codex_home or usual.expanduser().absolute()


def user_settings(options: Options) -> dict[str, Any]:
    """The part of the user's `config.toml` that says which model to ask, and how."""
    path = user_home(options) / "config.toml"
    if not path.exists():
        return {}
    try:
        settings = tomllib.loads(files.read_text(path, _MAX_BYTES))
        settings |= settings.get("profiles", {}).get(settings.get("profile"), {})
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        raise ConfigError(f"{path} is not a valid Codex configuration: {error}.") from error
    return {key: settings[key] for key in _CARRIED if key in settings}


def uses_login(access: ModelEndpoint) -> bool:
    """Whether the user's login and provider apply. The login never goes to `CODEX_BASE_URL`."""
    return not (access.key or access.url)


def require_credentials(access: ModelEndpoint, options: Options) -> None:
    """Raise if Codex would ask OpenAI with no credentials at all."""
    login, settings = user_home(options) / _LOGIN, user_settings(options)
    own_provider = settings.get("model_provider", "openai") != "openai"
    if uses_login(access) and not own_provider and not login.is_file():
        raise ConfigError(
            f"Codex has no key, and no login in {login}. Set {access.key_variable}, or run "
            "`codex login` (with -c cli_auth_credentials_store=file if you use a keyring).",
            "missing_api_key",
        )


@contextlib.contextmanager
def borrowed_login(home: Path, options: Options) -> Iterator[None]:
    """Link the user's login into `home`, so that a token which Codex refreshes is not lost."""
    theirs, ours = user_home(options) / _LOGIN, home / _LOGIN
    if theirs.is_file():
        ours.symlink_to(theirs)
    try:
        yield
    finally:
        if ours.is_file() and not ours.is_symlink():  # Codex replaced the link with a new file.
            theirs.write_bytes(ours.read_bytes())
