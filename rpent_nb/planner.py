"""What a planner is, and how one is chosen."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rpent_nb import registry
from rpent_nb.options import Options

if TYPE_CHECKING:
    from rpent_nb.prompt_bundle import PromptBundle
    from rpent_nb.toolkit import PlannerToolkit


class Planner(abc.ABC):
    """Decides which calls to make. Limits, recording and the result are the run loop's job.

    Attributes:
        reads: The planner-specific options that it uses. Giving another draws a warning. None
            means all of them.
        packages: The distributions whose versions go into the result.
    """

    reads: ClassVar[frozenset[str] | None] = None
    packages: ClassVar[tuple[str, ...]] = ()

    def check(self, options: Options) -> None:  # noqa: B027
        """Raise `UsageError` if these options won't do. Called before anything slow starts."""

    def warm_up(self) -> None:  # noqa: B027
        """Do slow set-up, such as importing an SDK, before the run's clock starts."""

    @abc.abstractmethod
    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        """Work on the task until `finish`. This runs on a thread and event loop of its own."""

    def uses(self, option: str) -> bool:
        """Whether an option means anything to this planner."""
        return self.reads is None or option in self.reads or Options.flag(option).scope != "planner"


def choose(keywords: Mapping[str, Any]) -> tuple[Planner, Options]:
    """The planner that keywords ask for, by name or as an object, and options that it accepts."""
    given = Options.given(keywords)
    planner = given.get("planner")
    if isinstance(planner, type) and issubclass(planner, Planner):
        planner = planner()
    if isinstance(planner, Planner):
        given["planner"] = type(planner).__name__
    options = Options.build(**given)
    if not isinstance(planner, Planner):
        planner = registry.planners.make(options.planner)
    planner.check(options)
    return planner, options


def warn_of_ignored(planner: Planner, options: Options) -> None:
    """Warn about each option that was given to a planner that does not use it."""
    for name in sorted(options.model_fields_set):
        if not planner.uses(name):
            flag = f"--{name.replace('_', '-')}"
            warnings.warn(f"The {options.planner} planner ignores {flag}.", stacklevel=4)
