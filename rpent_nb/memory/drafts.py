"""A draft: what one attempt learned, read from its run, and kept until it is merged."""

import posixpath
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable, replace_surrogates
from rpent_nb.memory import folder, functions, notes, snapshot
from rpent_nb.memory.sources import MAX_JSON_BYTES, SCHEMA_VERSION, LessonSource
from rpent_nb.record.reader import RunReader
from rpent_nb.record.trace import CallRecord

LEARNED = "learned"
"""The folder of a solved attempt's run directory that has its Flash plan, laid out as a memory."""
ATTEMPTS = "attempts"
"""The folder of an attempt's copy of the memory that has the calls of earlier attempts."""

_FILE_TOOLS = ("read_text_file", "write_text_file", "list_dir")
_NOT_FOR_NOTES = (folder.PLANS, folder.FUNCTIONS, folder.INTERNAL, ATTEMPTS)
_MAX_CALLS_CHARS = 20_000


class DraftLesson(BaseModel, frozen=True):
    """One lesson of a draft.

    Attributes:
        note: The path of the note that it is for, within the memory.
        text: What the planner wrote.
    """

    note: str
    text: str


class Draft(BaseModel, frozen=True):
    """What one attempt learned. It is a JSON file in the memory's inbox until it is merged.

    It is first written, empty, as the attempt begins. So the lessons of an attempt that is killed
    can still be found in its run directory.

    Attributes:
        source: The attempt, and the simulator's verdict on it.
        directory: The absolute path of its run directory.
        ended: Whether the run has been read. Until then, the fields below are empty.
        held: Whether it waits for `rpent memory merge`, and is never merged automatically.
        lessons: What the planner wrote to the memory.
        solution: For a solved attempt, its calls as Markdown.
        plan: For a solved attempt, the text of its Flash plan, if one could be made.
        code: For a solved attempt in code mode, a module with the functions that it defined.
    """

    schema_version: int = SCHEMA_VERSION
    source: LessonSource
    directory: str
    ended: bool = False
    held: bool = False
    lessons: list[DraftLesson] = []
    solution: str = ""
    plan: str = ""
    code: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a draft's file. Raises `UsageError` if it is damaged, or from a later release."""
        return files.read_model(cls, path, MAX_JSON_BYTES, SCHEMA_VERSION, "a damaged draft")

    def write(self, path: Path) -> None:
        """Write a draft's file, atomically."""
        files.write_atomically(path, f"{self.model_dump_json(indent=1)}\n".encode())

    def completed(self, run: RunReader) -> Self:
        """Return this draft with what its run wrote, and the simulator's verdict on that run.

        Raises:
            UsageError: If the run is damaged.
        """
        result, calls, directory = run.result, list(run.trace), run.output_dir
        author = (result.planner.model or result.planner.name) if result.planner else ""
        verdict = {
            "run": replace_surrogates(files.relative_to_cwd(directory)),
            "solved": result.environment_success,
            "privileged": result.privileged or result.privileged_plan or result.privileged_memory,
            "helped": result.intervened or result.assisted,
            "author": author,
        }
        source = self.source.model_copy(update=verdict)
        task_note = folder.places(result.suite, result.task)["task"]
        found = {"ended": True, "source": source, "lessons": _lessons(calls, task_note)}
        found["directory"] = replace_surrogates(str(directory))
        if result.environment_success:
            plan = directory / LEARNED / plan_path(source)
            cells = (call for call in calls if call.is_cell and not call.result.error)
            found["solution"] = describe_calls(run, source.description)
            found["plan"] = files.read_text(plan, MAX_JSON_BYTES) if plan.is_file() else ""
            found["code"] = functions.reusable_code(call.arguments["code"] for call in cells)
        return self.model_copy(update=found)


def plan_path(source: LessonSource) -> str:
    """Return the path, within a memory, of the Flash plan for a source's task."""
    return f"{folder.PLANS}/{source.suite.lower()}/{source.task}.json"


def describe_calls(run: RunReader, title: str) -> str:
    """Return a run's calls and their outcomes as Markdown, for a later planner to read."""
    lines = []
    for call in run.trace:
        if call.is_cell:
            code = call.arguments["code"].strip().replace("\n", "\n      ")
            lines.append(f"- A cell ({printable(call.outcome)}):\n\n      {code}\n")
        elif call.cell is None and call.tool not in (*_FILE_TOOLS, "finish"):
            lines.append(printable(f"- {call.code}: {call.outcome}".removesuffix(": ")))
    text = "\n".join(lines)
    if len(text) > _MAX_CALLS_CHARS:
        half = _MAX_CALLS_CHARS // 2
        text = f"{text[:half]}\n\n[...]\n\n{text[-half:]}"
    return replace_surrogates(f"# The calls of {title}\n\n{text}\n")


def _lessons(calls: Iterable[CallRecord], task_note: str) -> list[DraftLesson]:
    """Return what the calls added to the memory. What was written to no note goes to the task's."""
    known: dict[str, list[CallRecord]] = {}
    added: dict[str, list[str]] = {}
    for call in calls:
        if call.tool not in _FILE_TOOLS[:2] or call.result.error or call.rejected:
            continue
        top, _, path = posixpath.normpath(call.arguments["path"]).partition("/")
        if top != "memory":
            continue
        if call.tool == "write_text_file":
            written, own = notes.split_lessons(call.arguments["content"]), added.get(path, [])
            if call.arguments.get("append"):
                added[path] = [*own, *written]
            else:  # A note that is written back whole also has the lessons of other runs.
                old = notes.split_lessons(folder.last_known(known.get(path, ())))
                others = set(map(notes.key_of, old)) - set(map(notes.key_of, own))
                added[path] = [text for text in written if notes.key_of(text) not in others]
        known.setdefault(path, []).append(call)
    lessons = [
        DraftLesson(note=path, text=replace_surrogates(text))
        if is_note(path)
        else DraftLesson(note=task_note, text=replace_surrogates(f"For {printable(path)}: {text}"))
        for path, texts in added.items()
        for text in texts
    ]
    return list({(one.note, notes.key_of(one.text)): one for one in lessons}.values())


def is_note(relative: str) -> bool:
    """Return whether a lesson may be published at a path within a memory."""
    path = PurePosixPath(relative.lower())
    is_plain = snapshot.is_copied(path.as_posix()) and not path.is_absolute()
    return is_plain and path.suffix in notes.SUFFIXES and path.parts[0] not in _NOT_FOR_NOTES
