"""The options of the `codex` planner. Every process imports this, so it must stay light."""

from typing import Annotated, Literal

from pydantic import Field

from rpent_nb.config.types import Folded, Folder, OptionGroup, OptionInfo, Program

_Tier = Literal["default", "fast", "flex", "priority"]


class CodexOptions(OptionGroup):
    """The options that only `codex` has."""

    codex_bin: Annotated[
        Program | None,
        OptionInfo(refers_to="program", for_connection=True, variable="PYRUALEAN_CODEX_BIN"),
    ] = None
    """A Codex to use in place of the bundled one."""
    codex_home: Annotated[
        Folder | None,
        OptionInfo(refers_to="path", for_connection=True, variable="PYRUALEAN_CODEX_HOME"),
    ] = None
    """The folder with Codex's login and `config.toml`. Overrides `CODEX_HOME`."""
    codex_service_tier: Annotated[
        _Tier | None, OptionInfo(variable="CODEX_SERVICE_TIER"), Folded
    ] = None
    """`fast`, `flex`, `priority` or `default`."""
    codex_model_context_window: Annotated[
        int | None, OptionInfo(variable="CODEX_MODEL_CONTEXT_WINDOW"), Field(ge=1, lt=2**31)
    ] = None
    """The tokens that the model's context holds."""
    codex_auto_compact_token_limit: Annotated[
        int | None, OptionInfo(variable="CODEX_AUTO_COMPACT_TOKEN_LIMIT"), Field(ge=1, lt=2**31)
    ] = None
    """The tokens at which Codex summarises the conversation. It must be below the window."""
