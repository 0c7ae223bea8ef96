"""Publish drafts into a memory. Each step can be repeated, so a killed merge loses nothing."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.errors import UsageError, format_error, pluralize, short_repr
from rpent_nb.memory import functions, inbox, index, notes
from rpent_nb.memory.drafts import Draft, is_note, plan_path
from rpent_nb.memory.folder import TASK_NOTES, write_file
from rpent_nb.memory.sources import LessonSource, SourceList
from rpent_nb.record.reader import RunReader


@dataclass
class MergeReport:
    """What a merge did. `print` gives it in words.

    Attributes:
        sources: The attempts that were merged.
        lessons: How many lessons were new.
        duplicates: How many were in their notes already. Those gained a source.
        plans: The paths, within the memory, of the new Flash plans.
        functions: The names of the functions that cells can now import.
        notices: What was passed over, and why.
        problems: What went wrong. Those drafts are still in the inbox.
    """

    sources: list[LessonSource] = field(default_factory=list)
    lessons: int = 0
    duplicates: int = 0
    plans: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """What was merged, in a sentence."""
        if not self.sources:
            return "No draft was merged."
        parts = [pluralize(self.lessons, "new lesson")]
        counts = {"duplicate": self.duplicates, "plan": len(self.plans)}
        counts["function"] = len(self.functions)
        parts += [pluralize(count, noun) for noun, count in counts.items() if count]
        solved = sum(bool(source.solved) for source in self.sources)
        attempts = pluralize(len(self.sources), "attempt")
        return f"Merged {attempts}, {solved} solved: {', '.join(parts)}."

    def __repr__(self) -> str:
        return "\n".join([self.summary, *self.notices, *self.problems])


def publish(memory: Path, draft: Draft, report: MergeReport) -> None:
    """Add an ended attempt's lessons to a memory and, if it was solved, its plan and functions.

    The caller holds the memory's lock, and rebuilds the index afterwards.

    Raises:
        UsageError: If the draft is invalid, or a file of the memory can't be read.
        OSError: If one can't be written.
    """
    source = draft.source
    if stray := [lesson.note for lesson in draft.lessons if not is_note(lesson.note)]:
        raise UsageError(f"{short_repr(stray[0])} is no place for a note.")
    known = SourceList.read(memory)
    known.sources[source.id] = source
    known.write(memory)  # First, so that no lesson is ever there without its source.
    for lesson in draft.lessons:
        is_new = notes.add_lesson(memory, lesson.note, lesson.text, source)
        report.lessons += is_new
        report.duplicates += not is_new
    if source.solved:
        _publish_solution(memory, draft, report)
    report.sources.append(source)


def _publish_solution(memory: Path, draft: Draft, report: MergeReport) -> None:
    """Add a solved attempt's calls, plan and functions. A task's first solution stays."""
    source = draft.source
    task = f"{source.suite}_t{source.task}"
    if draft.solution and not any(memory.glob(f"{TASK_NOTES}/{task}_s*_solution.md")):
        write_file(memory, f"{TASK_NOTES}/{task}_s{source.seed}_solution.md", draft.solution)
    if draft.plan and (memory / plan_path(source)).exists():
        report.notices.append(f"The memory keeps the plan that it had, {plan_path(source)}.")
    elif draft.plan:
        write_file(memory, plan_path(source), draft.plan)
        report.plans.append(plan_path(source))
    if draft.code:
        report.functions += functions.publish(memory, draft.code, source)


def read_ended(path: Path) -> Draft | None:
    """Read a draft whose attempt is over. If that was killed, complete it from its run.

    Returns:
        None if its attempt never began, or its run directory has gone.

    Raises:
        UsageError: If the draft or its run is damaged.
    """
    draft = Draft.read(path)
    if draft.ended:
        return draft
    directory = Path(draft.directory)
    if not any(directory.glob("*.json")):
        return None
    run = RunReader(directory)
    is_its_own = any(one.memory and one.memory.draft == draft.source.id for one in run.result.runs)
    return draft.completed(run) if is_its_own else None


def merge_folders(
    memory: Path, folders: Iterable[Path], wanted: Callable[[Draft], bool], report: MergeReport
) -> None:
    """Publish the `wanted` drafts in folders of the inbox, remove them, and rebuild the index.

    The caller holds the memory's lock, and has claimed the folders.
    """
    for folder in folders:
        for path in inbox.draft_files(folder):
            try:
                if wanted(waiting := Draft.read(path)):
                    if draft := read_ended(path):
                        publish(memory, draft, report)
                    else:
                        report.notices.append(f"{waiting.source.run} has no run to learn from.")
                    path.unlink()
            except (UsageError, OSError) as error:
                name = files.relative_to_cwd(path)
                report.problems.append(f"{name} is not merged: {format_error(error)}")
        inbox.remove_if_empty(folder)
    try:
        if report.sources:
            index.rebuild(memory)
    except (UsageError, OSError) as error:
        report.problems.append(f"The index is not rebuilt: {format_error(error)}")


def merge_unclaimed(memory: Path, wanted: Callable[[Draft], bool]) -> MergeReport:
    """Merge the `wanted` drafts of explorations that are not running. The caller holds the lock."""
    report = MergeReport()
    with contextlib.ExitStack() as stack:
        free = []
        for folder in inbox.places(memory):
            try:
                stack.enter_context(inbox.claimed(folder))
                free.append(folder)
            except inbox.InUseError as error:
                report.notices.append(f"{error} Its drafts stay.")
        merge_folders(memory, free, wanted, report)
    return report
