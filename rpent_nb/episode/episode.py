"""One live episode: it records calls, moves between branches, and keeps its result current."""

import contextlib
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
from rpent_nb.env.robot import Task
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.episode import scratch_files
from rpent_nb.episode.saver import EpisodeSaver
from rpent_nb.episode.state_log import StateLog
from rpent_nb.errors import UsageError
from rpent_nb.record.call_tree import CallTree, last_id
from rpent_nb.record.events import BranchChanged, CallEnded, CellBegan, EventBus
from rpent_nb.record.frame_store import FrameStore
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result, RunSummary, StorageInfo
from rpent_nb.record.trace import RAW_STEPS, RAW_WRITE, CallRecord
from rpent_nb.record.transcript import Transcript
from rpent_nb.record.writer import FRAMES, WORKSPACE, RunWriter
from rpent_nb.tools.result import ToolResult


class Episode:
    """Resets a robot, and records what happens to it. Call its methods on the simulator thread.

    Args:
        sim_thread: The thread that owns the robot.
        writer: The run directory.
        result: The result before anything has happened.
        events: Where changes are announced.

    Attributes:
        states: The recorded states.
        transcript: The conversation of every run.
        namespace: The sandbox that code cells run in.
        result: The result as it was last saved.
        in_call: Whether a tool is running. Any thread may read this.
        checkouts: How often the episode has gone to another place in its call tree.
    """

    def __init__(
        self, sim_thread: SimThread, writer: RunWriter, result: Result, events: EventBus
    ) -> None:
        self.sim_thread, self.writer, self.result, self.events = sim_thread, writer, result, events
        spec, start = sim_thread.spec, sim_thread.env.reset(result.seed)
        frames = FrameStore(writer.path / FRAMES, tuple(spec.cameras))
        self.states = StateLog(sim_thread, start, CallTree(StorageInfo()), frames, writer)
        self.states.on_step = events.notify_changed
        self.states.capture()
        settling = start.settling_actions
        if settling is None:
            settling = np.empty((0, spec.action_size))
        self._saver = EpisodeSaver(writer, self.states, settling)
        self.transcript = Transcript(writer, events.notify_changed)
        self.namespace = Namespace(sim_thread, writer.path.resolve() / WORKSPACE)
        self.in_call, self.checkouts = False, 0
        self._began = time.monotonic()
        self._recorded_states, self._next_call_id = 1, 0
        self._intervened = self._closed = self._in_raw_series = False
        storage = StorageInfo(
            action_size=spec.action_size,
            state_size=len(start.state),
            settling_steps=len(settling),
            cameras=tuple(spec.cameras),
            steps_per_second=max(round(spec.control_hz), 1),
            capabilities=sim_thread.capabilities,
            scene_key=start.scene_key,
        )
        self._save_with(storage=storage, instruction=start.instruction or result.instruction)
        writer.log(f"{result.episode}: {self.result.instruction}")

    @property
    def tree(self) -> CallTree:
        """The calls of every branch."""
        return self.states.tree

    @property
    def branch(self) -> list[CallRecord]:
        """The calls of the current branch."""
        return self.tree.path

    @property
    def task(self) -> Task:
        """The task, with this episode's own instruction."""
        return dataclasses.replace(self.sim_thread.task, instruction=self.result.instruction)

    # Recording calls

    def record(self, began: float, **fields: Any) -> CallRecord:
        """Add a call to the trace, with the steps taken since the last one, and save.

        Args:
            began: When it began, by `time.monotonic`.
            **fields: Fields of `CallRecord`. `tool` and `result` are required.
        """
        call = self._append(began, **fields)
        self._write_pictures(call)
        self.save()
        self.writer.log(f"{call.author}: {call.code} {call.outcome}")
        self.events.emit((CellBegan if call.is_cell else CallEnded)(len(self.branch), call))
        return call

    def complete(self, cell: CallRecord) -> None:
        """Replace the latest cell's record with one that has its code's result."""
        self._write_pictures(cell)
        self.tree.replace(cell)
        self.writer.rewrite_cell(cell, self.tree.parent(cell))
        self.save()
        self.writer.log(f"{cell.author}: {cell.tool} ended: {cell.outcome}")
        self.events.emit(CallEnded(self.tree.depth(cell.id), cell))

    def raw_step(self, action: Floats, options: Options) -> None:
        """Take a person's `sim.step`. Steps in a row share one call, saved when they pause."""
        self.record_external_writes()
        began, states, parent = time.monotonic(), self.states, self.tree.head
        states.advance(action, options.max_episode_steps)
        if self._in_raw_series:
            series = self.branch[-1]
            self._next_call_id, self._recorded_states = series.id, series.rows[0]
            began, parent = began - series.duration_s, series.parent
            states.frames.discard(series.state)
        data = {"steps": len(states.rows) - self._recorded_states, "success": states.success}
        images = {} if options.no_images else states.images(-1, options.image_side)
        self._append(began, parent=parent, tool=RAW_STEPS, result=ToolResult(data, images))
        self._in_raw_series = True
        self.sim_thread.executor.when_idle(self.save)

    def end_raw_series(self) -> None:
        """Have the next `raw_step` begin a new call."""
        self._in_raw_series = False

    def record_external_writes(self) -> None:
        """Record it as a call if somebody has written to the simulator directly.

        Raises:
            UsageError: If the write was bad and has been undone, or the episode is closed.
        """
        if self._closed:  # A call from another thread was queued behind `Session.reset`.
            raise UsageError("That episode is over: the session has been reset.")
        if values := self.states.absorb_external_writes():
            self.record(time.monotonic(), tool=RAW_WRITE, arguments=values, result=ToolResult({}))

    def audit_call(self) -> None:
        """Mark the episode if somebody wrote to the simulator during the call that just ran."""
        if self.states.was_written_to_during(range(self._recorded_states, len(self.states.rows))):
            self.states.replayable, self._intervened = False, True
            self.writer.log("person: wrote to the simulator during a call")

    # Branches

    def require_reachable(self, head: int | None, action: str) -> None:
        """Raise `UsageError` if going to the call `head` needs a restore that the robot can't do.

        Any thread may call this. A plug-in's `restore` may exist and still fail, so it is tried on
        the present state, unless that would mean waiting for a call to end.
        """
        if self._state_after(head) == self.states.index:
            return
        self.sim_thread.require("restorable", action)

        def try_restore() -> None:
            with contextlib.suppress(UsageError):  # A bad write has been undone, which is enough.
                self.record_external_writes()
            self.states.restore_or_refuse(self.states.index, action)

        if not self.in_call:
            self.sim_thread.executor.call(try_restore)

    def checkout(self, head: int | None, branch: str | None = None, action: str = "rewind") -> None:
        """Return the robot and the record to just after a call.

        Args:
            head: That call's id, or None for the episode's start.
            branch: The branch that ends there. By default a new one is begun.
            action: What the user asked for, for an error.

        Raises:
            UsageError: If the robot can't return there. Nothing has changed then.
        """
        stays = head == self.tree.head and branch in (None, self.tree.name)
        if (target := self._state_after(head)) != self.states.index:
            self.states.restore_or_refuse(target, action)
        self.end_raw_series()
        if self._saver.has_unsaved_call:
            self.save()
        if stays:
            return
        self._intervened |= head != self.tree.head
        self.checkouts += 1
        old_files = scratch_files.written(self.writer.path, self.branch)
        self.tree.enter(head, branch)
        # By way of the last shared call, so that a kill leaves the result and the actions agreeing.
        last_shared = last_id(self.branch, self.tree.shared(head))
        for stop in dict.fromkeys([last_shared, head]):
            self.tree.move(stop)
            self.states.move_to_head()
            self.save()
        scratch_files.switch(old_files, scratch_files.written(self.writer.path, self.branch))
        self.writer.log(f"person: on {self.tree.name}, after call {len(self.branch)}")
        self.events.emit(BranchChanged(self.tree.name, len(self.branch)))

    def rename(self, branch: str | None, name: str) -> None:
        """Give a branch another name. None means the current branch."""
        self.tree.rename(self.tree.name if branch is None else branch, name)
        self.save()

    def load_from(self, saved: RunReader) -> None:
        """Become a copy of a saved episode of the same task and seed.

        Raises:
            UsageError: If the saved states are those of another scene, or can't be restored.
        """
        states, old = self.states, saved.result
        scene = len(states.state()), self.result.storage.scene_key
        try:
            if (old.storage.state_size, old.storage.scene_key) != scene:
                raise UsageError(f"The states in {saved.output_dir} are not those of this scene.")
            states.rows, states.edits = list(saved.rows), list(saved.row_edits)
            calls = [self._drawn_here(call) for call in saved.tree.calls.values()]
            states.tree = CallTree(old.storage, calls)
            states.move_to_head()
            states.restore_or_refuse(states.index, "reopen this run")
        except Exception:
            states.frames.delete(0)  # So that the new directory can be given back empty.
            raise
        self.writer.copy_files(saved.output_dir)
        states.frames.rescan()
        self._saver.rewrite_states()
        for call in calls:
            self._saver.add_call(call)
        # A run that is still going may have written messages since it was loaded.
        known = {None, *self.tree.calls}
        self.transcript.load_from(itertools.takewhile(lambda m: m.call in known, saved.transcript))
        self._recorded_states = len(states.rows)
        self._next_call_id = max(self.tree.calls, default=-1) + 1
        self._began -= max((call.started_s + call.duration_s for call in calls), default=0)
        self._intervened = old.intervened
        self.writer.log(f"reopened from {saved.output_dir.name}")
        kept = old.model_dump(include={"privileged", "replayed_from", "sandbox", "user_tools"})
        if old.planner:
            kept |= {name: getattr(old, name) for name in RunSummary.model_fields}
            kept["termination_reason"] = old.termination_reason or "stopped"
            kept["versions"] = {**old.versions, **self.result.versions}
        self._save_with(**kept, reopened_from=saved.output_dir.name)

    # The result

    def store_run_summary(self, summary: RunSummary) -> None:
        """Put the latest run's figures and ending into the result."""
        self._save_with(**dict(summary))

    def mark_privileged(self) -> None:
        """Record that ground truth has been handed out."""
        if not self.result.privileged:
            self._save_with(privileged=True)

    def mark_replayed(self, source: str) -> None:
        """Record that replies of the saved run named `source` are being played."""
        self._save_with(replayed_from=source)

    def note_intervention(self, what: str) -> None:
        """Record that a person did something other than a call, and log what."""
        self._intervened = True
        self.writer.log(f"person: {what}")
        self.save()

    def note_sandbox(self, level: SandboxLevel) -> None:
        """Record the weakest confinement that the episode's code has had."""
        if level != (known := self.result.sandbox):
            self._save_with(sandbox=max(level, known or level, key=get_args(SandboxLevel).index))

    def note_user_tools(self, names: Iterable[str]) -> None:
        """Record that these names stand for user-defined tools."""
        if (known := sorted({*self.result.user_tools, *names})) != self.result.user_tools:
            self._save_with(user_tools=known)

    def save(self) -> None:
        """Bring the result and the run directory up to date."""
        self._save_with()

    def close(self) -> None:
        """End the sandbox, and save for the last time."""
        try:
            self.record_external_writes()
        finally:
            self._closed = True
            self.namespace.close()
            self._save_with(termination_reason=self.result.termination_reason or "closed")

    def _save_with(self, **changes: Any) -> None:
        tree = self.tree
        steps, steps_to_success = self.states.progress(len(self.branch))
        if self.result.planner is None:
            changes.setdefault("elapsed_s", round(tree.duration_s, 3))
        place = {"head": tree.head, "branch": tree.name, "branches": dict(tree.heads)}
        changes.update(
            environment_success=steps_to_success is not None,
            steps=steps,
            steps_to_success=steps_to_success,
            intervened=self._intervened,
            replayable=self.states.replayable,
            storage=changes.get("storage", self.result.storage).model_copy(update=place),
        )
        result = self.result.model_copy(update=changes)
        self._saver.save(result, self._recorded_states)
        if result != self.result:  # The panel takes a new object for a change.
            self.result = result
        self.events.notify_changed()

    def _write_pictures(self, call: CallRecord) -> None:
        if isinstance(images := call.result.images, CellImages):
            for number, data in enumerate(images.pictures, 1):
                self.writer.write_image(file_name(call.id, number), data)

    def _state_after(self, head: int | None) -> int:
        return 0 if head is None else self.tree.calls[head].state

    def _drawn_here(self, call: CallRecord) -> CallRecord:
        """Return a saved call whose images are drawn on this episode's scene."""
        images = call.result.images
        if isinstance(images, CameraImages):
            images = images.with_scene(lambda _: self.states.scene)
        return dataclasses.replace(call, result=dataclasses.replace(call.result, images=images))

    def _append(self, began: float, **fields: Any) -> CallRecord:
        states = self.states
        states.capture()
        fields = {"parent": self.tree.head, "arguments": {}, "author": "person", **fields}
        fields.setdefault("cell", None)
        fields.setdefault("duration_s", round(time.monotonic() - began, 6))
        call = CallRecord(
            id=self._next_call_id,
            started_s=round(began - self._began, 6),
            rows=(self._recorded_states, len(states.rows)),
            state=states.index,
            steps=states.steps,
            steps_to_success=states.steps_to_success,
            replayable=states.replayable,
            model_edits=states.edits[states.index],
            **fields,
        )
        self._saver.add_call(call)
        self.tree.add(call)
        self._next_call_id, self._recorded_states = call.id + 1, len(states.rows)
        self._intervened |= call.author == "person" and call.moved
        self._in_raw_series = False
        return call
