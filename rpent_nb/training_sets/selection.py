"""Decide which episodes go into a training set, and keep the reason for each that does not."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from pathlib import Path

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.errors import UsageError
from rpent_nb.export.training_set import (
    LEFT_OUT_BY_DEFAULT,
    ExportSettings,
    LeftOut,
    describe_left_out,
)
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import MARKS, Result
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message, conversation_up_to, last_result
from rpent_nb.training_sets.jobs import UnusableError
from rpent_nb.training_sets.source_episode import SourceEpisode


class NothingToExportError(UsageError):
    """No episode is left to export. `left_out` has the reasons."""

    def __init__(self, source: Path, left_out: list[LeftOut]) -> None:
        heading = f"Nothing to export in {relative_to_cwd(source)}."
        super().__init__(" ".join([heading, *describe_left_out(left_out)]))
        self.left_out = left_out


class Selection:
    """Applies an export's settings to its episodes.

    Args:
        source: What is being exported.
        settings: The export's settings.

    Attributes:
        left_out: The episodes that have been left out so far.
    """

    def __init__(self, source: Path, settings: ExportSettings) -> None:
        self._source, self.settings = source, settings
        self.left_out: list[LeftOut] = []

    def leave_out(self, name: str, reason: str, advice: str = "") -> None:
        """Record that an episode is not exported, with the fields of `LeftOut`."""
        self.left_out.append(LeftOut(name, reason, advice))

    def note_damage(self, name: str, damage: str) -> None:
        """Leave out a damaged episode if the settings allow it, or else raise `UsageError`."""
        if not self.settings.skip_damaged:
            raise UsageError(
                f"Can't export {name}. {damage} Give --skip-damaged to export the others."
            )
        self.leave_out(name, f"damaged. {damage}")

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Leave an episode out if the block finds it unusable. A `UsageError` means damage."""
        try:
            yield
        except UnusableError as error:
            self.leave_out(name, str(error))
        except UsageError as error:
            self.note_damage(name, str(error))

    def require_any(self, taken: Sized) -> None:
        """Raise `NothingToExportError` if nothing is left to export."""
        if not len(taken):
            raise NothingToExportError(self._source, self.left_out)

    def admits(self, name: str, kinds: Iterable[str], results: Iterable[Result]) -> bool:
        """Return whether the settings take an episode or a pair, and otherwise record why not.

        Args:
            name: Its name.
            kinds: The keys of `LEFT_OUT_BY_DEFAULT` that apply to it.
            results: The results whose marks count.
        """
        if refused := [kind for kind in kinds if not self.settings.takes(kind)]:
            reasons = ", and ".join(LEFT_OUT_BY_DEFAULT[kind] for kind in refused)
            self.leave_out(name, reasons, f"--include {' '.join(refused)}")
            return False
        marks = [m for result in results for m in self.settings.exclude if getattr(result, m)]
        if marks:
            self.leave_out(name, f"its mark is excluded: {MARKS[marks[0]]}")
        return not marks

    def chosen(
        self, episodes: Iterable[SourceEpisode]
    ) -> Iterator[tuple[SourceEpisode, RunReader, Result]]:
        """Yield each episode that the settings take, with its run and its branch's result."""
        for episode in episodes:
            admitted = None
            with self.reading(episode.name):
                saved, result = episode.open()
                if self._admits_episode(episode, saved, result):
                    admitted = episode, saved, result
            if admitted:
                yield admitted

    def _admits_episode(self, episode: SourceEpisode, saved: RunReader, result: Result) -> bool:
        if not saved.began:
            self.leave_out(episode.name, "it ended before its scene had loaded")
            return False
        is_solved = bool(result.environment_success)
        if not (is_solved or episode.fork or self.settings.takes("unsolved")):
            solved = next((b.name for b in saved.branches.values() if b.success), None)
            if solved:
                reason = f"not solved on the branch {episode.branch}"
                self.leave_out(episode.name, reason, f"--branch {solved}")
                return False
        is_only_branched = result.intervened and _was_only_branched(episode, saved, result)
        applies = {
            "unsolved": not is_solved,
            # Forking is what rollouts are for, so it is no reason to leave one out.
            "branched": is_only_branched and not episode.fork,
            "intervened": result.intervened and not is_only_branched,
            "assisted": result.assisted,
            "solved_at_start": result.solved_at_start,
            "unreplayable": not result.replayable,
        }
        return self.admits(episode.name, filter(applies.__getitem__, applies), [result])


def _was_only_branched(episode: SourceEpisode, saved: RunReader, result: Result) -> bool:
    """Return whether rewinds and forks are all that marked a branch as `intervened`."""
    if len(saved.branches) == 1 or result.replayed or not result.replayable:
        return False
    trace = saved.branches[episode.branch].trace
    messages = saved.transcript
    # The branch may hold several conversations, and each may hold calls that were undone.
    last_of_run = {call.run: index for index, call in enumerate(trace, 1)}
    heard = [
        message
        for index in last_of_run.values()
        for message in conversation_up_to(messages, last_result(messages, trace[:index]))
    ]
    undone = [saved.tree.calls[m.call] for m in heard if m.call in saved.tree.calls]
    return not shows_a_person([*trace, *undone], heard)


def shows_a_person(calls: Sequence[CallRecord], messages: Sequence[Message]) -> bool:
    """Return whether a person moved the robot, ran code, changed a call or spoke, among these."""
    return any(message.author == "person" for message in messages) or any(
        call.rejected
        or call.proposed is not None
        or (call.author == "person" and (call.moved or call.is_cell))
        for call in calls
    )
