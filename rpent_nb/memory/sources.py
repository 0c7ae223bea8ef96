"""Where a memory's lessons came from: each attempt's run, and the simulator's verdict on it."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.memory.folder import INTERNAL, write_file
from rpent_nb.record.result import format_success

SCHEMA_VERSION = 2
"""The format of a memory's JSON files. A version 1 memory has none of them."""
SOURCES = f"{INTERNAL}/sources.json"
MAX_JSON_BYTES = 64 * 2**20
ID_PATTERN = "[0-9a-f]{12}"


class LessonSource(BaseModel, frozen=True):
    """The attempt that a lesson, a plan or a function came from.

    Attributes:
        id: Tells this attempt from all others.
        run: Its run directory, as the user would have typed it.
        robot: The robot's name.
        suite: The task's suite.
        task: The task's number.
        seed: The episode's seed.
        attempt: Which attempt of its exploration it was, from 1.
        solved: The simulator's verdict. None if the robot gave none.
        privileged: Whether the run had ground truth, or a memory that was written with it.
        helped: Whether a person or another planner had a hand in the run.
        author: The model, or else the planner.
    """

    id: Annotated[str, Field(pattern=f"^{ID_PATTERN}$")]
    run: str
    robot: str
    suite: str
    task: int
    seed: int
    attempt: int
    solved: bool | None = False
    privileged: bool = False
    helped: bool = False
    author: str = ""

    @property
    def verdict(self) -> str:
        """The simulator's verdict in words."""
        return format_success(self.solved)

    @property
    def description(self) -> str:
        """The episode, the attempt and the verdict, on one line."""
        parts = [f"{self.suite} task {self.task} seed {self.seed}", f"attempt {self.attempt}"]
        aids = {"with ground truth": self.privileged, "with help": self.helped}
        return ", ".join([*parts, self.verdict, *filter(aids.get, aids)])


class SourceList(BaseModel):
    """`_internal/sources.json`: every attempt that has been merged into a memory, by its id."""

    schema_version: int = SCHEMA_VERSION
    sources: dict[str, LessonSource] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a memory's list. A memory that no exploration has written to has an empty one.

        Raises:
            UsageError: If the file is damaged, or from a later release.
        """
        if not (folder / SOURCES).exists():
            return cls()
        try:
            return files.read_model(
                cls, folder / SOURCES, MAX_JSON_BYTES, SCHEMA_VERSION, "damaged"
            )
        except UsageError as error:
            raise UsageError(
                f"{error} That file says which seeds the memory was learned on. The notes can be "
                "used without it."
            ) from None

    def write(self, folder: Path) -> None:
        """Replace a memory's list."""
        write_file(folder, SOURCES, f"{self.model_dump_json(indent=1)}\n")
