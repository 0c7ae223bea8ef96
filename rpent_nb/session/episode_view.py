"""An episode as a viewer reads it: from any thread, and without waiting for the simulator."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.config.options import Options
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import SceneHandle
from rpent_nb.env.interface import Capability, TracksHand
from rpent_nb.env.sim_thread import find_loaded, require_capability
from rpent_nb.episode.episode import Episode
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import Result
from rpent_nb.record.trace import RAW_WRITE, CallRecord
from rpent_nb.record.transcript import EncodedImage, Message, read_sent
from rpent_nb.session.saved_run import SavedRun

if TYPE_CHECKING:
    from rpent_nb.session.session import Session


class EpisodeView:
    """A session's current episode, or a saved one. It keeps no session open, and outlasts it.

    Calls, states and messages are only ever added, and `result` is replaced whole, so what
    `result.storage` names can be read while the robot moves.
    """

    def __init__(self, subject: Session | SavedRun) -> None:
        self._source = subject if isinstance(subject, SavedRun) else subject._episode

    @property
    def result(self) -> Result:
        """As it was last saved."""
        return self._source.result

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
    def row(self) -> int:
        """The state that the robot is in, even in the middle of a call."""
        source = self._source
        return source.states.index if isinstance(source, Episode) else source.last_row

    @property
    def moving(self) -> bool:
        """Whether a call is in progress."""
        return isinstance(self._source, Episode) and self._source.in_call

    @property
    def loaded(self) -> bool:
        """Whether its session still has the scene."""
        return isinstance(self._source, Episode) and not self._source.sim_thread.closed

    @property
    def side(self) -> int:
        """The side of the latest run's images, which pixel arguments refer to."""
        return Options.model_construct(**self.result.options).image_side

    def has(self, capability: Capability) -> bool:
        """Return whether the episode's robot has a capability. Widgets hide what it lacks."""
        return capability in self.result.storage.capabilities

    def frame(self, row: int, size: int | None = None, *, aside: bool = True) -> CameraImages:
        """Return the images of a recorded state.

        Args:
            row: The state's index.
            size: The images' longer side. By default, `side`.
            aside: Never draw them on a simulator thread, which would hold its robot up.
        """
        source = self._source
        images_at = source.states.images_at if isinstance(source, Episode) else source.frame
        return images_at(row, size or self.side).with_scene(lambda s: self._loaded(s, aside))

    def read_hand(self, rows: Sequence[int], read: Callable[[TracksHand, Floats], Any]) -> Floats:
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
            scene, states = source.states.scene, [source.states.state_at(row) for row in rows]
        else:
            scene, states = source.scene, [source.state(row) for row in rows]
        if self.has("redrawable"):
            scene = self._loaded(scene, aside=False)
        return scene.use(
            lambda thread: thread.run(lambda robot: np.array([read(robot, s) for s in states]))
        )

    def _loaded(self, scene: SceneHandle, aside: bool) -> SceneHandle:
        """Point a scene's handle at a thread that has it loaded already, if there is one."""
        if aside and isinstance(self._source, Episode):
            with contextlib.suppress(SessionClosedError):
                return scene.on(self._source.sim_thread.render_copy())
        return scene.on(find_loaded(scene.task, only_render_copies=aside))

    def watch(self, watcher: Callable[[], object]) -> None:
        """Call a function whenever the session changes, on any thread. It may not block."""
        if isinstance(self._source, Episode):
            self._source.events.watch(watcher)

    def sent(self, message: Message) -> list[EncodedImage]:
        """The very bytes that went to the model with a message."""
        return read_sent(self.result.output_dir, message)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EpisodeView) and other._source is self._source

    def __hash__(self) -> int:
        return id(self._source)


class BranchIndex:
    """A branch's states in a row. Position 0 is the start, and each step or write adds one.

    Attributes:
        calls: The branch's.
        ends: The position after each number of calls, from none on.
    """

    def __init__(self) -> None:
        self.calls: list[CallRecord] = []
        self.ends = [0]
        self._running: list[int] = []

    def follow(self, tree: CallTree, head: int | None) -> None:
        """Become the branch that ends in `head`. It costs only as much as the two differ."""
        fresh, depth = [], tree.depth(head)
        while head is not None:
            call = tree.calls[head]
            if depth <= len(self.calls) and self.calls[depth - 1] is call:
                break
            fresh.append(call)
            head, depth = call.parent, depth - 1
        del self.calls[depth:], self.ends[depth + 1 :]
        for call in reversed(fresh):
            self.calls.append(call)
            self.ends.append(self.ends[-1] + len(range(*call.rows)))
            self._running += [len(self.calls) - 1] if call.result.data.get("running") else []
        # A cell's record is replaced when its code ends, by which time other calls follow it.
        places = [place for place in self._running if place < len(self.calls)]
        for place in places:
            self.calls[place] = tree.calls[self.calls[place].id]
        self._running = [place for place in places if self.calls[place].result.data.get("running")]

    def locate(self, position: int) -> tuple[int, int, int]:
        """The number of the call that led to a position, its state, and the steps up to it."""
        position = min(position, self.ends[-1])
        if position <= 0:
            return 0, 0, 0
        n = bisect.bisect_left(self.ends, position)
        call, short = self.calls[n - 1], self.ends[n] - position
        return n, call.rows[1] - 1 - short, call.steps - (0 if call.tool == RAW_WRITE else short)
