"""The prompts and the conversation, in one form for every planner."""

import base64
import contextlib
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import PIL.Image
from pydantic import BaseModel

from rpent_nb._util.arrays import Image
from rpent_nb._util.files import write_atomically
from rpent_nb._util.images import read_picture
from rpent_nb.env.cell_images import SHOWN
from rpent_nb.env.frame import CameraImages
from rpent_nb.record.result import SCHEMA_VERSION, Usage
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import IMAGES, TRANSCRIPT, RunWriter

_HEAD, _TAIL = f'{{"schema_version": {SCHEMA_VERSION}, "messages": [\n', "\n]}\n"


class ProviderReply(BaseModel):
    """A reply in its backend's own form, reasoning included.

    Attributes:
        source: The backend and the model. Only the same pair can take `parts` back.
        prefix: For a model that binds its reasoning to the request, a hash of that request.
        pruned_images: How many of the conversation's images that request left out.
    """

    source: str
    parts: list[dict[str, Any]]
    prefix: str | None = None
    pruned_images: int | None = None


class Message(BaseModel):
    """One message.

    Attributes:
        id: Its place among the messages of all runs, from 0.
        run: Which of the episode's runs it belongs to, from 1.
        follows: For the first message of a run that goes on with an earlier conversation, the
            last message of that one.
        images: The images that were sent with it, as paths within the run directory.
        state: The recorded state that its images show, whether or not they were sent.
        call: For a `tool` message, the call's `id` in the trace. `text` is its result.
        through: For a cell, the last of the calls that it made.
        failed: Whether the result is an error.
        call_id: The model's own id for that call. A `user` message has one if it is an agent's
            own answer to a call, which never reached our tools.
        arguments: As the planner gave them, before any edit.
        unparsed_arguments: The model's text, if it was not a JSON object.
        reasoning: For a reply, as much of the model's reasoning as its provider shows.
        model: For a reply, the model that gave it.
        author: `person`, for what a person said to the planner.
    """

    id: int
    run: int
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    follows: int | None = None
    images: list[str] = []
    state: int | None = None
    call: int | None = None
    through: int | None = None
    failed: bool | None = None
    call_id: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    unparsed_arguments: str | None = None
    reasoning: str | None = None
    model: str | None = None
    usage: Usage | None = None
    native: ProviderReply | None = None
    author: Literal["person"] | None = None

    @property
    def last_call(self) -> int | None:
        """For a `tool` message, the last call that it tells of."""
        return self.call if self.through is None else self.through


@dataclass(frozen=True)
class EncodedImage:
    """An image ready to send."""

    camera: str
    data: bytes
    media_type: str = "image/jpeg"

    @property
    def data_url(self) -> str:
        """The image as a `data:` URL."""
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


def read_sent(directory: Path, message: Message) -> list[EncodedImage]:
    """The images that were sent with a message. None, unless all are still there as JPEG files."""
    images = []
    with contextlib.suppress(OSError, ValueError):
        for name in (PurePosixPath(path).name for path in message.images):
            camera = name.partition("-")[2].removesuffix(".jpg")
            images.append(EncodedImage(camera, read_picture(directory / IMAGES / name, "JPEG")))
        return images
    return []


def replies_by_call(messages: Iterable[Message]) -> dict[int, list[Message]]:
    """By a call's id, the replies that came since the call before it."""
    replies: list[Message] = []
    found = {}
    for message in messages:
        if message.role == "assistant":
            replies.append(message)
        elif message.role == "system":
            replies = []
        elif message.call is not None:
            found[message.call], replies = replies, []
    return found


def last_result(messages: Sequence[Message], calls: Sequence[CallRecord]) -> int:
    """The id of the message with the result of the last of `calls` that has one, or else -1."""
    results = {one.last_call: one.id for one in messages if one.role == "tool"}
    return next((results[call.id] for call in reversed(calls) if call.id in results), -1)


def conversation_up_to(messages: Sequence[Message], index: int) -> list[Message]:
    """Copies of a message and all that led to it, across forks, without the system prompts."""
    found = []
    while index >= 0:
        message = messages[index]
        if message.role != "system":
            found.append(message.model_copy(deep=True))
            index -= 1
        else:
            index = -1 if message.follows is None else min(message.follows, index - 1)
    return found[::-1]


