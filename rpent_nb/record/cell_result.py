"""The result of running a cell or a program."""

from dataclasses import dataclass

from rpent_nb.errors import pluralize
from rpent_nb.sandbox.excerpt import Excerpt
from rpent_nb.sandbox.wire import MAX_TEXT
from rpent_nb.tools.result import ToolResult

_MAX_PART = MAX_TEXT // 5  # Characters, so that no one part of the text crowds out the others.


@dataclass(frozen=True, eq=False, repr=False)
class CellResult(ToolResult):
    """The result of `python` or `run_program`. docs/code-mode.md lists the keys of its `data`."""

    @property
    def running(self) -> bool:
        """Whether the code has not ended yet. In a saved run, the run was killed before it did."""
        return bool(self.data.get("running"))

    @property
    def text(self) -> str:
        """What a planner reads: plain text, of at most 20,000 characters."""
        data = self.data
        if self.running:
            return "[The code has not ended.]"
        counts = [pluralize(data["calls"], "robo call"), pluralize(data["steps"], "step")]
        if "success" in data:
            counts.append(f"success: {str(data['success']).lower()}")
        # These four may have been clipped already.
        output, value, traceback, error = (
            Excerpt.of(data.get(key) or "") for key in ("output", "value", "traceback", "error")
        )
        ending = data.get("episode_finished")
        notes = [
            f"[EpisodeFinished: {ending}]" if ending else "",
            f"Calls:\n{data['log']}" if data.get("log") else "",
            f"State: {data['state']}" if "state" in data else "",
            "" if self.memo.get("feedback") == "pure" else f"[{', '.join(counts)}]",
            data.get("notice") or "",
            *(f"A person says: {message}" for message in data.get("person_says", ())),
        ]
        parts = [Excerpt.join("", [traceback, error]), *(Excerpt((note,)) for note in notes)]
        footer = Excerpt.join("\n", (part.clip(_MAX_PART + 1000) for part in parts))
        body = Excerpt.join("\n", [output.without_last_newline(), value])
        body = body.clip(max(MAX_TEXT - len(str(footer)) - 1, _MAX_PART))
        # Providers refuse an empty result.
        return str(Excerpt.join("\n", [body, footer]).clip(MAX_TEXT)) or "[No output.]"

    def __repr__(self) -> str:
        return self.text
