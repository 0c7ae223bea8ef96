"""The prompts and the conversation, in one form for every planner."""

import contextlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

import PIL.Image
from pydantic import BaseModel

from rpent_nb.files import write_atomically
from rpent_nb.result import SCHEMA_VERSION, Usage
from rpent_nb.robot import Image
from rpent_nb.run_directory import IMAGES, TRANSCRIPT, RunDirectory
from rpent_nb.stage import Frame
from rpent_nb.trace import Call


class Native(BaseModel):
    """A reply in its backend's own form, reasoning included.

    Attributes:
        source: The backend and the model. Only the same pair can take `parts` back.
    """

    source: str
    parts: list[dict[str, Any]]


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
        call_id: The model's own id for that call.
        arguments: As the planner gave them, before any edit.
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
    call_id: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    usage: Usage | None = None
    native: Native | None = None
    author: Literal["person"] | None = None


@dataclass(frozen=True)
class EncodedImage:
    """An image ready to send."""

    camera: str
    data: bytes
    media_type: str = "image/jpeg"


def jpeg(image: Image) -> bytes:
    """Encode an image finely enough for small labels."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()


class Transcript:
    """Keeps `transcript.json` current."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._messages: list[Message] = []
        self._lines: list[str] = []
        self._offers: dict[int, Frame] = {}
        self._save()

    def take_over(self, messages: Iterable[Message]) -> None:
        """Begin with the messages of a saved run."""
        self._messages = [message.model_copy() for message in messages]
        self._lines = [_line(message) for message in self._messages]
        self._save()

    def begin_run(self, system: str, history: Sequence[Message]) -> None:
        """Count the messages from here on to a new run, which goes on from `history`."""
        run = self._messages[-1].run + 1 if self._messages else 1
        self._offers.clear()
        self.add(run=run, role="system", text=system, follows=history[-1].id if history else None)

    def add(self, offered: Mapping[str, Image] | None = None, **fields: Any) -> Message:
        """Add a message. The `offered` images are listed with it only once they are sent."""
        fields["id"] = len(self._messages)
        if "run" not in fields:
            fields["run"] = self._messages[-1].run
        if isinstance(offered, Frame):
            self._offers[fields["id"]], fields["state"] = offered, offered.row
        self._messages.append(message := Message(**fields))
        self._lines.append(_line(message))
        self._save()
        return message

    def history(self, calls: Sequence[Call]) -> list[Message]:
        """The conversation up to the last of `calls` that a planner heard the result of.

        The system prompts are left out.
        """
        results = {message.call: message.id for message in self._messages if message.role == "tool"}
        index = next((results[call.id] for call in reversed(calls) if call.id in results), -1)
        found = []
        while index >= 0:
            message = self._messages[index]
            if message.role != "system":
                found.append(message.model_copy(deep=True))
                index -= 1
            else:
                index = -1 if message.follows is None else min(message.follows, index - 1)
        return found[::-1]

    def offering(self, offered: Mapping[str, Image]) -> int | None:
        """The id of the current run's message that offered these images."""
        return next((i for i, frame in reversed(self._offers.items()) if frame is offered), None)

    def note_sent(self, index: int, images: list[EncodedImage]) -> None:
        """Keep the bytes that were first sent with a message, and point to them from it."""
        if not (message := self._messages[index]).images:
            message.images = [
                self._directory.write_image(f"{index:04}-{image.camera}.jpg", image.data)
                for image in images
            ]
            self._lines[index] = _line(message)
            self._save()

    def sent(self, index: int, side: int) -> list[EncodedImage]:
        """The images that were sent with a message, if they are still there and have this size."""
        images = []
        with contextlib.suppress(OSError):
            for name in (PurePosixPath(path).name for path in self._messages[index].images):
                data = (self._directory.path / IMAGES / name).read_bytes()
                if PIL.Image.open(io.BytesIO(data), formats=["JPEG"]).size != (side, side):
                    return []
                images.append(EncodedImage(name.partition("-")[2].removesuffix(".jpg"), data))
            return images
        return []

    def _save(self) -> None:
        messages = ",\n".join(self._lines)
        text = f'{{"schema_version": {SCHEMA_VERSION}, "messages": [\n{messages}\n]}}\n'
        write_atomically(self._directory.path / TRANSCRIPT, text.encode())


def _line(message: Message) -> str:
    return json.dumps(message.model_dump(exclude_none=True))
