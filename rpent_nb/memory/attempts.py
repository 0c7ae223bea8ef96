"""An exploration's dealings with its memory: what each attempt is given, and what it leaves.

A session and a sweep's driver both explore through `EpisodeLearner`.
"""

import contextlib
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from rpent_nb._util import files
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.config.options import Options
from rpent_nb.errors import RPentError, StorageError, ToolError, UsageError
from rpent_nb.memory import inbox, index, merge, snapshot
from rpent_nb.memory.drafts import ATTEMPTS, Draft, describe_calls
from rpent_nb.memory.folder import INTERNAL, locked, write_file
from rpent_nb.memory.merge import MergeReport
from rpent_nb.memory.sources import MAX_JSON_BYTES, LessonSource, SourceList
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result

_BRIEFING = f"{INTERNAL}/briefing.json"


class Briefing(BaseModel, frozen=True):
    """What an attempt is told of its exploration. It is a file in the attempt's copy of the memory.

    Attributes:
        draft: The id of the attempt's draft.
        attempt: Which attempt it is, from 1.
        session: Which of the exploration's sessions it is part of, from 1.
        lessons: The exploration's lessons so far, each with its verdict.
        earlier: The paths of the files with the calls of the session's earlier attempts.
    """

    draft: str
    attempt: int
    session: int
    lessons: list[str] = []
    earlier: list[str] = []

    @classmethod
    def read(cls, copy: Path) -> "Briefing":
        """Read the briefing in an attempt's copy of the memory."""
        return files.read_model(cls, copy / _BRIEFING, MAX_JSON_BYTES, None, "damaged")


@dataclass(frozen=True)
class NextAttempt:
    """An attempt that is due.

    Attributes:
        number: Which attempt it is, from 1.
        session: Which session it is part of, from 1.
        earlier: The results of that session's earlier attempts.
    """

    number: int
    session: int
    earlier: Sequence[Result]


def next_attempt(attempts: Sequence[Result], options: Options) -> NextAttempt | None:
    """Return the attempt that follows these finished ones, or None if the exploration is over.

    It is over once an attempt is solved, has no verdict, or was the last session's last.
    """
    if attempts and attempts[-1].environment_success is not False:
        return None
    session, in_session = 1, list[Result]()
    for result in attempts:
        in_session.append(result)
        if options.explore_attempts_per_session:
            is_full = len(in_session) >= options.explore_attempts_per_session
        else:
            turns = (max(one.planner.turns if one.planner else 0, 1) for one in in_session)
            is_full = sum(turns) >= options.max_turns
        if is_full:
            session, in_session = session + 1, []
    if session > options.explore_sessions:
        return None
    return NextAttempt(len(attempts) + 1, session, in_session)


@contextlib.contextmanager
def writing(memory: Path) -> Iterator[None]:
    """Hold a memory's lock. Raises `StorageError` if that or a write in the block fails."""
    try:
        with locked(memory):
            yield
    except (OSError, ToolError) as error:
        if isinstance(error, RPentError) and not isinstance(error, ToolError):
            raise
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        name = files.relative_to_cwd(memory)
        raise StorageError(f"Can't write to the memory {name}: {reason}.") from error


def merge_abandoned(memory: Path) -> list[str]:
    """Merge the drafts that killed explorations would have merged. Return what to tell the user."""
    with writing(memory):
        report = merge.merge_unclaimed(memory, lambda draft: not draft.held)
    name = files.relative_to_cwd(memory)
    found = f"An exploration was cut off, and left drafts in {name}. {report.summary}"
    return [found, *report.problems] if report.sources else report.problems


