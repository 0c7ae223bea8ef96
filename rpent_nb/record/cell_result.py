"""What a cell gives back."""

from dataclasses import dataclass

from rpent_nb.errors import pluralize
from rpent_nb.sandbox.wire import MAX_TEXT, clip
from rpent_nb.tools.result import ToolResult

_MAX_PART = MAX_TEXT // 5


@dataclass(frozen=True, eq=False, repr=False)
class CellResult(ToolResult):
    """The result of `python` or `run_program`. docs/code-mode.md lists the keys of its `data`."""

    @property
    def running(self) -> bool:
        """Whether the code has yet to end. In a saved run, that run was killed first."""
        return bool(self.data.get("running"))

    @property
    def text(self) -> str:
        """What a planner reads: plain text, of at most 20,000 characters."""
        data = self.data
        if self.running:
            return "[The code has not ended.]"
        tally = [pluralize(data["calls"], "robo call"), pluralize(data["steps"], "step")]
        parts = [
            f"{data.get('traceback', '')}{data.get('error', '')}",
            f"[{', '.join(tally)}, success: {str(data['success']).lower()}]",
            data.get("notice"),
            *(f"A person says: {words}" for words in data.get("person_says", ())),
        ]
        rest = "\n".join(clip(part, _MAX_PART + 1000) for part in parts if part)
        body = "\n".join(filter(None, [data["output"].removesuffix("\n"), data.get("value")]))
        body = clip(body, max(MAX_TEXT - len(rest) - 1, _MAX_PART))
        return clip(f"{body}\n{rest}" if body else rest, MAX_TEXT)

    def __repr__(self) -> str:
        return self.text
