"""Read-only access to an episode for widgets, from any thread and without waiting for the robot."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.config.options import Options
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import SceneHandle
from rpent_nb.env.interface import Capability, EnvSpec, TracksHand
from rpent_nb.env.sim_thread import find_loaded, require_capability
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import UsageError
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import Result
from rpent_nb.record.trace import RAW_WRITE, CallRecord
from rpent_nb.record.transcript import EncodedImage, Message, read_sent
from rpent_nb.session.diagnosing import diagnose_episode, diagnose_saved
from rpent_nb.session.saved_run import SavedRun

if TYPE_CHECKING:
    from rpent_nb.session.session import Session


class EpisodeView:
    """A read-only view of a session's current episode, or of a saved run.

    It does not keep a session open, and still works after the session has closed. Calls, states
    and messages are only ever appended, and `result` is replaced whole, so whatever
    `result.storage` refers to can be read while the robot moves. Two views of one episode are
    equal.

    Args:
        subject: A saved run, or a session whose current episode is wanted.
    """

    def __init__(self, subject: Session | SavedRun) -> None:
        self._source = subject if isinstance(subject, SavedRun) else subject._episode

    @property
    def result(self) -> Result:
        """The episode's result, as it was last saved."""
        return self._source.result

    @property
    def arms(self) -> tuple[str, ...]:
        """The names of the robot's arms. For a saved run it reads a file; version 1 has none."""
        return self._spec.arms if self._spec else ()

    @property
    def _spec(self) -> EnvSpec | None:
        source = self._source
        return source.states.spec if isinstance(source, Episode) else source.spec

    @property
    def folder(self) -> Path | None:
        """The run directory, or None while nothing has happened and so nothing is saved.

        Unlike `Session.output_dir` and `result.output_dir`, reading it never makes the directory.
        """
        source = self._source
        return source.writer.folder if isinstance(source, Episode) else source.output_dir

    @property
    def original(self) -> Path | None:
        """For a reopened run, the directory that it is a copy of.

        While `folder` is None, that one holds all that there is to the episode.
        """
        return self._source.writer.original if isinstance(self._source, Episode) else None

    @property
    def tree(self) -> CallTree:
        """The calls of every branch."""
        return self._source.tree

    @property
    def messages(self) -> Sequence[Message]:
        """The conversation of every run."""
        source = self._source
        return source.transcript.messages if isinstance(source, Episode) else source.transcript

    @property
    def state_index(self) -> int:
        """The index of the state that the robot is in, even in the middle of a call."""
        source = self._source
        return source.states.index if isinstance(source, Episode) else source.last_row

    @property
    def moving(self) -> bool:
        """Whether a call is in progress."""
        return isinstance(self._source, Episode) and self._source.in_call

    @property
    def loaded(self) -> bool:
        """Whether a session still has this episode's scene loaded."""
        return isinstance(self._source, Episode) and not self._source.sim_thread.closed

    @property
    def image_size(self) -> int:
        """The longer side of the latest run's images, which pixel arguments refer to."""
        return Options.model_construct(**self.result.options).image_side

    def has(self, capability: Capability) -> bool:
        """Return whether the episode's robot has a capability. Widgets hide what it lacks."""
        return capability in self.result.storage.capabilities

    def has_depth(self, camera: str) -> bool:
        """Return whether a camera of the episode gives depth. For a saved run it reads a file."""
        if isinstance(self._source, Episode):
            return self._source.states.spec.cameras[camera].has_depth
        if not self.has("redrawable"):
            try:
                self.frame(0).depth(camera)
            except UsageError:
                return False
        return True

    def frame(
        self, state_index: int, size: int | None = None, *, on_copy: bool = True
    ) -> CameraImages:
        """Return the images of a recorded state, with a notice where the cameras failed.

        Args:
            state_index: The state's index.
            size: The images' longer side, in pixels. By default, `image_size`.
            on_copy: Draw on a render copy, never on a simulator thread, whose robot would wait.
        """
        source = self._source
        images_at = source.states.images_at if isinstance(source, Episode) else source.frame
        images = images_at(state_index, size or self.image_size)
        if "redrawable" not in self.result.storage.capabilities:
            return images.for_display(self._spec)
        return images.with_scene(lambda scene: self._on_loaded_thread(scene, on_copy))

    def read_hand(
        self, state_indices: Sequence[int], read: Callable[[TracksHand, Floats], Any]
    ) -> Floats:
        """Return `read(robot, state)` for each of some recorded states, as one array.

        Raises:
            UsageError: If the robot does not report its hand, or could only be asked by
                connecting to it again.
        """
        source, capabilities = self._source, self.result.storage.capabilities
        require_capability(capabilities, "tracks_hand", "plot the hand")
        if not self.loaded:
            require_capability(capabilities, "redrawable", "plot the hand without a session")
        if isinstance(source, Episode):
            scene, states = (
                source.states.scene,
                [source.states.state_at(state_index) for state_index in state_indices],
            )
        else:
            scene, states = (
                source.scene,
                [source.state(state_index) for state_index in state_indices],
            )
        if self.has("redrawable"):
            scene = self._on_loaded_thread(scene, on_copy=False)
        return scene.use(
            lambda thread: thread.run(lambda robot: np.array([read(robot, s) for s in states]))
        )

    def diagnose(self, head: int | None) -> Diagnosis:
        """Diagnose the calls that lead to `head`. Unlike `Session.diagnose`, it marks nothing.

        It blocks while it reads the states that it has not read before, on a render copy if the
        robot has one.
        """
        source = self._source
        if not isinstance(source, Episode):
            return diagnose_saved(source, head, only_render_copies=True)
        scene = source.states.scene
        if self.has("redrawable"):
            scene = self._on_loaded_thread(scene, on_copy=True)
        return diagnose_episode(source, head, scene)

    def _on_loaded_thread(self, scene: SceneHandle, on_copy: bool) -> SceneHandle:
        """Point a scene's handle at a thread that has it loaded already, if there is one."""
        if on_copy and isinstance(self._source, Episode):
            with contextlib.suppress(SessionClosedError):
                return scene.on(self._source.sim_thread.render_copy())
        return scene.on(find_loaded(scene.robot, scene.task, only_render_copies=on_copy))

    def watch(self, watcher: Callable[[], object]) -> None:
        """Call `watcher` on any thread whenever the session changes. It must not block."""
        if isinstance(self._source, Episode):
            self._source.events.watch(watcher)

    def sent_images(self, message: Message) -> list[EncodedImage]:
        """Return the images that went to the model with a message, byte for byte."""
        source = self._source
        folder = source.writer.find() if isinstance(source, Episode) else source.output_dir
        return read_sent(folder, message) if folder else []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EpisodeView) and other._source is self._source

    def __hash__(self) -> int:
        return id(self._source)


