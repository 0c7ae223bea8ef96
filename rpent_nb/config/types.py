"""The types, validators and metadata with which options are declared."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from rpent_nb.config.example_runs import resolve_example
from rpent_nb.config.spelling import IN_A_FILE, find_name, split_references, typed_path, unquoted
from rpent_nb.errors import UsageError, unknown_name_message

SandboxLevel = Literal["bubblewrap", "landlock", "seatbelt", "none"]
"""The ways to confine code, strongest first."""
Quality = Literal["fast", "exact", "draft"]
"""How to draw: `exact` gives the benchmark's pixels, `fast` is lighter, and `draft` more so."""
MIN_IMAGE_SIZE = 32  # Pixels a side.
MAX_IMAGE_SIZE = 2048  # Pixels a side.
WEBSOCKET_SCHEMES = ("ws", "wss")
LOOPBACK = "127.0.0.1"
MAX_CHUNK = 1000
"""The most actions that one answer of a policy may hold."""

_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-f]*:[\da-f:.]+")


@dataclass(frozen=True, eq=False)
class OptionInfo:
    """An option's metadata, attached to its type with `Annotated`.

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
        for_connection: The option only affects how the model is reached. The connection check
            accepts it, and a sweep may be resumed with another value.
        recorded: False for an option that can't change a result, such as how much is logged. It
            is left out of saved runs, and a sweep may be resumed with another value.
        letter: The letter of a short flag, such as `i` for `-i`.
        negation: The alias that means the opposite. An option that is True by default gets one by
            itself: `no_` and its name.
    """

    scope: Literal["episode", "planner", "any"] = "any"
    aliases: tuple[str, ...] = ()
    variable: str | None = None
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    refers_to: Literal["path", "program", "address", "code"] | None = None
    holds_keys: bool = False
    for_connection: bool = False
    recorded: bool = True
    letter: str | None = None
    negation: str | None = None

    def translate(self, keyword: str, value: Any) -> Any:
        """Convert a value given under an alias to the option's own value. See `spellings`.

        Args:
            keyword: The name or alias that the value was given under.
            value: The value. It is returned unchanged if `keyword` has no spellings, and is not
                the `negation`.

        Raises:
            UsageError: If the alias does not take that value.
        """
        if keyword == self.negation:
            try:
                return not TypeAdapter(bool).validate_python(value)
            except ValidationError:
                raise UsageError(unknown_name_message(keyword, value, ("True", "False"))) from None
        if keyword not in self.spellings:
            return value
        meanings = self.spellings[keyword]
        spelling = find_name(str(value), (*meanings, *meanings.values()))
        if spelling is None:
            raise UsageError(unknown_name_message(keyword, value, meanings))
        return meanings.get(spelling, spelling)


UNRECORDED = OptionInfo(recorded=False)


class OptionGroup(BaseModel):
    """The options that a robot or a planner declares, as its `declared_options`.

    Each field becomes a flag and a keyword. It needs a default, and its docstring is its help. Add
    an `OptionInfo` with `Annotated` for aliases or an environment variable. A planner's options
    always have the scope `planner`. A robot's have `episode` if they say so, and otherwise `any`.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def _as_typed(given: Any) -> Any:
    return typed_path(given) if isinstance(given, str | os.PathLike) else given


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError("no such folder")
    return path


def _possible_folder(path: Path) -> Path:
    """Accept a folder that exists, or a path at which one could be created."""
    nearest = next(ancestor for ancestor in (path, *path.parents) if os.path.lexists(ancestor))
    if not nearest.is_dir():
        raise ValueError(f"{'it' if nearest == path else nearest} is not a folder")
    return path


def _find_program(path: Any) -> Any:
    if not (found := shutil.which(os.path.expanduser(unquoted(str(path))))):
        raise ValueError("no such program")
    return found


def _check_max_side(pixels: int) -> int:
    if 0 < pixels < MIN_IMAGE_SIZE:
        raise ValueError(f"input should be 0, or at least {MIN_IMAGE_SIZE}")
    return pixels


def _service_url(given: Any, schemes: tuple[str, ...] = ("http", "https")) -> str:
    """Normalize a service's URL. Errors never quote it, because it may hold a password."""
    text = str(given).strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None
    if parts.scheme == "socket":
        raise ValueError("a socket sends pickles, which is unsafe: serve --transport http")
    if not (
        parts.scheme in schemes
        and _HOST.fullmatch(parts.hostname or "")
        and (port or (port is None and "://" in text))
    ):
        kinds = " or ".join(f"{scheme}://" for scheme in schemes)
        raise ValueError(f"give host:port, such as 127.0.0.1:8114, or an {kinds} URL")
    if re.search(r"[^!-~]|[#'\"]", text) or "@" in parts.path + parts.query:
        raise ValueError("special characters in a URL must be percent-encoded, such as / as %2F")
    if parts.scheme in WEBSOCKET_SCHEMES:
        return parts.geturl()
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/call")).geturl()


