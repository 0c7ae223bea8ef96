"""The options of the `claude_code` planner. Every process imports this, so it must stay light."""

from typing import Annotated

from pydantic import Field

from rpent_nb.config.types import OptionGroup, OptionInfo, Program


class ClaudeCliOptions(OptionGroup):
    """The options that only `claude_code` has."""

    claude_code_max_budget_usd: Annotated[
        float, OptionInfo(variable="MAX_BUDGET_USD"), Field(gt=0)
    ] = 10
    """The most dollars that a `claude_code` run may spend."""
    claude_cli: Annotated[
        Program | None,
        OptionInfo(refers_to="program", for_connection=True, variable="PYRUALEAN_CLAUDE_CLI"),
    ] = None
    """A Claude Code to use in place of the bundled one."""
