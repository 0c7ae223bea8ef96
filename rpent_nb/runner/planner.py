"""The `Planner` base class, and how a run's planner and options are resolved from keywords."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rpent_nb._util.plugins import PinnedReference
from rpent_nb._util.user_code.identity import CodeIdentity, require_unedited
from rpent_nb._util.user_code.loader import user_modules
from rpent_nb.config import preflight
from rpent_nb.config.model_endpoint import ModelEndpoint
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.types import OptionGroup
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.runner.prompts import PromptBundle, read_overrides
from rpent_nb.runner.registry import planner_registry
from rpent_nb.sandbox import backends
from rpent_nb.tools import user_tools

if TYPE_CHECKING:
    from rpent_nb.runner.planner_toolkit import PlannerToolkit

_REPLAY = "replay"


class Planner(abc.ABC):
    """Base class for whatever decides which tools to call: a model, a script or a stored plan.

    Implement `run`; the rest is optional. Limits, recording and the result are handled for you.
    Choose a planner by giving `planner=` its class, an instance, `"module:Class"`, or a name from
    `register_planner`.

    Attributes:
        declared_options: The planner's own options, which become flags and keywords like the
            core's. Their values are in `toolkit.options`.
        reads: The names of the planner-specific options that it uses. Giving any other draws a
            warning. None means that it uses all of them.
        packages: The distributions whose versions are recorded in the result.
        variables: For an option's name, the environment variable that gives its default.
        wind_down_s: Seconds that it may take to clean up after `run` is cancelled.
        ping_timeout_s: Seconds that the connection check waits for `ping`.
        resumes_conversation: Whether it reports each reply with its `calls`, and can go on from the
            prompt bundle's `history` alone. A sweep then rebuilds a run that was cut short, and
            does not pay for its replies again.
        memory_mb: About how much memory a run takes, with any process that it starts. A sweep has
            no more runs in flight than fit.
    """

    declared_options: ClassVar[type[OptionGroup] | None] = None
    reads: ClassVar[frozenset[str] | None] = None
    packages: ClassVar[tuple[str, ...]] = ()
    variables: ClassVar[Mapping[str, str]] = {}
    wind_down_s: ClassVar[float] = 2
    ping_timeout_s: ClassVar[float] = 30
    resumes_conversation: ClassVar[bool] = False
    memory_mb: ClassVar[float] = 20

    def check(self, options: Options) -> None:  # noqa: B027
        """Reject options that this planner can't work with, before anything slow starts.

        Args:
            options: The run's options.

        Raises:
            UsageError: If the planner could not run with them. By default, all are accepted.
        """

    def warm_up(self) -> None:  # noqa: B027
        """Do slow set-up, such as importing an SDK, before the run's clock starts."""

    @abc.abstractmethod
    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        """Work on the task by calling tools, and end by calling the `finish` tool.

        This runs on a thread and event loop of its own, and is cancelled when the run ends.
        Returning without `finish` ends the run as `no_tool_call`. An exception is recorded in the
        result as the planner's error.

        Args:
            prompt_bundle: The system prompt, the first user message with its images, and any
                earlier conversation to continue.
            toolkit: The tools' schemas, the run's options, and the methods that make calls.
            output_dir: The run's directory.
        """

    def access(self, options: Options) -> ModelEndpoint:
        """Return the model, address and key that the planner would use.

        The connection check shows them, and a sweep passes their environment variables to its
        workers.

        Args:
            options: The run's options.

        Returns:
            By default, `options.model` and `options.base_url`, with no key.
        """
        return ModelEndpoint(options.model, options.base_url)

    async def ping(self, options: Options) -> str:
        """Send the model the smallest real request, with no retry. Override it for `check_llm`.

        Args:
            options: The options to connect with.

        Returns:
            The text of the model's reply.

        Raises:
            PlannerError: If the request fails. Its `fault` becomes the check's status.
            NotImplementedError: If the planner has no connection check, which is the default.
        """
        raise NotImplementedError

    def is_deterministic(self, options: Options) -> bool:
        """Return whether it always makes the same calls from the same state and conversation.

        Rollouts of such a planner run once by default, and their success rates get no interval.

        Args:
            options: The run's options.

        Returns:
            By default, False.
        """
        return False

    def uses(self, option: str) -> bool:
        """Return whether an option has any effect with this planner. See `reads`.

        Args:
            option: The option's main name, such as `max_turns`.
        """
        if self.reads is None or option in self.reads or option in _declared_names(self):
            return True
        return Options.flag(option).scope != "planner"

    @property
    def is_model_driven(self) -> bool:
        """Whether a language model makes its decisions, and not a script or a stored plan.

        By default, that holds if it uses `max_turns`. A subclass may set this to True or False.
        """
        return self.uses("max_turns")