def _host(given: str) -> str:
    host = given.strip().removeprefix("[").removesuffix("]").lower()
    if not _HOST.fullmatch(host) or host.count(":") == 1:
        raise ValueError(f"give a name or an IP address without a port, such as {LOOPBACK}")
    return host


def _policy_url(given: Any) -> str:
    return _service_url(given, ("http", "https", *WEBSOCKET_SCHEMES))


def _function_or_reference(given: Any) -> Any:
    if isinstance(given, str) and all(part.strip() for part in given.rpartition(":")):
        return unquoted(given)
    if not callable(given):
        raise ValueError("give a Python function, module:function or file.py:function")
    return given


def _word_or_path(given: Any) -> Any:
    if not isinstance(given, str | os.PathLike):
        raise ValueError("give task-file, file-name or the path of a CSV file")
    return given


def _split_at_commas(text: str) -> Iterable[str]:
    return filter(None, map(str.strip, text.split(",")))


def flattened(
    given: Any, split: Callable[[str], Iterable[str]] = _split_at_commas
) -> Iterator[Any]:
    """Yield the items of nested collections, such as lists, ranges and arrays. Sets are sorted.

    Args:
        given: A collection, or one item.
        split: Splits a string into items. By default, at commas.
    """
    if hasattr(given, "tolist"):  # An array, which may have no dimensions to iterate over.
        given = given.tolist()
    if isinstance(given, str):
        yield from split(given)
    elif callable(given):
        yield given
    elif isinstance(given, Collection) and not isinstance(given, Mapping | bytes):
        for item in sorted(given, key=str) if isinstance(given, Set) else given:
            yield from flattened(item, split)
    else:
        yield given


def _sorted_names(given: Any) -> list[str]:
    if not all(isinstance(item, str) for item in flattened(given)):
        raise ValueError("give names, such as grasp,place")
    return sorted({word for item in flattened(given) for word in item.split()})


def _tool_sources(given: Any) -> list[Any]:
    """Normalize the `tools` option to module names, absolute file paths and functions."""
    sources: list[Any] = []
    for item in flattened(given, split_references):
        source = item.__name__ if isinstance(item, ModuleType) else item
        if isinstance(source, str | os.PathLike):
            source = os.fspath(source)
            if IN_A_FILE.search(source):  # The working directory may change.
                source = os.path.abspath(os.path.expanduser(source))
        elif not callable(source):
            raise ValueError("give a module's name, a .py file or a Python function")
        # A source that is given twice keeps its last position.
        sources = [*(other for other in sources if other != source), source]
    return sources


def function_name(function: Any) -> str:
    """Return the `module:name` under which a callable is recorded. A string is returned as is."""
    if isinstance(function, str):
        return function
    function = getattr(function, "func", function)  # Unwrap a `functools.partial`.
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None)}:{named.__qualname__}"


Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
"""Strips and lower-cases a string before it is validated."""
Name = Annotated[str, Folded]
FullPath = Annotated[Path, BeforeValidator(_as_typed), AfterValidator(lambda p: p.absolute())]
Folder = Annotated[FullPath, AfterValidator(_existing_folder)]
RunFolder = Annotated[Folder, BeforeValidator(resolve_example)]
NewOrOldFolder = Annotated[FullPath, AfterValidator(_possible_folder)]
InstructionSource = Annotated[
    Literal["task-file", "file-name"] | FullPath, BeforeValidator(_word_or_path)
]
ServiceUrl = Annotated[str, BeforeValidator(_service_url)]
Host = Annotated[str, AfterValidator(_host)]
PolicyUrl = Annotated[str, BeforeValidator(_policy_url)]
Function = Annotated[Any, AfterValidator(_function_or_reference)]
ToolSources = Annotated[list[Any], BeforeValidator(_tool_sources)]
NameList = Annotated[list[str], BeforeValidator(_sorted_names)]
Program = Annotated[FullPath, BeforeValidator(_find_program)]
MaxSide = Annotated[int, Field(ge=0), AfterValidator(_check_max_side)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
