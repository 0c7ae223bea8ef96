"""The prompts and the conversation, in one form for every planner."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import PIL.Image
from pydantic import BaseModel

from rpent_nb.result import SCHEMA_VERSION, Usage
from rpent_nb.robot import Image
from rpent_nb.run_directory import TRANSCRIPT, RunDirectory


class Message(BaseModel):
    """One message.

    Attributes:
        run: Which of the episode's runs it belongs to, from 1.
        images: The images that were sent with it, as paths within the run directory.
        call: For a `tool` message, the call's `id` in the trace. `text` is its result.
        author: `person`, for what a person said to the planner.
    """

    run: int
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    images: list[str] = []
    call: int | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    usage: Usage | None = None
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
        self._messages: list[tuple[Message, object]] = []
        self._runs = 0
        self._save()

    def begin_run(self) -> None:
        """Count the messages from here on to a new run."""
        self._runs += 1

    def add(self, offered: Mapping[str, Image] | None = None, **fields: Any) -> None:
        """Add a message. The `offered` images are listed with it only once they are sent."""
        self._messages.append((Message(run=self._runs, **fields), offered))
        self._save()

    def note_sent(self, offered: Mapping[str, Image], images: list[EncodedImage]) -> None:
        """Keep the bytes that were sent, and point to them from the message that offered them."""
        for index, (message, source) in enumerate(self._messages):
            if source is offered:
                message.images = [
                    self._directory.write_image(f"{index:04}-{image.camera}.jpg", image.data)
                    for image in images
                ]
                self._save()

    def _save(self) -> None:
        messages = [message.model_dump(exclude_none=True) for message, _ in self._messages]
        content = {"schema_version": SCHEMA_VERSION, "messages": messages}
        self._directory.write_json(TRANSCRIPT, content)