class BranchIndex:
    """Maps positions on a branch's timeline to calls and recorded states.

    Position 0 is the start, and each simulator step or direct write adds one.

    Attributes:
        calls: The branch's calls, in order.
        ends: `ends[n]` is the position after the first `n` calls.
    """

    def __init__(self) -> None:
        self.calls: list[CallRecord] = []
        self.ends = [0]
        self._running: list[int] = []

    def follow(self, tree: CallTree, head: int | None) -> None:
        """Index the branch that ends in call `head`, reading only the calls that have changed."""
        new_calls, depth = [], tree.depth(head)
        while head is not None:
            call = tree.calls[head]
            if depth <= len(self.calls) and self.calls[depth - 1] is call:
                break
            new_calls.append(call)
            head, depth = call.parent, depth - 1
        del self.calls[depth:]
        del self.ends[depth + 1 :]
        for call in reversed(new_calls):
            self.calls.append(call)
            self.ends.append(self.ends[-1] + len(range(*call.rows)))
            if call.result.data.get("running"):
                self._running.append(len(self.calls) - 1)
        # Read running cells again. A cell's record is replaced when its code ends, and by then it
        # is no longer the last call, so the walk above would not reach it.
        indices = [index for index in self._running if index < len(self.calls)]
        for index in indices:
            self.calls[index] = tree.calls[self.calls[index].id]
        self._running = [index for index in indices if self.calls[index].result.data.get("running")]

    def locate(self, position: int) -> tuple[int, int, int]:
        """Find a position on the branch. One beyond either end is taken as that end.

        Returns:
            The number of the call that led there (0 at the start), the index of the recorded
            state, and the count of simulator steps up to it.
        """
        position = min(position, self.ends[-1])
        if position <= 0:
            return 0, 0, 0
        n = bisect.bisect_left(self.ends, position)
        call, remaining = self.calls[n - 1], self.ends[n] - position
        return (
            n,
            call.rows[1] - 1 - remaining,
            call.steps - (0 if call.tool == RAW_WRITE else remaining),
        )
