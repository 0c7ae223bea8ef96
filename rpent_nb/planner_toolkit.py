"""The gate as a planner sees it, with the means to report what its model did."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

from rpent_nb.episode import Episode
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.ledger import Ledger
from rpent_nb.options import Options
from rpent_nb.owner import Closed
from rpent_nb.result import Limit, Usage
from rpent_nb.robot import Image
from rpent_nb.tool_result import ToolResult
from rpent_nb.toolkit import Toolkit
from rpent_nb.trace import Author, Call
from rpent_nb.transcript import EncodedImage, jpeg
from rpent_nb.validation import clean


class PlannerToolkit(Toolkit):
    """The tools as a planner gets them.

    A bad call comes back as a result with an `error`. Once the run is over, `dispatch` and the
    methods that would lead to another model request raise `RunEnded`.
    """

    author: Author = "planner"

    def __init__(self, episode: Episode, options: Options, ledger: Ledger) -> None:
        super().__init__(episode, options)
        self._ledger = ledger
        self._unheard: collections.deque[str] = collections.deque()
        self._reads_inbox = False

    def dispatch_raw(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Make a call whose arguments are a mapping, or JSON text just as a model sent it."""
        try:
            result = super().dispatch_raw(name, arguments)
        except Closed:
            self._ledger.require_running()
            raise
        if not self._reads_inbox and (words := self._deliver()):
            return dataclasses.replace(result, data={**result.data, "person_says": words})
        return result

    def post(self, text: str) -> None:
        """Leave a person's words for the planner. `Run.say` calls this."""
        self._owner.submit(lambda: self._ledger.add_words(text))
        self._unheard.append(clean(text))

    def inbox(self) -> list[str]:
        """What a person has said since the last look.

        Until a planner first calls this, such words join its next result, as `person_says`.
        """
        self._reads_inbox = True
        return self._deliver()

    def require_running(self) -> None:
        """Raise `RunEnded` if the run is over."""
        self._ledger.require_running()

    def begin_turn(self) -> None:
        """Optional, before each model request: ends the run rather than pay for a turn too many."""
        self._ledger.require_turn()

    def report_turn(self, text: str = "", usage: Usage | Mapping[str, Any] | None = None) -> None:
        """Report one model reply, before making its calls. Without this, each call is a turn."""
        checked = None if usage is None else Usage.model_validate(usage)
        self._owner.call(lambda: self._ledger.add_turn(text, checked))

    def report_total(self, usage: Usage | Mapping[str, Any]) -> None:
        """Replace the run's usage so far, where it is more than the sum of the reported turns."""
        checked = Usage.model_validate(usage)
        self._owner.call(lambda: self._ledger.set_total(checked))

    def report_model(self, name: str) -> None:
        """Name the model that answers, where the options gave an alias or nothing."""
        self._owner.call(lambda: self._ledger.set_model(name))

    def report_prompt(self, text: str) -> None:
        """Note in the transcript something that the planner itself said to the model."""
        self._ledger.require_running()
        self._owner.call(lambda: self._ledger.add_prompt(text))

    def report_source(self, name: str, text: str) -> None:
        """Put the hash of something that decides the run, such as a plan, in the result."""
        self._owner.call(lambda: self._ledger.add_hash(name, text))

    def report_limit(self, limit: Limit) -> None:
        """End the run as `stuck`, at a limit that only the planner can see."""
        self._ledger.end(limit)

    def log(self, text: str) -> None:
        """Add a line to `run.log`."""
        self._ledger.add_note(text)

    def encode_images(self, images: Mapping[str, Image]) -> list[EncodedImage]:
        """Encode the images of a result or of the prompt, and keep them in the transcript."""
        encoded = [EncodedImage(camera, jpeg(image)) for camera, image in images.items()]
        if encoded:
            self._owner.call(lambda: self._episode.transcript.note_sent(images, encoded))
        return encoded

    def _deliver(self) -> list[str]:
        def take() -> list[str]:
            words = [self._unheard.popleft() for _ in range(len(self._unheard))]
            for text in words:
                self._ledger.add_prompt(text, author="person")
            return words

        return self._owner.call(take) if self._unheard and not self._halted() else []

    def _admit(self) -> None:
        self._ledger.admit_call()

    def _halted(self) -> bool:
        return self._ledger.ended.is_set()

    def _answer(self, call: Call, error: Exception | None) -> None:
        self._ledger.add_call(call)
        if error is not None and not isinstance(error, ToolError | UsageError):
            self._ledger.fail(error)
            self._ledger.require_running()
