"""The settings of an export to a training set, and its outcome. `training_sets` does the work."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.plugins import load_hook
from rpent_nb._util.sanitize import format_validation_error, printable
from rpent_nb.config.spelling import find_name
from rpent_nb.config.types import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE, Folded, Quality
from rpent_nb.errors import UsageError, pluralize, short_repr, unknown_name_message
from rpent_nb.record.result import MARKS

TrainingFormat = Literal["lerobot", "chat"]

LEFT_OUT_BY_DEFAULT = {
    "unsolved": "not solved",
    "branched": "a person rewound or forked it",
    "intervened": "a person helped",
    "assisted": "another planner helped",
    "solved_at_start": "solved at the start",
    "unreplayable": "its actions alone don't reproduce it",
}
"""The kinds of episode that need `include`, with the reason that is given for each."""

SCRIPT_SUFFIXES = (".py", ".ipynb")
_CHAT_SUFFIX = ".jsonl"
_ONLY_FOR = {
    "lerobot": ("instructions", "size", "quality", "vla_only"),
    "chat": ("pairs", "no_images"),
}
_MOST_NAMED = 3  # How many of the episodes that were left out for one reason are named.


def _names_among(kind: str, choices: Iterable[str]) -> BeforeValidator:
    """Return a validator that reads a list of names, or one text with spaces or commas."""
    valid = list(choices)

    def read(given: Any) -> list[str]:
        items = given if isinstance(given, list | tuple | set | frozenset) else [given]
        names = []
        for word in re.findall(r"[^\s,]+", " ".join(map(str, items))):
            if (name := find_name(word, valid)) is None:
                raise UsageError(unknown_name_message(kind, word, valid))
            names.append(name)
        return sorted(set(names))

    return BeforeValidator(read)


class ExportSettings(BaseModel):
    """Which episodes go into a training set, and in what form."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    format: Annotated[TrainingFormat, Folded]
    """`lerobot` for a LeRobot v3.0 dataset, or `chat` for JSON Lines, which `.jsonl` implies."""
    branch: str | None = None
    """For one run, the branch to export. By default, the current one."""
    config: str | None = None
    """For a sweep or rollouts, the only configuration to export."""
    pattern: str | None = None
    """For a folder of runs and sweeps, only its subfolders with such a name, as in `'run_*'`."""
    include: Annotated[list[str], _names_among("kind", [*LEFT_OUT_BY_DEFAULT, "all"])] = []
    """Take these too: `unsolved`, `branched`, `intervened`, `assisted`, `solved_at_start`, `unreplayable`, or `all`."""  # noqa: E501
    exclude: Annotated[list[str], _names_among("mark", MARKS)] = []
    """Leave out the episodes that have one of these marks, such as `privileged`."""
    skip_damaged: bool = False
    """Leave out damaged episodes, which are otherwise an error."""
    instructions: str | Path | None = None
    """For `lerobot`, the wording: `task-file`, `file-name` or a CSV. By default, each episode's."""
    size: Annotated[int, Field(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE, multiple_of=2)] = 256
    """For `lerobot`, the longer side of the images, in pixels."""
    quality: Annotated[Quality, Folded] = "exact"
    """For `lerobot`: `exact` gives the benchmark's pixels, and `fast` and `draft` are quicker."""
    vla_only: bool = False
    """For `lerobot`, only a VLA's own steps: each stretch is an episode, with the VLA's prompt."""
    pairs: bool = False
    """For `chat`, write preference pairs: a shared beginning, a solved and an unsolved ending."""
    no_images: bool = False
    """For `chat`, leave the images out, to train a model that reads only text."""
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Episodes at a time. By default, one for each core, as far as memory allows."""
    quiet: bool = False
    """Show no progress bar."""

    @classmethod
    def of(cls, path: Path, keywords: Mapping[str, Any]) -> Self:
        """Validate the keywords of an export to `path`. None counts as not given.

        Raises:
            UsageError: If one is unknown, invalid or for the other format, or does not suit `path`.
        """
        given = {name: value for name, value in keywords.items() if value is not None}
        if unknown := sorted(given.keys() - cls.model_fields.keys()):
            raise UsageError(unknown_name_message("option", unknown[0], cls.model_fields))
        name, suffix = short_repr(path.name), path.suffix.lower()
        if "format" not in given and suffix != _CHAT_SUFFIX:
            raise UsageError(
                f"Can't export to {name}: choose from {', '.join(SCRIPT_SUFFIXES)} for a script of "
                f"one run, or give --format {' or '.join(get_args(TrainingFormat))}."
            )
        try:
            settings = cls(**{"format": "chat", **given})
        except ValidationError as error:
            cause = error.errors()[0].get("ctx", {}).get("error")
            message = str(cause) if cause else f"Bad option {format_validation_error(error)}"
            raise UsageError(message) from None
        if settings.format == "chat" and suffix != _CHAT_SUFFIX:
            raise UsageError(f"--format chat writes a {_CHAT_SUFFIX} file, and {name} is none.")
        if settings.format == "lerobot" and suffix in (_CHAT_SUFFIX, *SCRIPT_SUFFIXES):
            raise UsageError(f"--format lerobot writes a folder, and {name} names a file.")
        for other, names in _ONLY_FOR.items():
            for option in names:
                is_set = getattr(settings, option) != cls.model_fields[option].default
                if is_set and other != settings.format:
                    raise UsageError(f"--{option.replace('_', '-')} is for --format {other}.")
        if settings.vla_only and settings.instructions:
            raise UsageError("--vla-only keeps the VLA's prompts, so it takes no --instructions.")
        return settings

    def takes(self, kind: str) -> bool:
        """Return whether episodes of a kind in `LEFT_OUT_BY_DEFAULT` are to be exported."""
        wider = ("all", "intervened") if kind == "branched" else ("all",)
        return any(name in self.include for name in (kind, *wider))


@dataclass(frozen=True)
class LeftOut:
    """An episode or a pair that was not exported.

    Attributes:
        name: Its run directory, within what was exported.
        reason: Why it was left out.
        advice: The flag that would take it, if there is one.
    """

    name: str
    reason: str
    advice: str = ""


def describe_left_out(left_out: Iterable[LeftOut]) -> list[str]:
    """Return a sentence for each reason, with how many it applies to and the first few names."""
    groups: dict[tuple[str, str], list[str]] = {}
    for item in left_out:
        groups.setdefault((item.reason, item.advice), []).append(item.name)
    sentences = []
    for (reason, advice), names in groups.items():
        shown = ", ".join([*names[:_MOST_NAMED], *(["..."] if names[_MOST_NAMED:] else [])])
        sentence = f"Left out {len(names)} ({shown}): {reason.rstrip('.')}."
        sentences.append(printable(f"{sentence} See {advice}." if advice else sentence))
    return sentences


@dataclass(frozen=True, repr=False)
class TrainingSet:
    """What an export wrote, and what it left out. It serves as a path too.

    Attributes:
        path: The dataset's folder or file.
        format: `lerobot` or `chat`.
        contents: What it holds, in words, such as "3 episodes, 412 frames".
        episodes: Where each episode, conversation or pair came from, with its marks and conditions.
        left_out: Those that were not exported, each with its reason.
    """

    path: Path
    format: TrainingFormat
    contents: str
    episodes: list[dict[str, Any]]
    left_out: list[LeftOut]

    def __fspath__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str | os.PathLike[str]) -> Path:
        return self.path / name

    def __repr__(self) -> str:
        lines = [printable(f"Wrote {self.contents} to {relative_to_cwd(self.path)}")]
        marks = [mark for episode in self.episodes for mark in episode["marks"]]
        if marks:
            counts = (f"{marks.count(mark)} {MARKS[mark]}" for mark in dict.fromkeys(marks))
            lines.append(f"Marks: {', '.join(counts)}.")
        return "\n".join([*lines, *describe_left_out(self.left_out)])


def is_script(path: Path, keywords: Mapping[str, Any]) -> bool:
    """Return whether an export asks for a script or a notebook, and not for a training set.

    Raises:
        UsageError: If it does, but with a keyword that only a training set takes.
    """
    given = [name for name, value in keywords.items() if value is not None and name != "branch"]
    if path.suffix.lower() not in SCRIPT_SUFFIXES or "format" in given:
        return False
    if given:
        raise UsageError(f"A script or a notebook takes only branch, and not {given[0]}.")
    return True


def export_training_set(
    source: Path, path: str | os.PathLike[str], keywords: Mapping[str, Any]
) -> TrainingSet:
    """Write the episodes under `source` as a training set. `SavedRun.export` describes it."""
    target = Path(os.path.expanduser(path)).absolute()
    settings = ExportSettings.of(target, keywords)
    written: TrainingSet = load_hook("training_sets").write_training_set(source, target, settings)
    return written


def count_of(number: int, noun: str) -> str:
    """Return a count with its noun and a separator of thousands, such as "1,200 frames"."""
    return pluralize(number, noun).replace(str(number), f"{number:,}")
