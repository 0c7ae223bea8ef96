"""The prompts and the conversation, in one form for every planner."""

import base64
import contextlib
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

import PIL.Image
from pydantic import BaseModel

from rpent_nb._util.arrays import Image
from rpent_nb._util.images import read_picture
from rpent_nb._util.sanitize import parse_arguments, to_jsonable
from rpent_nb.env.frame import CameraImages
from rpent_nb.record.run_record import Usage
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.writer import IMAGES, TRANSCRIPT, RunWriter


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
        tools: For a system prompt, the ids in `tools.jsonl` of the tools that were offered with it.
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
        unheard: Whether the run ended before the model answered the request that had this message
            from a person. It is then no part of the conversation.
    """

    id: int
    run: int
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    follows: int | None = None
    tools: list[int] | None = None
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
    unheard: bool | None = None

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

    In a fork, that includes the messages of the run that it continues. `unheard` ones are left out.
    """
    found = []
    while index >= 0:
        message = messages[index]
        if message.role != "system":
            if not message.unheard:
                found.append(message.model_copy(deep=True))
            index -= 1
        else:
            index = -1 if message.follows is None else min(message.follows, index - 1)
    return found[::-1]


class Transcript:
    """A live episode's messages, each of which it queues as a line of `transcript.jsonl`.

    What is learnt of a message later goes on a further line with the same `id`.

    Args:
        directory: The run directory's writer.
        changed: Called after each change, to save it.

    Attributes:
        messages: The messages of every run.
    """

    def __init__(self, directory: RunWriter, changed: Callable[[], None]) -> None:
        self._directory, self._changed = directory, changed
        self._offers: dict[int, CameraImages] = {}
        self.messages: list[Message] = []

    def load_from(self, messages: Iterable[Message]) -> None:
        """Begin with copies of a saved run's messages. The caller saves them."""
        for message in messages:
            self._append(message.model_copy())

    def begin_run(
        self, run: int, system: str, tools: list[int], history: Sequence[Message]
    ) -> None:
        """Start a new run's messages with its system prompt.

        Args:
            run: The run's number.
            system: The system prompt.
            tools: The ids of the tools that are offered.
            history: The conversation that the run continues.
        """
        self._offers.clear()
        follows = history[-1].id if history else None
        self.add(run=run, role="system", text=system, tools=tools, follows=follows)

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
        self._append(message := Message(**fields))
        self._changed()
        return message

    def add_call_to(self, reply: Message, call: RequestedCall) -> None:
        """List a call in the reply that led to it, for a planner that does not report its calls."""
        self._amend(reply, calls=[*(reply.calls or ()), call])

    def mark_unheard(self, message: Message) -> None:
        """Record that the model never answered a person's message. The caller saves that."""
        self._amend(message, unheard=True)

    def history(self, calls: Sequence[CallRecord]) -> list[Message]:
        """Return the conversation up to the last of `calls` whose result a planner received."""
        return conversation_up_to(self.messages, last_result(self.messages, calls))

    def system_prompt_of(self, message: Message) -> str:
        """Return the system prompt of the run that a message belongs to."""
        return next(other.text for other in self.messages if other.run == message.run)

    def offering(self, offered: Mapping[str, Image]) -> int | None:
        """Return the id of the current run's message that offered these images, or None."""
        return next((i for i, frame in reversed(self._offers.items()) if frame is offered), None)

    def offered_with(self, index: int) -> Mapping[str, Image]:
        """Return the images that a message of the current run offered, which may be none."""
        return self._offers.get(index, {})

    def note_sent(self, index: int, images: list[EncodedImage]) -> None:
        """Save the images sent with message `index`, and list them in it, unless it has some."""
        if not (message := self.messages[index]).images:
            paths = [
                self._directory.add_image(f"{index:04}-{image.camera}.jpg", image.data)
                for image in images
            ]
            self._amend(message, images=paths)
            self._changed()

    def sent(self, index: int, side: int, pictures: Sequence[str] = ()) -> list[EncodedImage]:
        """Return the images sent with message `index`, if they still exist with this `side`.

        The images named in `pictures` are no camera's, and may have any size.
        """
        images = read_sent(self._directory.path, self.messages[index])
        cameras = (image for image in images if image.camera not in pictures)
        sides = {max(PIL.Image.open(io.BytesIO(image.data)).size) for image in cameras}
        return images if sides <= {side} else []

    def _append(self, message: Message) -> None:
        self.messages.append(message)
        self._directory.add_line(TRANSCRIPT, message.model_dump(exclude_none=True))

    def _amend(self, message: Message, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(message, name, value)
        line = message.model_dump(include={"id", *changes}, exclude_none=True)
        self._directory.add_line(TRANSCRIPT, line)
