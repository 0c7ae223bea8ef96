"""What options are declared with."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from rpent_nb.config.example_runs import resolve_example
from rpent_nb.errors import UsageError, unknown_name_message

SandboxLevel = Literal["bubblewrap", "landlock", "seatbelt", "none"]
"""The ways to confine code, strongest first."""
MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 32, 2048
IN_A_FILE = re.compile(r"\.py(:\w+)?$")
"""Tells `file.py` and `file.py:name` from a module's name."""

_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-f]*:[\da-f:.]+")


@dataclass(frozen=True, eq=False)
class OptionInfo:
    """What an option's type can't say.

    Attributes:
        scope: `episode` options are fixed while an episode lasts. `planner` options mean
            something to some planners only. The rest can be set for a session or for one run.
        aliases: Other names for the option.
        variable: The environment variable that gives its default. That of a `planner` option
            is read only for the planners that name the option.
        spellings: For an alias that has values of its own, the value that each stands for.
        refers_to: What a plug-in's option names, if it is more than a plain value. Such an option
            is never taken from a saved run, which may come from anybody. A `path` in a sweep's
            config file is relative to that file. An option of type `Path` is a `path` by default.
        holds_keys: The value is a JSON object that may have keys under names such as `api_key`.
            They are masked in records and messages. For an option that is itself a key, use the
            type `SecretStr`.
        for_connection: It only says how the model is reached. The connection check takes it, and
            a sweep may be resumed with another value.
    """

    scope: Literal["episode", "planner", "any"] = "any"
    aliases: tuple[str, ...] = ()
    variable: str | None = None
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    refers_to: Literal["path", "program", "address", "code"] | None = None
    holds_keys: bool = False
    for_connection: bool = False

    def translate(self, keyword: str, value: Any) -> Any:
        """The value that was given under one of the option's names."""
        if keyword not in self.spellings:
            return value
        words, word = self.spellings[keyword], str(value).strip().lower()
        if word not in (*words, *words.values()):
            raise UsageError(unknown_name_message(keyword, value, words))
        return words.get(word, word)


class OptionGroup(BaseModel):
    """The options that a robot or a planner declares, as its `declared_options`.

    Each field becomes a flag and a keyword. It needs a default, and its docstring is its help. Add
    an `OptionInfo` with `Annotated` for aliases or an environment variable. A planner's options
    always have the scope `planner`. A robot's have `episode` if they say so, and otherwise `any`.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def _folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError("no such folder")
    return path


def _possible_folder(path: Path) -> Path:
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise ValueError(f"{'it' if nearest == path else nearest} is not a folder")
    return path


def _program(path: Any) -> Any:
    if not (found := shutil.which(os.path.expanduser(str(path)))):
        raise ValueError("no such program")
    return found


def _side(pixels: int) -> int:
    if 0 < pixels < MIN_IMAGE_SIZE:
        raise ValueError(f"input should be 0, or at least {MIN_IMAGE_SIZE}")
    return pixels


def _endpoint(given: Any) -> str:
    """A service's URL. No message quotes it, because it may hold a password."""
    text = str(given).strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None
    if parts.scheme == "socket":
        raise ValueError("RPent's socket sends pickles, which is unsafe: serve --transport http")
    if not (
        parts.scheme in ("http", "https")
        and _HOST.fullmatch(parts.hostname or "")
        and (port or (port is None and "://" in text))
    ):
        raise ValueError("give host:port, such as 127.0.0.1:8114, or an http:// or https:// URL")
    if re.search(r"[^!-~]|[#'\"]", text) or "@" in parts.path + parts.query:
        raise ValueError("special characters in a URL must be percent-encoded, such as / as %2F")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/call")).geturl()


def _function(given: Any) -> Any:
    if isinstance(given, str) and all(part.strip() for part in given.rpartition(":")):
        return given.strip()
    if not callable(given):
        raise ValueError("give a Python function, module:function or file.py:function")
    return given


def flattened(given: Any) -> Iterator[Any]:
    """The items of nested collections, and of texts with commas."""
    if isinstance(given, str):
        yield from filter(None, map(str.strip, given.split(",")))
    elif isinstance(given, list | tuple | set | frozenset):
        for item in sorted(given, key=str) if isinstance(given, set | frozenset) else given:
            yield from flattened(item)
    else:
        yield given


def _words(given: Any) -> list[str]:
    if not all(isinstance(item, str) for item in flattened(given)):
        raise ValueError("give names, such as grasp,place")
    return sorted({word for item in flattened(given) for word in item.split()})


def _tool_sources(given: Any) -> list[Any]:
    sources: list[Any] = []
    for item in flattened(given):
        source = item.__name__ if isinstance(item, ModuleType) else item
        if isinstance(source, str | os.PathLike):
            source = os.fspath(source)
            if IN_A_FILE.search(source):  # The working directory may change.
                source = os.path.abspath(os.path.expanduser(source))
        elif not callable(source):
            raise ValueError("give a module's name, a .py file or a Python function")
        sources = [*(other for other in sources if other != source), source]
    return sources


def function_name(function: Any) -> str:
    """What a record calls a function, an object that can be called, or a reference to either."""
    if isinstance(function, str):
        return function
    function = getattr(function, "func", function)  # That of a `functools.partial`.
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None)}:{named.__qualname__}"


Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, Folded]
FullPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]
Folder = Annotated[FullPath, AfterValidator(_folder)]
RunFolder = Annotated[Folder, BeforeValidator(resolve_example)]
NewOrOldFolder = Annotated[FullPath, AfterValidator(_possible_folder)]
ServiceUrl = Annotated[str, BeforeValidator(_endpoint)]
Function = Annotated[Any, AfterValidator(_function)]
ToolSources = Annotated[list[Any], BeforeValidator(_tool_sources)]
NameList = Annotated[list[str], BeforeValidator(_words)]
Program = Annotated[FullPath, BeforeValidator(_program)]
MaxSide = Annotated[int, Field(ge=0), AfterValidator(_side)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
