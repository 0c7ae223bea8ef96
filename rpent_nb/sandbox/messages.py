"""The messages that the sandbox may send to its host. Anything else counts as a crash."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.sandbox.wire import MAX_SHOWN_SIDE, MAX_TEXT, clip

_Side = Annotated[int, Field(ge=1, le=MAX_SHOWN_SIDE)]
_Text = Annotated[str, AfterValidator(lambda text: clip(replace_surrogates(text), MAX_TEXT))]


class Ready(BaseModel):
    """The process has confined itself, and waits for code."""

    kind: Literal["ready"]


class MakeCall(BaseModel):
    """The code calls a method of `robo`."""

    kind: Literal["call"]
    tool: Annotated[str, Field(max_length=200)]
    arguments: dict[str, Any]


class GetImage(BaseModel):
    """The code reads an image of an earlier call's result."""

    kind: Literal["image"]
    call: int
    camera: str
    depth: bool


class GetReading(BaseModel):
    """The code uses a reading of `robo`, such as `state()`. The host validates the query."""

    kind: Literal["read"]
    query: dict[str, Any]


class Show(BaseModel):
    """The code shows an image. Its RGB bytes follow the message."""

    kind: Literal["show"]
    rows: _Side
    cols: _Side


class Done(BaseModel):
    """The code has ended, with a value or an error."""

    kind: Literal["done"] = "done"
    value: _Text | None = None
    error: _Text | None = None
    traceback: _Text | None = None
    stopped_by: Literal["timeout", "output", "memory"] | None = None
    episode_finished: Literal["terminated", "truncated"] | None = None


Message = Ready | MakeCall | GetImage | GetReading | Show | Done
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])
