"""What the system prompt says of the memory."""

import contextlib

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Task
from rpent_nb.errors import UsageError
from rpent_nb.memory import folder as layout
from rpent_nb.memory import functions
from rpent_nb.memory.attempts import Briefing
from rpent_nb.memory.sources import SOURCES

_MAX_NOTES = 20
_MAX_FUNCTIONS = 40
_MAX_LESSON_CHARS = 8000  # The latest lessons that fit are quoted. The notes have them all.


def memory_variables(options: Options, task: Task) -> dict[str, object]:
    """Return the template variables that describe the memory folder."""
    if (folder := options.memory_dir) is None:
        return {"memory": ""}
    index = layout.index_of(folder)
    briefing = None
    if options.explore:
        briefing = Briefing(draft="", attempt=1, session=1)  # As for `rpent prompts`.
        with contextlib.suppress(UsageError):
            briefing = Briefing.read(folder)
    return {
        "memory": files.read_text(index, layout.MAX_NOTE_BYTES).strip() if index.is_file() else "",
        "places": {**layout.places(task.suite, task.index), "index": index.name},
        "notes": layout.relevant(folder, task)[:_MAX_NOTES],
        "has_plans": (folder / layout.PLANS).is_dir(),
        "has_verdicts": (folder / SOURCES).is_file(),
        "functions": functions.describe(folder)[:_MAX_FUNCTIONS] if options.runs_code else [],
        "briefing": briefing,
        "lessons": _latest(briefing.lessons) if briefing else [],
    }


def _latest(lessons: list[str]) -> list[str]:
    kept = list(dict.fromkeys(lessons))
    while sum(map(len, kept)) > _MAX_LESSON_CHARS:
        kept.pop(0)
    return kept
