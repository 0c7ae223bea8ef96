"""The part of a session that calls tools, adds them and switches them off."""

from collections.abc import Callable
from typing import Any, overload

from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.episode.dispatcher import ToolDispatcher
from rpent_nb.episode.raw_sim import Sim
from rpent_nb.episode.tool_runner import ToolRunner, active_user_tool
from rpent_nb.episode.tool_table import ToolTable, tool_table
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.session.controller import EpisodeController
from rpent_nb.tools import user_tools
from rpent_nb.tools.result import Preview, ToolResult
from rpent_nb.tools.robo import Robo
from rpent_nb.tools.user_tools import F


class SessionTools:
    """A change of tools holds for a person at once, and for a planner from its next run or fork."""

    options: Options
    _live: EpisodeController

    @property
    def tools(self) -> ToolTable:
        """The definitions of `robo`'s methods, by name. Each has a `schema`."""
        return self._inner.table if self._inner else self._toolkit.tools

    @property
    def robo(self) -> Robo:
        """The tools as methods."""
        return Robo((tool.method for tool in self.tools.values()), self.call)

    @property
    def sim(self) -> Sim:
        """The simulator itself."""
        return Sim(lambda: self._live.episode.stage, lambda: self.options, self._step)

    def call(self, tool: str, /, **arguments: Any) -> ToolResult:
        """Call a tool, `python` included. A bad call raises an `RPentError`, and nothing moves."""
        return (self._inner.call if self._inner else self._toolkit.dispatch)(tool, **arguments)

    def preview(self, tool: str, /, **arguments: Any) -> Preview:
        """What a call would give, with the hand's path. Nothing changes or is recorded."""
        toolkit = self._toolkit
        return toolkit.preview(toolkit.check(tool, arguments), raising=True)

    @overload
    def tool(self, function: F, /, *, privileged: bool | None = ...) -> F: ...
    @overload
    def tool(self, /, *, privileged: bool | None = ...) -> Callable[[F], F]: ...
    def tool(
        self, function: F | None = None, /, *, privileged: bool | None = None
    ) -> F | Callable[[F], F]:
        """Add a typed function as a tool, in place of any of its name. See `rpent_nb.tool`.

        Args:
            function: It may use this session, or the parameters `robo` and `sim`.
            privileged: Say False only if it hands out no ground truth, and does not act on any.
        """

        def add(function: F) -> F:
            if privileged is not None:
                user_tools.tool(function, privileged=privileged)
            (name,) = user_tools.find([function])
            kept = [one for one in self.options.tools if getattr(one, "__name__", None) != name]
            self._change(tools=[*kept, function])
            return function

        return add if function is None else add(function)

    def disable_tools(self, *names: str) -> None:
        """Switch tools off, for an ablation. A user's own tools can still call them."""
        added = Options.build(disabled_tools=names).disabled_tools
        self._change(disabled_tools=sorted({*self.options.disabled_tools, *added}))

    def enable_tools(self, *names: str) -> None:
        """Switch tools on again: these, or with no names all of them."""
        off, wanted = (
            self.options.disabled_tools,
            Options.build(disabled_tools=names).disabled_tools,
        )
        for name in set(wanted) - {*off, *self.tools}:
            raise UsageError(unknown_name_message("tool", name, [*off, *self.tools]))
        self._change(disabled_tools=[name for name in off if wanted and name not in wanted])

    @property
    def _toolkit(self) -> ToolDispatcher:
        return ToolDispatcher(self._live.episode, self.options)

    @property
    def _inner(self) -> ToolRunner | None:
        """The call in progress, if its own function is the caller."""
        return active_user_tool(self._live.episode.stage)

    def _change(self, **changes: Any) -> None:
        options = self.options.model_copy(update=changes)
        tool_table(self._live.episode.stage.robot, options)
        self.options = options
        self._live.episode.events.notify_changed()

    def _step(self, action: Floats) -> bool:
        def job() -> bool:
            self._live.episode.raw_step(action, self.options)
            return self._live.episode.success

        return self._inner.step(action) if self._inner else self._live.episode.stage.owner.call(job)
