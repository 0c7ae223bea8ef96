"""`sweep.json`: the episodes that a directory is meant to hold, and what they are run with."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, NonNegativeInt

from rpent_nb._util import files
from rpent_nb.config.options import CATALOG, ENDPOINTS
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.record.writer import SWEEP

SCHEMA_VERSION = 1
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""Of a configuration or a suite. Each is a folder."""

_MAX_BYTES = 2**26
_MAY_CHANGE = (
    "api_key_env",
    "max_retries",
    "rate_limit_wait_s",
    "service_timeout_s",
    "video",
    "base_url",
)
"""How the model is reached, and what is kept afterwards."""


def _default(option: str) -> Any:
    return CATALOG[option].recorded_default if option in CATALOG else None


def _may_change(option: str) -> bool:
    """Return whether a sweep may be resumed with another value for an option."""
    spec = CATALOG.get(option)
    return option in _MAY_CHANGE or bool(spec and spec.group and spec.info.for_connection)


def _bearing(option: str, value: Any) -> Any:
    """What bears on results. A service may move, but not come or go."""
    return bool(value) if option in ENDPOINTS else value


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("it can't name a folder")
    return text


_Name = Annotated[str, AfterValidator(_name)]


class Entry(NamedTuple):
    """One episode of a sweep."""

    config: str
    suite: str
    task: int
    seed: int

    @property
    def scene(self) -> tuple[str, int]:
        """What a worker loads for it."""
        return self.suite, self.task

    def __str__(self) -> str:
        return f"{self.config}: {self.suite} task {self.task} seed {self.seed}"


class Configuration(BaseModel):
    """One planner configuration.

    Attributes:
        options: Without secrets.
        hashes: Of the files that options name, and of a planner's own code, by option.
        versions: Of the packages that it began with.
        episodes: The seeds, by suite and task.
    """

    options: dict[str, Any]
    hashes: dict[str, str] = {}
    versions: dict[str, str] = {}
    episodes: dict[_Name, dict[NonNegativeInt, list[NonNegativeInt]]] = {}

    def identity(self) -> dict[str, Any]:
        """Whatever could change a result, and is not a default."""
        options = {
            name: _bearing(name, value)
            for name, value in self.options.items()
            if not _may_change(name) and value != _default(name)
        }
        return options | self.hashes

    def changes_in(self, other: Self) -> Iterator[str]:
        """In words, whatever differs that could change a result."""
        for name, new in other.options.items():
            old = self.options.get(name, _default(name))
            if name in self.hashes and name in other.hashes:  # A file may move.
                if self.hashes[name] != other.hashes[name]:
                    yield f"the content of {name} {short_repr(new)} has changed"
            elif _bearing(name, old) != _bearing(name, new) and not _may_change(name):
                yield f"{name} was {short_repr(old)}, and is now {short_repr(new)}"


class Manifest(BaseModel):
    """Every configuration, by name."""

    schema_version: int = SCHEMA_VERSION
    robot: str
    configs: dict[_Name, Configuration]

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Raises `UsageError` unless the directory is a sweep's."""
        path = directory / SWEEP
        if not path.is_file():
            raise UsageError(
                f"{files.relative_to_cwd(directory)} is not a sweep: it has no {SWEEP}."
            )
        return files.read_model(cls, path, _MAX_BYTES, SCHEMA_VERSION, "damaged")

    def write(self, directory: Path) -> None:
        """Replace the file."""
        files.write_atomically(directory / SWEEP, f"{self.model_dump_json()}\n".encode())

    def entries(self) -> list[Entry]:
        """Every episode."""
        return [
            Entry(name, suite, task, seed)
            for name, config in self.configs.items()
            for suite, tasks in config.episodes.items()
            for task, seeds in sorted(tasks.items())
            for seed in seeds
        ]

    def take_in(self, new: Self, directory: Path) -> None:
        """Add episodes and configurations. Raises `UsageError` if a known one has changed."""
        advice = "Run it as before, give it another name in --config, or use another --output-dir."
        if new.robot != self.robot:
            raise UsageError(
                f"{files.relative_to_cwd(directory)} is a sweep of the robot {self.robot}."
            )
        spellings = {name.lower(): name for name in self.configs}
        for name, config in new.configs.items():
            if (known := spellings.get(name.lower(), name)) != name:
                raise UsageError(
                    f"{files.relative_to_cwd(directory)} spells {name} as {known}. {advice}"
                )
            old = self.configs.setdefault(name, config)
            if changes := "; ".join(old.changes_in(config)):
                where = f"The configuration {name} of {files.relative_to_cwd(directory)}"
                raise UsageError(f"{where} has changed: {changes}. {advice}")
            then, now = (
                one.versions | {key: one.options.get(key) for key in ("base_url", *ENDPOINTS)}
                for one in (old, config)
            )
            for what in (what for what in now if then.get(what, now[what]) != now[what]):
                warnings.warn(
                    f"The configuration {name} began with {what} {short_repr(then[what])}, "
                    f"and goes on with {short_repr(now[what])}. Each result records its own.",
                    stacklevel=4,
                )
            for suite, tasks in config.episodes.items():
                planned = old.episodes.setdefault(suite, {})
                for task, seeds in tasks.items():
                    planned[task] = sorted({*planned.get(task, ()), *seeds})
