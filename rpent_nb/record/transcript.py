"""The prompts and the conversation, in one form for every planner."""

import base64
import contextlib
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

import PIL.Image
from pydantic import BaseModel

from rpent_nb._util.arrays import Image
from rpent_nb._util.files import write_atomically
from rpent_nb._util.images import read_picture
from rpent_nb._util.sanitize import parse_arguments, to_jsonable
from rpent_nb.env.cell_images import SHOWN
from rpent_nb.env.frame import CameraImages
from rpent_nb.record.result import SCHEMA_VERSION, Usage
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import IMAGES, TRANSCRIPT, RunWriter

# The file has one message a line, between these two.
_HEAD = f'{{"schema_version": {SCHEMA_VERSION}, "messages": [\n'
_TAIL = "\n]}\n"


class ProviderReply(BaseModel):
    """A reply in its provider's own format, reasoning included, so that a fork can resend it.

    Attributes:
        source: The backend and the model. Only the same pair accepts `parts` back.
        parts: The reply's content, as the backend represents it.
        prefix: For a model that binds its reasoning to the request, a hash of that request.
        pruned_images: How many of the conversation's images that request left out.
    """

    source: str
    parts: list[dict[str, Any]]
    prefix: str | None = None
    pruned_images: int | None = None


class RequestedCall(BaseModel):
    """A call that a model's reply asks for, in the same form for every backend.

    Attributes:
        tool: The tool's name.
        arguments: Its arguments, or None if they were not a JSON object.
        unparsed_arguments: The model's text for them, in that case.
        call_id: The model's own id for the call. The `tool` message that answers it has the same.
    """

    tool: str
    arguments: dict[str, Any] | None = None
    unparsed_arguments: str | None = None
    call_id: str | None = None

    @classmethod
    def of(cls, tool: str, arguments: Mapping[str, Any] | str, call_id: str | None = None) -> Self:
        """Return a call whose arguments are a mapping, or JSON text just as a model sent it."""
        parsed = parse_arguments(arguments) if isinstance(arguments, str) else arguments
        if parsed is None:
            return cls(tool=tool, unparsed_arguments=str(arguments), call_id=call_id)
        return cls(tool=tool, arguments=to_jsonable(parsed), call_id=call_id)


class Message(BaseModel):
    """One message of the transcript: a prompt, a model's reply, or a call with its result.

    Attributes:
        id: Its index among the messages of all runs, from 0.
        run: Which of the episode's runs it belongs to, from 1.
        role: `system` or `user` for a prompt, `assistant` for a reply, and `tool` for a result.
        text: What was said or, for a `tool` message, the result as the model read it.
        follows: For the first message of a run that continues an earlier conversation, the id of
            that conversation's last message.
        images: The images that were sent with it, as paths within the run directory.
        state: The index of the recorded state that its images show, even if they were not sent.
        call: For a `tool` message, the call's `id` in the trace.
        through: For a cell, the id of the last call that it made.
        failed: Whether the result is an error.
        call_id: The model's own id for the call. A `user` message has one if an agent SDK answered
            the call itself, so that it never reached this package's tools.
        tool: For a `tool` message, the tool's name.
        arguments: The call's arguments as the planner gave them, before any edit.
        unparsed_arguments: The model's text for the arguments, if it was not a JSON object.
        reasoning: For a reply, as much of the model's reasoning as its provider shows.
        model: For a reply, the model that gave it.
        usage: For a reply, its tokens and cost.
        calls: For a reply, the calls that it asks for, including any that never ran.
        native: The message in its provider's own format.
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
    calls: list[RequestedCall] | None = None
    native: ProviderReply | None = None
    author: Literal["person"] | None = None

    @property
    def last_call(self) -> int | None:
        """For a `tool` message, the id of the last call that its result covers."""
        return self.call if self.through is None else self.through


@dataclass(frozen=True)
class EncodedImage:
    """An image file that is ready to send to a model.

    Attributes:
        camera: The camera's name.
        data: The file's bytes.
        media_type: Their MIME type.
    """

    camera: str
    data: bytes
    media_type: str = "image/jpeg"

    @property
    def data_url(self) -> str:
        """The image as a `data:` URL."""
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


def read_sent(directory: Path, message: Message) -> list[EncodedImage]:
    """Return the images sent with a message, or an empty list if any is missing or no JPEG."""
    images = []
    with contextlib.suppress(OSError, ValueError):
        for name in (PurePosixPath(path).name for path in message.images):
            camera = name.partition("-")[2].removesuffix(".jpg")
            images.append(EncodedImage(camera, read_picture(directory / IMAGES / name, "JPEG")))
        return images
    return []


def replies_by_call(messages: Iterable[Message]) -> dict[int, list[Message]]:
    """Return the model's replies that led to each call since the previous one, by call id."""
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
    """Return the id of the message with the latest result of any of `calls`, or -1 if none."""
    results = {message.last_call: message.id for message in messages if message.role == "tool"}
    return next((results[call.id] for call in reversed(calls) if call.id in results), -1)


