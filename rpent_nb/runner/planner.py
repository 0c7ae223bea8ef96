"""What a planner is, and how one is chosen."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rpent_nb.config import preflight
from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.types import OptionGroup
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.runner.prompts import PromptBundle, read_overrides
from rpent_nb.runner.registry import planner_registry
from rpent_nb.sandbox import backends

if TYPE_CHECKING:
    from rpent_nb.runner.planner_toolkit import PlannerToolkit

_REPLAY = "replay"


class Planner(abc.ABC):
    """Decides which calls to make. Limits, recording and the result are the run loop's job.

    Attributes:
        declared_options: Options of its own, which become flags and keywords like the core's. It
            finds their values in `toolkit.options`.
        reads: The planner-specific options that it uses. Giving another draws a warning. None
            means all of them.
        packages: The distributions whose versions go into the result.
        variables: Environment variables that give options their defaults, by option.
        wind_down_s: How long it may take to clean up after `run` is cancelled.
        ping_timeout_s: How long the connection check waits for `ping`.
    """

    declared_options: ClassVar[type[OptionGroup] | None] = None
    reads: ClassVar[frozenset[str] | None] = None
    packages: ClassVar[tuple[str, ...]] = ()
    variables: ClassVar[Mapping[str, str]] = {}
    wind_down_s: ClassVar[float] = 2
    ping_timeout_s: ClassVar[float] = 30

    def check(self, options: Options) -> None:  # noqa: B027
        """Raise `UsageError` if these options won't do. Called before anything slow starts."""

    def warm_up(self) -> None:  # noqa: B027
        """Do slow set-up, such as importing an SDK, before the run's clock starts."""

    @abc.abstractmethod
    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        """Work on the task until `finish`. This runs on a thread and event loop of its own."""

    def access(self, options: Options) -> ModelEndpoint:
        """The model, address and key that it would use, for the connection check to show."""
        return ModelEndpoint(options.model, options.base_url)

    async def ping(self, options: Options) -> str:
        """Optional: send the smallest real request, with no retry, and return the reply."""
        raise NotImplementedError

    def uses(self, option: str) -> bool:
        """Whether an option means anything to this planner."""
        if self.reads is None or option in self.reads or option in _declared_names(self):
            return True
        return Options.flag(option).scope != "planner"

    @property
    def is_model_driven(self) -> bool:
        """Whether a language model makes its decisions, and not a script or a stored plan.

        By default, that holds if it uses `max_turns`. A subclass may set this to True or False.
        """
        return self.uses("max_turns")


Cerebrum = Planner


def _declared_names(planner: Planner) -> list[str]:
    return list(planner.declared_options.model_fields) if planner.declared_options else []


def find_planner(keywords: Mapping[str, Any]) -> tuple[Planner, str]:
    """The planner that keywords ask for, by name or as an object, and its name."""
    given, default = Options.given(keywords), Options.model_fields["planner"].default
    wanted = given.get("planner", default)
    if wanted == _REPLAY and "model" in given:  # The model needs a planner to take over with.
        wanted = default
    if isinstance(wanted, str):
        name = wanted.strip()
        planner = planner_registry.make(name)
    else:
        planner = wanted() if isinstance(wanted, type) else wanted
        name = type(planner).__name__
    if not isinstance(planner, Planner):
        raise UsageError(f"The planner {short_repr(name)} is no subclass of rpent_nb.Planner.")
    CATALOG.declare("planner", name, planner)
    if "replay" in given and "model" not in given and planner.uses("replay"):
        return planner_registry.make(_REPLAY), _REPLAY
    return planner, name


def configure(planner: Planner, keywords: Mapping[str, Any]) -> Options:
    """The options, with the planner's own variables read."""
    names = sorted({*(planner.reads or ()), *_declared_names(planner)})
    flags = ((name, Options.flag(name)) for name in names)
    own = [(name, flag.variable) for name, flag in flags if flag.variable]
    return Options.build([*planner.variables.items(), *own], **keywords)


def resolve_planner(keywords: Mapping[str, Any]) -> tuple[Planner, Options]:
    """The planner and the options of a run. Raises `UsageError` unless it could start."""
    planner, name = find_planner(keywords)
    options = configure(planner, {**Options.given(keywords), "planner": name})
    if options.replay and name != _REPLAY and planner.uses("replay"):
        from rpent_nb.runner.replay.planner import ReplayPlanner

        planner = ReplayPlanner(successor=planner)
    read_overrides(options)
    preflight.check_requirements(options)
    planner.check(options)
    if options.runs_code:
        backends.choose(options)
    return planner, options


def without_ignored(planner: Planner, options: Options) -> Options:
    """Put the options that a planner does not use back to their defaults, for a true record."""
    ignored = (name for name in options.model_fields_set if not planner.uses(name))
    defaults = {name: CATALOG[name].default for name in ignored if not _may_hold_key(name)}
    return options.model_copy(update=defaults)


def _may_hold_key(option: str) -> bool:
    """Return whether redaction needs an option's value, whether or not the planner uses it."""
    spec = CATALOG[option]
    return option == "api_key_env" or spec.is_secret or spec.info.holds_keys


def warn_of_ignored(planner: Planner, options: Options) -> None:
    """Warn about options that a planner does not use, and a memory that no model will begin."""
    for name in sorted(options.model_fields_set):
        if not planner.uses(name):
            flag = f"--{name.replace('_', '-')}"
            warnings.warn(f"The {options.planner} planner ignores {flag}.", stacklevel=6)
    if options.memory_dir and not options.memory_dir.exists() and not planner.is_model_driven:
        warnings.warn(f"There is no memory in {options.memory_dir} yet.", stacklevel=6)