Cerebrum = Planner  # A released alias, after RPent's term for a planner.


def _declared_names(planner: Planner) -> list[str]:
    return list(planner.declared_options.model_fields) if planner.declared_options else []


def find_planner(keywords: Mapping[str, Any]) -> tuple[Planner, str]:
    """Return the planner that the keywords choose, and its name.

    `replay` without `model` chooses the replay planner.

    Raises:
        UsageError: If the planner can't be loaded, or is not a `Planner`.
    """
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
    """Build the options from keywords, with defaults from the planner's environment variables."""
    names = sorted({*(planner.reads or ()), *_declared_names(planner)})
    infos = ((name, Options.flag(name)) for name in names)
    option_variables = [(name, info.variable) for name, info in infos if info.variable]
    return Options.build([*planner.variables.items(), *option_variables], **keywords)


def resolve_planner(keywords: Mapping[str, Any]) -> tuple[Planner, Options]:
    """Return a run's planner and options, having checked that the run could start.

    In these options, `tools` and `vla` keep meaning the code that is loaded now.

    Raises:
        UsageError: If the options are invalid, something that they need is missing, or they have an
            object whose file was edited after it was imported.
    """
    planner, name = find_planner(keywords)
    is_named = isinstance(Options.given(keywords).get("planner"), str)
    require_unedited(planner_registry.factory(name) if is_named else planner)
    options = configure(planner, {**Options.given(keywords), "planner": name})
    if options.replay and name != _REPLAY and planner.uses("replay"):
        from rpent_nb.runner.replay.planner import ReplayPlanner

        planner = ReplayPlanner(successor=planner)
    read_overrides(options)
    preflight.check_requirements(options)
    options = _with_pinned_code(options)
    planner.check(options)
    if options.runs_code:
        backends.choose(options)
    return planner, options


def _with_pinned_code(options: Options) -> Options:
    pinned: dict[str, Any] = {}
    if options.tools:
        pinned["tools"] = user_tools.PinnedTools(options.tools)
    if isinstance(options.vla, str):
        preflight.vla_function(options.vla)  # Raises if an edit has broken it.
        pinned["vla"] = PinnedReference(options.vla)
    else:
        require_unedited(options.vla)
    return options.model_copy(update=pinned)


def user_code_texts(planner: Planner, options: Options) -> dict[str, str]:
    """Return a text to hash for each kind of the user's code that a run uses.

    The run holds that code from now on, so that no edit is loaded into it, until `release_code`.

    Args:
        planner: The run's planner. One whose class is defined inside a function has no text.
        options: The run's options, from `resolve_planner`.

    Returns:
        The texts, by `user_tools`, `planner` and `vla`. What rpent-nb or an installed package
        provides has none.
    """
    if ":" in options.planner:  # A fork's parent held its modules, which may still lack an edit.
        planner_registry.factory(options.planner)
    vla = options.vla
    identities = {
        "user_tools": user_tools.identity(options.tools),
        "planner": CodeIdentity(None if "<locals>" in type(planner).__qualname__ else planner),
        "vla": vla.identity if isinstance(vla, PinnedReference) else CodeIdentity(vla),
    }
    texts = {name: identity.text for name, identity in identities.items()}
    if options.tools:
        texts["user_tools"] = user_tools.source_text(options.tools)
    user_modules.hold(options, (s for one in identities.values() for s in one.snapshots.values()))
    return {name: text for name, text in texts.items() if text}


def release_code(options: Options) -> None:
    """Let edits be loaded into the code that a run has held. Give it the run's own options."""
    user_modules.release(options)


def without_ignored(planner: Planner, options: Options) -> Options:
    """Reset the options that a planner ignores, so that only those in effect are recorded."""
    ignored = (name for name in options.model_fields_set if not planner.uses(name))
    defaults = {
        name: CATALOG[name].default for name in ignored if not _is_needed_for_redaction(name)
    }
    return options.model_copy(update=defaults)


def _is_needed_for_redaction(option: str) -> bool:
    """Return whether redaction needs an option's value, whether or not the planner uses it."""
    spec = CATALOG[option]
    return option == "api_key_env" or spec.is_secret or spec.info.holds_keys


def warn_of_ignored(planner: Planner, options: Options) -> None:
    """Warn of options that the planner ignores, and of a missing memory folder it won't create."""
    for name in sorted(options.model_fields_set):
        if not planner.uses(name):
            flag = f"--{name.replace('_', '-')}"
            warnings.warn(f"The {options.planner} planner ignores {flag}.", stacklevel=5)
    makes_memory = planner.is_model_driven or options.explore
    if options.memory_dir and not options.memory_dir.exists() and not makes_memory:
        warnings.warn(f"There is no memory in {options.memory_dir} yet.", stacklevel=5)