def conversation_up_to(messages: Sequence[Message], index: int) -> list[Message]:
    """Return copies of message `index` and all that led to it, without the system prompts.

    In a fork, that includes the messages of the run that it continues.
    """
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
    """Return the text of `transcript.json` without a half-written last message, if it has one."""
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
    """A live episode's messages, which it keeps saved in `transcript.json`.

    Only the end of the file is rewritten, so a long conversation costs no more than a short one.

    Args:
        directory: The run directory's writer.
        changed: Called after each write.

    Attributes:
        messages: The messages of every run.
    """

    def __init__(self, directory: RunWriter, changed: Callable[[], None]) -> None:
        self._directory, self._changed = directory, changed
        self._offers: dict[int, CameraImages] = {}
        self.load_from(())

    def load_from(self, messages: Iterable[Message]) -> None:
        """Replace the messages with copies of a saved run's."""
        self.messages = [message.model_copy() for message in messages]
        self._save_all()

    def begin_run(self, system: str, history: Sequence[Message]) -> None:
        """Start a new run's messages with its system prompt. The run continues `history`."""
        run = self.messages[-1].run + 1 if self.messages else 1
        self._offers.clear()
        self.add(run=run, role="system", text=system, follows=history[-1].id if history else None)

    def add(self, offered: Mapping[str, Image] | None = None, **fields: Any) -> Message:
        """Add a message, and return it.

        Args:
            offered: Images that the planner may send with it. They are listed in the message only
                once `note_sent` is called.
            **fields: The fields of `Message`. `id` is assigned, and `run` defaults to the latest.
        """
        fields["id"] = len(self.messages)
        if "run" not in fields:
            fields["run"] = self.messages[-1].run
        if isinstance(offered, CameraImages):
            self._offers[fields["id"]], fields["state"] = offered, offered.state_index
        self.messages.append(message := Message(**fields))
        self._last_offset = self._end_offset
        self._save_last()
        return message

    def history(self, calls: Sequence[CallRecord]) -> list[Message]:
        """Return the conversation up to the last of `calls` whose result a planner received."""
        return conversation_up_to(self.messages, last_result(self.messages, calls))

    def system_prompt_of(self, message: Message) -> str:
        """Return the system prompt of the run that a message belongs to."""
        return next(other.text for other in self.messages if other.run == message.run)

    def offering(self, offered: Mapping[str, Image]) -> int | None:
        """Return the id of the current run's message that offered these images, or None."""
        return next((i for i, frame in reversed(self._offers.items()) if frame is offered), None)

    def note_sent(self, index: int, images: list[EncodedImage]) -> None:
        """Save the images sent with message `index`, and list them in it, unless it has some."""
        if not (message := self.messages[index]).images:
            message.images = [
                self._directory.write_image(f"{index:04}-{image.camera}.jpg", image.data)
                for image in images
            ]
            if message is self.messages[-1]:
                self._save_last()
            else:
                self._save_all()

    def sent(self, index: int, side: int) -> list[EncodedImage]:
        """Return the images sent with message `index`, if they still exist with this `side`."""
        images = read_sent(self._directory.path, self.messages[index])
        cameras = (image for image in images if not image.camera.startswith(SHOWN))
        sides = {max(PIL.Image.open(io.BytesIO(image.data)).size) for image in cameras}
        return images if sides <= {side} else []

    def _save_all(self) -> None:
        lines = [_line(message) for message in self.messages]
        text = "".join([_HEAD, *lines])
        write_atomically(self._directory.path / TRANSCRIPT, f"{text}{_TAIL}".encode())
        self._end_offset = len(text)
        self._last_offset = self._end_offset - sum(map(len, lines[-1:]))
        self._changed()

    def _save_last(self) -> None:
        line = _line(self.messages[-1])
        with (self._directory.path / TRANSCRIPT).open("r+b") as file:
            file.seek(self._last_offset)
            file.write(f"{line}{_TAIL}".encode())
        self._end_offset = self._last_offset + len(line)
        self._changed()


def _line(message: Message) -> str:
    """Return a message as ASCII JSON, after the separator from the previous message."""
    separator = ",\n" if message.id > 0 else ""
    return separator + json.dumps(message.model_dump(exclude_none=True))
