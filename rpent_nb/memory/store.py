"""`Memory`: look into a memory folder, check it, and merge its drafts."""

import contextlib
import os
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError, pluralize, unknown_name_message
from rpent_nb.memory import inbox, index, merge, notes
from rpent_nb.memory.attempts import writing
from rpent_nb.memory.drafts import Draft
from rpent_nb.memory.folder import MAX_NOTE_BYTES, index_of
from rpent_nb.memory.sources import LessonSource, SourceList
from rpent_nb.memory.validate import find_problems


class Memory:
    """A memory folder: what `rpent memory` does, in Python. Each property reads the disk anew.

    Args:
        memory_dir: The folder.

    Attributes:
        folder: Its absolute path.

    Raises:
        UsageError: If there is no such folder.
    """

    def __init__(self, memory_dir: str | os.PathLike[str]) -> None:
        self.folder = typed_path(memory_dir).absolute()
        if not self.folder.is_dir():
            raise UsageError(f"There is no memory folder {files.relative_to_cwd(self.folder)}.")

    @property
    def lessons(self) -> list[notes.Lesson]:
        """The lessons that explorations have published, each with its verdict and sources."""
        found: list[notes.Lesson] = []
        for note in (index_of(self.folder).name, *index.note_paths(self.folder)):
            with contextlib.suppress(UsageError):  # `validate` reports a note that can't be read.
                found += notes.lessons_in(note, files.read_text(self.folder / note, MAX_NOTE_BYTES))
        return found

    @property
    def sources(self) -> dict[str, LessonSource]:
        """Every attempt that has been merged, by its id."""
        return SourceList.read(self.folder).sources

    @property
    def drafts(self) -> list[Draft]:
        """The drafts that wait in the inbox, one for each attempt. Damaged ones are left out."""
        found = []
        for place in inbox.places(self.folder):
            for path in inbox.draft_files(place):
                with contextlib.suppress(UsageError):
                    found.append(merge.read_ended(path) or Draft.read(path))
        return found

    def validate(self) -> list[str]:
        """Return a sentence for each fault in the notes, index, plans, functions and drafts."""
        return list(find_problems(self.folder))

    def build_index(self) -> Path:
        """Rebuild the list of notes in `MEMORY.md`, keep its other text, and return its path.

        Raises:
            UsageError: If the index can't be read.
            StorageError: If it can't be written.
        """
        with writing(self.folder):
            return index.rebuild(self.folder)

    def merge(
        self,
        cell: str | None = None,
        output_dir: str | os.PathLike[str] | None = None,
        solved: bool = False,
    ) -> merge.MergeReport:
        """Publish the drafts of the explorations that are not running, and rebuild the index.

        Args:
            cell: Only those of this episode, such as `goal_swap_t1_s0`.
            output_dir: Only those whose runs were saved in this folder.
            solved: RPent's flag. It changes nothing, since each draft has the simulator's verdict.
                The report says so if none of them was solved.

        Returns:
            What was merged, passed over, or could not be merged.

        Raises:
            UsageError: If the memory is damaged, or knows no such cell.
            StorageError: If it can't be written to.
        """
        sources = [*self.sources.values(), *(draft.source for draft in self.drafts)]
        cells = sorted({_cell_of(source) for source in sources})
        if cell and not any(inbox.is_same_cell(cell, known) for known in cells):
            raise UsageError(unknown_name_message("cell", cell, cells))
        within = output_dir and typed_path(output_dir).resolve()

        def wanted(draft: Draft) -> bool:
            is_of_cell = not cell or inbox.is_same_cell(cell, _cell_of(draft.source))
            return is_of_cell and (
                not within or Path(draft.directory).resolve().is_relative_to(within)
            )

        with writing(self.folder):
            report = merge.merge_unclaimed(self.folder, wanted)
        if solved and report.sources and not any(source.solved for source in report.sources):
            report.notices.append("--solved is ignored: the simulator found no attempt solved.")
        if (cell or within) and (others := len(self.drafts)):
            report.notices.append(f"The inbox still has {pluralize(others, 'draft')}.")
        return report

    def __repr__(self) -> str:
        counts = pluralize(len(self.lessons), "lesson"), pluralize(len(self.drafts), "draft")
        return f"<Memory {files.relative_to_cwd(self.folder)}: {', '.join(counts)}>"


def _cell_of(source: LessonSource) -> str:
    return inbox.cell_of(source.suite, source.task, source.seed)
