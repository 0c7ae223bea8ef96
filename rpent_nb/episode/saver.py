"""Keep a run directory in step with a live episode, writing only what is new."""

import itertools

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.cell_images import CellImages, file_name
from rpent_nb.episode.state_log import StateLog
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import FRAMES, TRACE, RunWriter


class EpisodeSaver:
    """Remembers how much of an episode has gone to the writer, and queues the rest in a safe order.

    Wherever the writes stop, by a kill or a full disk, the result names nothing that the other
    files lack.

    Args:
        writer: The run directory.
        states: The episode's states.
        settling_actions: The actions that `Env.reset` took.
    """

    def __init__(self, writer: RunWriter, states: StateLog, settling_actions: Floats) -> None:
        self._writer, self._states = writer, states
        self._settling_steps = len(settling_actions)
        self._saved_states = self._saved_steps = 0
        self._shared_steps = 0  # How many of the saved actions the current branch begins with.
        self._saved_result: Result | None = None
        self._unsaved_call: CallRecord | None = None
        writer.set_spec(states.spec)
        writer.set_actions(0, settling_actions)

    @property
    def has_unsaved_call(self) -> bool:
        """Whether a call has been added since the last `queue_calls`."""
        return self._unsaved_call is not None

    def add_call(self, call: CallRecord) -> None:
        """Have `queue_calls` write a call, in place of an unsaved one with the same id."""
        if self._unsaved_call and self._unsaved_call.id != call.id:
            self._write_call()
        self._unsaved_call = call

    def rewrite_states(self) -> None:
        """Have `queue_calls` write every state anew, because they have been replaced."""
        self._saved_states = 0

    def note_checkout(self, shared_steps: int) -> None:
        """Note that the episode is going to a branch that shares this many steps with the last."""
        self._shared_steps = min(self._shared_steps, shared_steps)

    def queue_calls(self, recorded_states: int) -> None:
        """Queue the new states, captured images and call.

        Args:
            recorded_states: How many states belong to recorded calls. Later ones are not written.
        """
        if new_rows := self._states.rows[self._saved_states : recorded_states]:
            self._writer.add_rows(self._saved_states, new_rows)
            self._saved_states = recorded_states
        frames = self._states.frames
        if frames.has_unsaved:
            self._writer.add_in(lambda directory: frames.save(directory / FRAMES))
        self._write_call()

    def queue_result(self, result: Result) -> None:
        """Queue a result, with the actions of its branch."""
        if result == self._saved_result:
            return
        kept = self._shared_steps
        cuts, adds = kept < self._saved_steps, kept < result.steps
        # Actions are added before the result counts them, and cut only after it has stopped to. A
        # switch of branch does both, so a result in between says not to read them.
        if cuts and adds:
            storage = result.storage.model_copy(update={"actions_outdated": True})
            self._writer.set_result(result.model_copy(update={"storage": storage}))
        if adds:
            self._write_actions(kept, result.steps - kept)
        self._writer.set_result(result)
        if cuts and not adds:
            self._write_actions(kept, 0)
        self._saved_result = result
        self._saved_steps = self._shared_steps = result.steps

    def _write_call(self) -> None:
        if call := self._unsaved_call:
            if isinstance(images := call.result.images, CellImages):
                for number, data in enumerate(images.pictures, 1):
                    self._writer.add_image(file_name(call.id, number), data)
            self._writer.add_line(TRACE, call.to_json(self._states.tree.parent(call)))
            self._unsaved_call = None

    def _write_actions(self, kept: int, added: int) -> None:
        """Keep the branch's first `kept` actions in the file, and append its last `added`."""
        states = self._states
        newest_first = (i for call in reversed(states.branch) for i in reversed(range(*call.rows)))
        stepped = (index for index in newest_first if not np.isnan(states.rows[index][0]))
        latest = list(itertools.islice(stepped, added))[::-1]
        self._writer.set_actions(self._settling_steps + kept, states.actions_at(latest))
