"""`card.json`: a task card, which names one episode. PyRUA-Lean's cards have the same keys."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from rpent_nb._util import files
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError, short_repr

CARD = "card.json"
CARD_FILES = "card"
"""The folder beside a card that has its images, and any task file."""

_MAX_BYTES = 1_000_000
# Giving one of these beside a card chooses another task or wording than the card's own.
_OTHER_TASK = frozenset({"suite", "task_name", "task", "bddl"})
_OTHER_WORDING = _OTHER_TASK | {"instructions"}


class TaskCard(BaseModel, frozen=True):
    """One episode, and what a planner is shown at its start.

    Any other key of a file is ignored. So a card's `object_names`, which are ground truth, never
    reach a planner.

    Attributes:
        robot: The robot plug-in's name.
        suite: The task suite. For RoboCasa, PyRUA-Lean has the split here.
        task: The task's index in the suite. For RoboCasa, PyRUA-Lean has its name here.
        seed: The seed that chooses the initial state.
        task_language: The instruction.
        max_env_steps: The most simulator steps in the episode.
        transfer: Whether a program written for the card is to run on other seeds too.
        state: What `view_env_state` returns at the start.
        images: The path of each camera's first image, relative to the card, by the camera's name.
        task_file: For a custom task, the name of its file's copy in `CARD_FILES`.
        setup: The name of the set-up function that made the first state, if one did.
        options: The episode's other options, such as `perturb`.
    """

    robot: str = "libero"
    suite: str | None
    task: int | str
    seed: int
    task_language: str
    max_env_steps: int | None = None
    transfer: bool = False
    state: dict[str, Any] = {}
    images: dict[str, str] = {}
    task_file: str | None = Field(default=None, pattern=r"^\w+\.\w+$")
    setup: str | None = None
    options: dict[str, Any] = {}

    @classmethod
    def read(cls, given: object) -> tuple[Self, Path]:
        """Read a card.

        Args:
            given: The path of the file, or of the folder that holds it.

        Returns:
            The card, and the folder that it is in.

        Raises:
            UsageError: If the file is missing or is no task card.
        """
        path = typed_path(str(given)).absolute()
        if path.is_dir():
            path /= CARD
        return files.read_model(cls, path, _MAX_BYTES, None, "no task card"), path.parent


def with_card_episode(keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return keywords with `card` replaced by the options that it holds. Other keywords win.

    Raises:
        UsageError: If the card can't be read, or holds an option that a file may not choose.
    """
    if not str(keywords.get("card") or "").strip():
        return keywords
    card, folder = TaskCard.read(keywords["card"])
    given = {k: v for k, v in keywords.items() if k != "card" and v is not None}
    episode = card.model_dump(include={"robot", "suite", "task", "seed"})
    episode |= _episode_options(card, folder)
    episode |= {"max_episode_steps": card.max_env_steps, "transfer": card.transfer or None}
    if card.task_file and not given.keys() & _OTHER_TASK:
        episode["bddl"] = folder / CARD_FILES / card.task_file
    if "bddl" in given:
        del episode["suite"], episode["task"]
    if given.keys() & _OTHER_WORDING:
        episode.pop("instruction", None)
    if card.setup and "setup" not in given:
        setup = short_repr(card.setup, 200)
        warnings.warn(f"Code is not taken from a card. It had setup={setup}.", stacklevel=2)
    return episode | given


def _episode_options(card: TaskCard, folder: Path) -> dict[str, Any]:
    """Return a card's `options`. A card may come from anybody, so it names no file or code."""
    from rpent_nb.config.options import robot_episode_options  # That module imports this one.

    plain = card.options.keys() & {"robot_model", "perturb", "instruction"}
    allowed = {name: card.options[name] for name in plain}
    allowed |= robot_episode_options(card.robot, card.options)
    if refused := sorted(card.options.keys() - allowed.keys()):
        raise UsageError(
            f"The card in {files.relative_to_cwd(folder)} has the option {short_repr(refused[0])}, "
            "which a card can't set. Remove it, and give it as a flag."
        )
    return allowed