def repair_truncated(text: str) -> str:
    """`transcript.json` without a last message that was caught half written."""
    head, *lines = text.rstrip().split("\n")
    if head == _HEAD.strip():
        lines = lines[:-1] if lines[-1:] == [_TAIL.strip()] else lines
        for kept in (lines, lines[:-1]):
            whole = f"{head}{''.join(kept).removesuffix(',')}{_TAIL}"
            with contextlib.suppress(ValueError, RecursionError):
                json.loads(whole)
                return whole
    return text


class Transcript:
    """Keeps `transcript.json` current, and calls `changed` each time.

    Only the end of the file is written, so that a long conversation costs no more than a short one.
    """

    def __init__(self, directory: RunWriter, changed: Callable[[], None]) -> None:
        self._directory, self._changed = directory, changed
        self._offers: dict[int, CameraImages] = {}
        self.load_from(())

    def load_from(self, messages: Iterable[Message]) -> None:
        """Begin with the messages of a saved run."""
        self.messages = [message.model_copy() for message in messages]
        self._save_all()

    def begin_run(self, system: str, history: Sequence[Message]) -> None:
        """Count the messages from here on to a new run, which goes on from `history`."""
        run = self.messages[-1].run + 1 if self.messages else 1
        self._offers.clear()
        self.add(run=run, role="system", text=system, follows=history[-1].id if history else None)

    def add(self, offered: Mapping[str, Image] | None = None, **fields: Any) -> Message:
        """Add a message. The `offered` images are listed with it only once they are sent."""
        fields["id"] = len(self.messages)
        if "run" not in fields:
            fields["run"] = self.messages[-1].run
        if isinstance(offered, CameraImages):
            self._offers[fields["id"]], fields["state"] = offered, offered.state_index
        self.messages.append(message := Message(**fields))
        self._last = self._end
        self._save_last()
        return message

    def history(self, calls: Sequence[CallRecord]) -> list[Message]:
        """The conversation up to the last of `calls` that a planner heard the result of."""
        return conversation_up_to(self.messages, last_result(self.messages, calls))

    def system_prompt_of(self, message: Message) -> str:
        """The system prompt of the run that a message belongs to."""
        return next(one.text for one in self.messages if one.run == message.run)

    def offering(self, offered: Mapping[str, Image]) -> int | None:
        """The id of the current run's message that offered these images."""
        return next((i for i, frame in reversed(self._offers.items()) if frame is offered), None)

    def note_sent(self, index: int, images: list[EncodedImage]) -> None:
        """Keep the bytes that were first sent with a message, and point to them from it."""
        if not (message := self.messages[index]).images:
            message.images = [
                self._directory.write_image(f"{index:04}-{image.camera}.jpg", image.data)
                for image in images
            ]
            self._save_last() if message is self.messages[-1] else self._save_all()

    def sent(self, index: int, side: int) -> list[EncodedImage]:
        """The images that were sent with a message, if they are still there and have this size."""
        images = read_sent(self._directory.path, self.messages[index])
        cameras = (image for image in images if not image.camera.startswith(SHOWN))
        sides = {max(PIL.Image.open(io.BytesIO(image.data)).size) for image in cameras}
        return images if sides <= {side} else []

    def _save_all(self) -> None:
        lines = [_line(message) for message in self.messages]
        text = "".join([_HEAD, *lines])
        write_atomically(self._directory.path / TRANSCRIPT, f"{text}{_TAIL}".encode())
        self._end = len(text)
        self._last = self._end - sum(map(len, lines[-1:]))
        self._changed()

    def _save_last(self) -> None:
        line = _line(self.messages[-1])
        with (self._directory.path / TRANSCRIPT).open("r+b") as file:
            file.seek(self._last)
            file.write(f"{line}{_TAIL}".encode())
        self._end = self._last + len(line)
        self._changed()


def _line(message: Message) -> str:
    """A message in ASCII, after whatever parts it from the one before."""
    return ",\n" * (message.id > 0) + json.dumps(message.model_dump(exclude_none=True))
