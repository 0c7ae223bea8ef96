"""One episode: its calls, branches and result, kept in step with its run directory."""

import dataclasses
import itertools
import time
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.code_mode.namespace import Namespace
from rpent_nb.config.options import Options
from rpent_nb.config.types import SandboxLevel
from rpent_nb.env.cell_images import CellImages, file_name
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.episode import scratch_files
from rpent_nb.episode.state_log import StateLog
from rpent_nb.errors import UsageError
from rpent_nb.record.call_tree import CallTree, last_id
from rpent_nb.record.events import BranchChanged, CallEnded, CellBegan, EventBus
from rpent_nb.record.result import Result, StorageInfo
from rpent_nb.record.trace import RAW_STEPS, RAW_WRITE, CallRecord
from rpent_nb.record.transcript import Transcript
from rpent_nb.record.writer import WORKSPACE, RunWriter
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.tools.result import ToolResult

_OF_THE_LATEST_RUN = (
    *("planner", "options", "hashes", "host", "generation", "elapsed_s"),
    *("finish_status", "finish_summary", "planner_error", "error_kind"),
    *("provider_fault", "warnings"),
)


class Episode(StateLog):
    """The record of an episode.

    Attributes:
        result: As it was last saved.
        in_call: Whether a tool is at work. Any thread may read it.
        jumps: How often it has gone to another place in its tree.
    """

    def __init__(self, stage: SimThread, directory: RunWriter, result: Result, events: EventBus):
        super().__init__(stage, directory, result.seed)
        self.events, self.result = events, result
        self.transcript = Transcript(directory, events.notify_changed)
        self.namespace = Namespace(stage, directory.path.resolve() / WORKSPACE)
        self.in_call, self.jumps = False, 0
        self._began = time.monotonic()
        self._saved_rows, self._recorded_rows = 0, 1
        self._saved_steps = self._call_count = 0
        self._unsaved: CallRecord | None = None
        self._intervened = self._over = self._in_series = False
        directory.write_actions(0, self._start.actions)
        self.save(
            storage=StorageInfo(
                action_size=self._width,
                state_size=len(self.state()),
                settling_steps=len(self._start.actions),
                cameras=self._cameras,
                steps_per_second=stage.simulator.steps_per_second,
            )
        )
        directory.log(f"{result.episode}: {result.instruction}")

    def load_from(self, saved: SavedRun) -> None:
        """Become a copy of a saved episode of the same task and seed."""
        if saved.result.storage.state_size != len(self.state()):
            raise UsageError(f"The states in {saved.output_dir} are not those of this scene.")
        self._rows, self._edits = list(saved.rows), list(saved.row_edits)
        self._saved_rows, self._recorded_rows = 0, len(self._rows)
        calls = [self._rebind(call) for call in saved.tree.calls.values()]
        self.tree = CallTree(saved.result.storage, calls)
        # A run that is still going may have written messages since it was loaded.
        known = {None, *self.tree.calls}
        self.transcript.load_from(itertools.takewhile(lambda m: m.call in known, saved.transcript))
        for call in calls:
            self.directory.write_call(call, self.tree.parent(call))
            self._call_count = max(self._call_count, call.id + 1)
        self._began -= max((call.started_s + call.duration_s for call in calls), default=0)
        self._intervened = saved.result.intervened
        self._stand_at_head()
        self._restore()
        self.directory.copy_files(saved.output_dir)
        self.directory.log(f"reopened from {saved.output_dir.name}")
        old = saved.result
        kept: dict[str, Any] = old.model_dump(
            include={"privileged", "replayed_from", "sandbox", "user_tools"}
        )
        if old.planner:
            kept |= {name: getattr(old, name) for name in _OF_THE_LATEST_RUN}
            kept["termination_reason"] = old.termination_reason or "stopped"
            kept["versions"] = {**old.versions, **self.result.versions}
        self.save(**kept, reopened_from=saved.output_dir.name)

    def advance(self, action: Floats, max_steps: int) -> None:
        """Take one step, as part of the call that is recorded next."""
        super().advance(action, max_steps)
        if not self.is_trial:
            self.events.notify_changed()

    def record(self, began: float, **fields: Any) -> CallRecord:
        """Give a call its place in the trace, with the steps since the last one, and save."""
        call = self._append(began, **fields)
        self.save()
        self.directory.log(f"{call.author}: {call.code} {call.outcome}")
        self.events.emit((CellBegan if call.is_cell else CallEnded)(len(self.branch), call))
        return call

    def complete(self, cell: CallRecord) -> None:
        """Give the latest cell the result that its code came to."""
        images = cell.result.images
        for number, data in enumerate(images.pictures if isinstance(images, CellImages) else (), 1):
            self.directory.write_image(file_name(cell.id, number), data)
        self.tree.replace(cell)
        self.directory.rewrite_cell(cell, self.tree.parent(cell))
        self.save()
        self.directory.log(f"{cell.author}: {cell.tool} ended: {cell.outcome}")
        self.events.emit(CallEnded(self.tree.depth(cell.id), cell))

    def note_sandbox(self, level: SandboxLevel) -> None:
        """Record the weakest confinement that the episode's code has had."""
        if level != (known := self.result.sandbox):
            self.save(sandbox=max(level, known or level, key=get_args(SandboxLevel).index))

    def note_user_tools(self, names: Iterable[str]) -> None:
        """Record that these names stand for a user's own functions."""
        if (known := sorted({*self.result.user_tools, *names})) != self.result.user_tools:
            self.save(user_tools=known)

    def raw_step(self, action: Floats, options: Options) -> None:
        """Take a person's step. Steps in a row share one place, which is saved at the next lull."""
        self.record_external_writes()
        began = time.monotonic()
        self.advance(action, options.max_episode_steps)
        parent = self.tree.head
        if self._in_series:
            last = self.branch[-1]
            self._unsaved, self._call_count, self._recorded_rows = None, last.id, last.rows[0]
            began, parent = began - last.duration_s, last.parent
        data = {"steps": len(self._rows) - self._recorded_rows, "success": self.success}
        images = {} if options.no_images else self.frame(self._row, options.image_side)
        self._append(began, parent=parent, tool=RAW_STEPS, result=ToolResult(data, images))
        self._in_series = True
        self.stage.owner.when_idle(self.save)

    def end_series(self) -> None:
        """Let the next raw step take a new place."""
        self._in_series = False

    def record_external_writes(self) -> None:
        """Record it if somebody changed the simulator directly. A bad write is undone."""
        if self._over:  # A call from another thread was overtaken by `reset`.
            raise UsageError("That episode is over: the session has been reset.")
        if values := self.absorb_external_writes():
            self.record(time.monotonic(), tool=RAW_WRITE, arguments=values, result=ToolResult({}))

    def audit_call(self) -> None:
        """Find out whether somebody wrote to the simulator while the call in hand was moving.

        Such a write leaves no trace but its effect, so the call's steps are taken a second time.
        """
        if self.stage.raw_access_granted and (rows := self._rows[self._recorded_rows :]):
            actions = np.array([row[: self._width] for row in rows])
            if np.isnan(actions).any():  # A user's tool wrote, which is on record.
                return
            start, edits = self.state(len(self.branch)), self._edits[self._row]
            if not self.stage.simulator.leads_to(start, edits, actions, self.state()):
                self._replayable, self._intervened = False, True
                self.directory.log("person: wrote to the simulator during a call")

    def checkout(self, head: int | None, branch: str | None = None) -> None:
        """Stand just after the call `head`: on the branch that ends there, or on a new one."""
        self.end_series()
        if self._unsaved:
            self.save()
        if head == self.tree.head and branch in (None, self.tree.name):
            return
        self._intervened |= head != self.tree.head
        self.jumps += 1
        notes = scratch_files.written(self.directory.path, self.branch)
        self.tree.enter(head, branch)
        # By way of the last shared call, so that a kill leaves the result and the actions agreeing.
        shared = self.tree.shared(head)
        for stop in dict.fromkeys([last_id(self.branch, shared), head]):
            self.tree.move(stop)
            self._stand_at_head()
            self.save()
        self._restore()
        scratch_files.switch(notes, scratch_files.written(self.directory.path, self.branch))
        self.directory.log(f"person: on {self.tree.name}, after call {len(self.branch)}")
        self.events.emit(BranchChanged(self.tree.name, len(self.branch)))

    def rename(self, branch: str | None, name: str) -> None:
        """Give a branch, or else the current one, another name."""
        self.tree.rename(self.tree.name if branch is None else branch, name)
        self.save()

    def note_intervention(self, what: str) -> None:
        """Record that a person did something other than a call."""
        self._intervened = True
        self.directory.log(f"person: {what}")
        self.save()

    def save(self, **changes: Any) -> None:
        """Bring the run directory up to date, with these changes to the result."""
        if fresh := self._rows[self._saved_rows : self._recorded_rows]:
            self.directory.write_rows(self._saved_rows, fresh)
            self._saved_rows = self._recorded_rows
        self._write_unsaved()
        tree, (steps, steps_to_success) = self.tree, self.progress(len(self.branch))
        if self.result.planner is None:
            changes.setdefault("elapsed_s", round(tree.duration_s, 3))
        place = {"head": tree.head, "branch": tree.name, "branches": dict(tree.heads)}
        changes.update(
            environment_success=steps_to_success is not None,
            steps=steps,
            steps_to_success=steps_to_success,
            intervened=self._intervened,
            replayable=self._replayable,
            storage=changes.get("storage", self.result.storage).model_copy(update=place),
        )
        # The result never counts a step that actions.npy lacks.
        kept = min(steps, self._saved_steps)
        if steps > kept:
            self._write_actions(kept, steps - kept)
        if (result := self.result.model_copy(update=changes)) != self.result:
            self.directory.write_result(result)
            self.result = result
        if kept < self._saved_steps:
            self._write_actions(kept, 0)
        self._saved_steps = steps
        self.events.notify_changed()

    def close(self) -> None:
        """Save for the last time."""
        try:
            self.record_external_writes()
        finally:
            self._over = True
            self.namespace.close()
            self.save(termination_reason=self.result.termination_reason or "closed")

    def _write_actions(self, kept: int, added: int) -> None:
        rows = (self._rows[row] for c in reversed(self.branch) for row in reversed(range(*c.rows)))
        actions = (row[: self._width] for row in rows if not np.isnan(row[0]))
        latest = np.array(list(itertools.islice(actions, added))).reshape(added, self._width)
        self.directory.write_actions(len(self._start.actions) + kept, latest[::-1])

    def _write_unsaved(self) -> None:
        if self._unsaved is not None:
            self.directory.write_call(self._unsaved, self.tree.parent(self._unsaved))
            self._unsaved = None

    def _rebind(self, call: CallRecord) -> CallRecord:
        """A saved call whose images are drawn on this stage."""
        images = call.result.images
        if isinstance(images, CameraImages):
            images = dataclasses.replace(images, stage=self.stage)
        return dataclasses.replace(call, result=dataclasses.replace(call.result, images=images))

    def _append(self, began: float, **fields: Any) -> CallRecord:
        self._write_unsaved()
        fields = {"parent": self.tree.head, "arguments": {}, "author": "person", **fields}
        fields.setdefault("cell", None)
        fields.setdefault("duration_s", round(time.monotonic() - began, 6))
        self._unsaved = call = CallRecord(
            id=self._call_count,
            started_s=round(began - self._began, 6),
            rows=(self._recorded_rows, len(self._rows)),
            state=self._row,
            steps=self.steps,
            steps_to_success=self._steps_to_success,
            replayable=self._replayable,
            model_edits=self._edits[self._row],
            **fields,
        )
        self.tree.add(call)
        self._call_count, self._recorded_rows = call.id + 1, len(self._rows)
        self._intervened |= call.author == "person" and call.moved
        self._in_series = False
        return call
