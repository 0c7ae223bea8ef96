"""The part of a session that calls tools, adds them and switches them off."""

from collections.abc import Callable
from typing import Any, overload

from rpent_nb import own_tools
from rpent_nb.errors import UsageError, unknown
from rpent_nb.live import Live
from rpent_nb.options import Options
from rpent_nb.own_tools import F
from rpent_nb.robo import Robo
from rpent_nb.robot import Floats
from rpent_nb.sim import Sim
from rpent_nb.tool_call import ToolCall, inside
from rpent_nb.tool_result import Preview, ToolResult
from rpent_nb.tool_table import Table, tool_table
from rpent_nb.toolkit import Toolkit


class SessionTools:
    """A change of tools holds for a person at once, and for a planner from its next run or fork."""

    options: Options
    _live: Live

    @property
    def tools(self) -> Table:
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
                own_tools.tool(function, privileged=privileged)
            (name,) = own_tools.find([function])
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
            raise UsageError(unknown("tool", name, [*off, *self.tools]))
        self._change(disabled_tools=[name for name in off if wanted and name not in wanted])

    @property
    def _toolkit(self) -> Toolkit:
        return Toolkit(self._live.episode, self.options)

    @property
    def _inner(self) -> ToolCall | None:
        """The call in progress, if its own function is the caller."""
        return inside(self._live.episode.stage)

    def _change(self, **changes: Any) -> None:
        options = self.options.model_copy(update=changes)
        tool_table(self._live.episode.stage.robot, options)
        self.options = options
        self._live.episode.events.touch()

    def _step(self, action: Floats) -> bool:
        def job() -> bool:
            self._live.episode.raw_step(action, self.options)
            return self._live.episode.success

        return self._inner.step(action) if self._inner else self._live.episode.stage.owner.call(job)
