"""Who has worked on a live episode, and with what help: its runs and its marks."""

from typing import Any

from rpent_nb.record import attribution
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import HelpMarks, Result
from rpent_nb.record.run_record import RunRecord
from rpent_nb.record.trace import CallRecord


class Provenance:
    """An episode's runs and marks, from which its result follows.

    A mark is never taken back from the episode. A branch has the marks that the episode had when
    that branch was last worked on, since all that was learnt by then may have gone into it.

    Attributes:
        runs: Every run, in order.
        marks: The episode's marks.
    """

    def __init__(self) -> None:
        self.runs: list[RunRecord] = []
        self.marks = HelpMarks()
        self._branch_marks: dict[str, HelpMarks] = {}
        self._only_visiting = False  # Whether the branch was checked out, and not worked on since.
        self._diagnosed_heads: set[int | None] = set()
        self._diagnosed_midway = False

    def load_from(self, saved: Result) -> None:
        """Take over a saved episode's runs and marks. A run that never ended counts as stopped."""
        self.runs = [
            run.model_copy(update={"termination_reason": run.termination_reason or "stopped"})
            for run in saved.runs
        ]
        self.marks = HelpMarks(**{name: getattr(saved, name) for name in HelpMarks.model_fields})
        stored = saved.storage.branch_marks
        self._branch_marks = {name: stored.get(name, self.marks) for name in saved.storage.branches}
        self._only_visiting = True

    def mark(self, **changes: Any) -> None:
        """Change fields of `marks`."""
        self.marks = self.marks.model_copy(update=changes)

    def note_work(self) -> None:
        """Note that a call or a run is extending the current branch."""
        self._only_visiting = False

    def note_diagnosis(self, head: int | None, *, after_run: bool) -> None:
        """Note that a person has seen a diagnosis. Nothing is marked until the episode goes on.

        Args:
            head: The id of the last call that it covers.
            after_run: Whether a run had ended there, and none is in progress.
        """
        self._diagnosed_heads.add(head)
        self._diagnosed_midway |= not after_run

    def note_call(self, call: CallRecord) -> None:
        """Note a new call, and mark the episode if a diagnosis may have guided it.

        Trying an earlier call again after a run has ended is only an intervention.
        """
        self.note_work()
        if not (self._diagnosed_midway or call.parent in self._diagnosed_heads):
            return
        if call.author == "planner" or call.moved:
            self.mark(privileged=True)
        else:  # A person who only looks has not gone on yet.
            self._diagnosed_heads.add(call.id)

    def note_checkout(self, *, is_new_branch: bool) -> None:
        """Note that the episode has gone to another branch."""
        self._only_visiting = not is_new_branch

    def store_run(self, number: int, run: RunRecord, tree: CallTree) -> None:
        """Add or replace the run with a number, from 1. It is on the tree's current branch."""
        self.runs[number - 1 : number] = [
            attribution.place_run(run, number, tree, tree.name, tree.head)
        ]
        self.note_work()
        if run.termination_reason:
            tree.keep()

    def rename_branch(self, old: str, new: str) -> None:
        """Follow a branch's change of name."""
        self.runs = [
            run.model_copy(update={"branch": new}) if run.branch == old else run
            for run in self.runs
        ]
        self._branch_marks[new] = self._branch_marks.pop(old)

    def result(self, base: Result, tree: CallTree, *, closed: bool) -> Result:
        """Return the result of the tree's current branch.

        Args:
            base: Gives the fields that depend on no call, run or mark.
            tree: The episode's calls.
            closed: Whether the episode is over.
        """
        if self.runs and self.runs[-1].termination_reason is None:  # It goes where the robot does.
            self.runs[-1] = attribution.place_run(
                self.runs[-1], len(self.runs), tree, tree.name, tree.head
            )
        if not self._only_visiting:
            self._branch_marks[tree.name] = self.marks
        branches = {
            "branches": dict(tree.heads),
            "branch_marks": {name: self._branch_marks[name] for name in tree.heads},
        }
        storage = base.storage.model_copy(update=branches)
        episode = base.model_copy(
            update={"runs": list(self.runs), "storage": storage, **dict(self.marks)}
        )
        return attribution.describe(episode, tree, tree.name, tree.head, closed=closed)