class EpisodeLearner:
    """Keeps the drafts of one episode's exploration, from its first attempt until `close`.

    Args:
        memory: The memory folder. It is made if need be.
        options: The exploration's options, with the episode's own suite, task and seed.
        folder: Where the exploration keeps its attempts. Another that is given the same folder goes
            on with this one's drafts.

    Raises:
        UsageError: If the memory is damaged, or an exploration is running in that folder.
        StorageError: If the memory can't be written to.
    """

    def __init__(self, memory: Path, options: Options, folder: Path) -> None:
        assert options.suite
        self._memory, self._options, self._suite = memory, options, options.suite
        cell = inbox.cell_of(options.suite, options.task, options.seed)
        self._drafts = inbox.place(memory, cell, folder)
        self._claim = contextlib.ExitStack()
        with writing(memory):
            SourceList.read(memory)
            self._claim.enter_context(inbox.claimed(self._drafts))

    def begin(self, attempt: NextAttempt, directory: Path) -> snapshot.Snapshot:
        """Note that an attempt begins in a run directory, and return its copy of the memory.

        That has the published files, this exploration's drafts as if they were merged, the calls of
        the session's earlier attempts, and a `Briefing`.
        """
        draft_id = secrets.token_hex(6)
        with writing(self._memory):
            published = snapshot.read(self._memory)
            drafts = list(filter(None, map(merge.read_ended, inbox.draft_files(self._drafts))))
            self._save(self._empty_draft(draft_id, attempt.number, directory))
        with tempfile.TemporaryDirectory() as name:
            snapshot.write(published, copy := Path(name))
            for draft in drafts:
                merge.publish(copy, draft, MergeReport())
            if drafts:
                index.rebuild(copy)
            earlier = []
            for number, result in enumerate(attempt.earlier, attempt.number - len(attempt.earlier)):
                with contextlib.suppress(UsageError):  # Its run may have been deleted since.
                    calls = describe_calls(RunReader(result.output_dir), f"attempt {number}")
                    write_file(copy, path := f"{ATTEMPTS}/attempt-{number}.md", calls)
                    earlier.append(path)
            briefing = Briefing(
                draft=draft_id,
                attempt=attempt.number,
                session=attempt.session,
                lessons=[f"[{d.source.verdict}] {one.text}" for d in drafts for one in d.lessons],
                earlier=earlier,
            )
            write_file(copy, _BRIEFING, briefing.model_dump_json())
            return snapshot.read(copy)

    def learn_from(self, directory: Path) -> None:
        """Make the draft of an attempt that is over, unless it has been made or merged already."""
        run = RunReader(directory)
        use = next((one.memory for one in run.result.runs if one.memory and one.memory.draft), None)
        if not (use and use.draft and use.attempt):  # It ended before its planner began.
            return
        draft = self._empty_draft(use.draft, use.attempt, directory)
        with writing(self._memory):
            path = self._path_of(draft)
            is_merged = use.draft in SourceList.read(self._memory).sources
            if not Draft.read(path).ended if path.exists() else not is_merged:
                self._save(draft.completed(run))

    def close(self, report: MergeReport) -> None:
        """Merge the drafts unless they are held for review, note that in `report`, and let go."""
        with self._claim, writing(self._memory):
            if self._options.auto_merge_memory:
                merge.merge_folders(self._memory, [self._drafts], lambda _: True, report)
            else:
                inbox.remove_if_empty(self._drafts)

    def release(self) -> None:
        """Let go of the drafts, and leave them in the inbox."""
        self._claim.close()

    def _empty_draft(self, draft_id: str, attempt: int, directory: Path) -> Draft:
        options = self._options
        source = LessonSource(
            id=draft_id,
            run=replace_surrogates(files.relative_to_cwd(directory)),
            robot=options.robot,
            suite=self._suite,
            task=options.task,
            seed=options.seed,
            attempt=attempt,
        )
        path = replace_surrogates(str(directory))
        return Draft(source=source, directory=path, held=not options.auto_merge_memory)

    def _path_of(self, draft: Draft) -> Path:
        return self._drafts / f"attempt-{draft.source.attempt:03}-{draft.source.id}.json"

    def _save(self, draft: Draft) -> None:
        self._drafts.mkdir(parents=True, exist_ok=True)  # A user may have emptied the inbox.
        draft.write(self._path_of(draft))
