"""Read the login and the choice of model from the user's Codex home folder.

Each run gets a private home folder, because Codex would load AGENTS.md, skills and MCP servers from
the user's.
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

_LOGIN_FILE = "auth.json"
_MAX_CONFIG_BYTES = 2**22
_INHERITED_SETTINGS = (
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
    """Return the user's Codex home: `--codex-home`, or else `CODEX_HOME`, or else `~/.codex`."""
    default = Path(os.environ.get("CODEX_HOME", "").strip() or "~/.codex")
    return options.group(CodexOptions).codex_home or default.expanduser().absolute()


def user_settings(options: Options) -> dict[str, Any]:
    """Return the settings in the user's `config.toml` that choose the model and provider.

    Raises:
        ConfigError: If the file is not a valid Codex configuration.
    """
    path = user_home(options) / "config.toml"
    if not path.exists():
        return {}
    try:
        settings = tomllib.loads(files.read_text(path, _MAX_CONFIG_BYTES))
        settings |= settings.get("profiles", {}).get(settings.get("profile"), {})
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        raise ConfigError(f"{path} is not a valid Codex configuration: {error}.") from error
    return {key: settings[key] for key in _INHERITED_SETTINGS if key in settings}


def uses_login(access: ModelEndpoint) -> bool:
    """Return whether the run uses the user's Codex login and provider.

    It does only if no key or URL is given, so the login is never sent to `CODEX_BASE_URL`.
    """
    return not (access.key or access.url)


def require_credentials(access: ModelEndpoint, options: Options) -> None:
    """Check that Codex has a key, a URL, a login or a custom provider.

    Raises:
        ConfigError: If it would send requests to OpenAI with no credentials.
    """
    login = user_home(options) / _LOGIN_FILE
    settings = user_settings(options)
    has_custom_provider = settings.get("model_provider", "openai") != "openai"
    if uses_login(access) and not has_custom_provider and not login.is_file():
        raise ConfigError(
            f"Codex has no key, and no login in {login}. Set {access.key_variable}, or run "
            "`codex login` (with -c cli_auth_credentials_store=file if you use a keyring).",
            "missing_api_key",
        )


@contextlib.contextmanager
def borrowed_login(home: Path, options: Options) -> Iterator[None]:
    """Link the user's login into a run's `home`, so that a token which Codex refreshes is kept."""
    user_login = user_home(options) / _LOGIN_FILE
    run_login = home / _LOGIN_FILE
    if user_login.is_file():
        run_login.symlink_to(user_login)
    try:
        yield
    finally:
        # Codex may have replaced the link with a new file.
        if run_login.is_file() and not run_login.is_symlink():
            user_login.write_bytes(run_login.read_bytes())
