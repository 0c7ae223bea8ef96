"""What options are declared with."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rpent_nb.errors import UsageError, unknown

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 32, 2048


@dataclass(frozen=True, eq=False)
class Flag:
    """What an option's type can't say.

    Attributes:
        scope: `episode` options are fixed while an episode lasts. `planner` options mean
            something to some planners only. The rest can be set for a session or for one run.
        aliases: Other names for the option.
        variable: The environment variable that gives its default. That of a `planner` option
            is read only for the planners that name the option.
        spellings: For an alias that has values of its own, the value that each stands for.
    """

    scope: Literal["episode", "planner", "any"] = "any"
    aliases: tuple[str, ...] = ()
    variable: str | None = None
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def translate(self, keyword: str, value: Any) -> Any:
        """The value that was given under one of the option's names."""
        if keyword not in self.spellings:
            return value
        words, word = self.spellings[keyword], str(value).strip().lower()
        if word not in (*words, *words.values()):
            raise UsageError(unknown(keyword, value, words))
        return words.get(word, word)


def _folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError("no such folder")
    return path


def _program(path: Any) -> Any:
    if not (found := shutil.which(os.path.expanduser(str(path)))):
        raise ValueError("no such program")
    return found


def _side(pixels: int) -> int:
    if 0 < pixels < MIN_IMAGE_SIZE:
        raise ValueError(f"input should be 0, or at least {MIN_IMAGE_SIZE}")
    return pixels


def _body(given: Any) -> Any:
    try:
        body = json.loads(given.lstrip("\ufeff")) if isinstance(given, str) else given
        json.dumps(body, allow_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise ValueError('it must be a JSON object, such as {"top_p": 0.9}')
    if "messages" in body or body.get("stream"):
        raise ValueError("it can't set messages or stream")
    return body


Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, Folded]
FullPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]
Folder = Annotated[FullPath, AfterValidator(_folder)]
Program = Annotated[FullPath, BeforeValidator(_program)]
MaxSide = Annotated[int, Field(ge=0), AfterValidator(_side)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
RequestBody = Annotated[dict[str, Any], BeforeValidator(_body)]
