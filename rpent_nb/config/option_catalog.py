"""Every option that this process knows: the core's, and those that robots and planners declare.

A plug-in may be slow to import, so its options become known only when they are needed: when it is
chosen, or when somebody gives a name that nothing has declared yet. The exception is the groups
under the entry points `rpent_nb.planner_options`, which are quick to import and always known.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from rpent_nb._util.plugins import Registry
from rpent_nb.config.ignored_options import reason_to_ignore
from rpent_nb.config.spelling import find_name, unquoted
from rpent_nb.config.types import OptionGroup, OptionInfo
from rpent_nb.errors import RPentError, UsageError

PluginKind = Literal["robot", "planner"]

# RPent's planners that rpent-nb lacks, each with what to do instead.
_PLANNER_ADVICE = {
    "gemini_cli": "For Gemini's models, give --model google:NAME. For Gemini CLI itself, add "
    "`rpent mcp` to its MCP servers.",
    "opencode": "For OpenCode's models, give --model openai-chat:NAME and --base-url. For "
    "OpenCode itself, add `rpent mcp` to its MCP servers.",
    "manual": "To move the robot yourself, give --dashboard and no planner.",
}

REGISTRIES: Mapping[PluginKind, Registry[Any]] = {
    "robot": Registry("robot"),
    "planner": Registry("planner", imports=True, advice=_PLANNER_ADVICE),
}
"""The plug-in registries. `env.registry` and `runner.registry` export them with exact types."""

RESERVED_NAMES = frozenset(
    {"help", "command", "parser", "json", "as_json", "timeout_s", "session", "self", "cls"}
    | {"at", "branch", "break_on", "paused", "repeats", "resume", "say", "step"}
    | {"suites", "tasks", "seeds", "config", "workers", "ray_address", "max_cost_usd"}
    | {"concurrency"}
    | {"episode_retries", "hang_timeout_s", "quiet", "vary", "on_episode", "version"}
    | {"system_only"}
)
"""Flags and keywords that commands, methods and sweeps take beside the options."""

# Declared options are listed after this core option, with the others that concern models. The order
# of a record's keys decides the name of a sweep's default directory, so it must not change.
_DECLARED_FOLLOW = "temperature"


@dataclass(frozen=True)
class OptionSpec:
    """One option's declaration.

    Attributes:
        name: Its main name.
        field: Its type, default and help text.
        info: Its scope, aliases and so on.
        group: The group that declares it, or None for a core option.
    """

    name: str
    field: FieldInfo
    info: OptionInfo
    group: type[OptionGroup] | None = None

    @property
    def default(self) -> Any:
        """The value that the option has if none is given."""
        return self.field.get_default(call_default_factory=True)

    @property
    def recorded_default(self) -> Any:
        """The default in its JSON form, as it appears in a saved result."""
        if self.group is None:
            return self.default
        return self.group.model_construct().model_dump(mode="json").get(self.name)

    @property
    def choices(self) -> list[str]:
        """The words that its type lists in a `Literal`, if any."""
        return _literals(self.field.annotation)

    @property
    def is_secret(self) -> bool:
        """Whether the value is a secret, such as an API key, which is never shown or recorded."""
        return _mentions(self.field.annotation, SecretStr)

    @property
    def may_hold_keys(self) -> bool:
        """Whether its value is a key or may contain one, so that no message may quote it."""
        return self.is_secret or self.info.holds_keys or self.info.refers_to == "address"

    @property
    def is_path(self) -> bool:
        """Whether its value is a file or a folder, and not a program to look for on `PATH`."""
        return _mentions(self.field.annotation, Path) and self.info.refers_to != "program"

    def names_path(self, value: object) -> bool:
        """Return whether a given value is a path, and not one of the option's own words."""
        is_word = isinstance(value, str) and find_name(value, self.choices) is not None
        return self.is_path and not is_word

    @property
    def is_table(self) -> bool:
        """Whether its value is a JSON object, which a TOML file writes as a table."""
        return _mentions(self.field.annotation, dict)

    @property
    def is_untrusted(self) -> bool:
        """Whether a saved run must not supply the value: a path, program, address, code or key."""
        return self.info.refers_to is not None or self.info.holds_keys


class OptionCatalog(Mapping[str, OptionSpec]):
    """The known options by main name, in the order of `--help`.

    Args:
        core: The model with the core's options.
    """

    def __init__(self, core: type[BaseModel]) -> None:
        self._core_model = core
        self._core = {
            name: OptionSpec(name, field, _info_of(name, field))
            for name, field in core.model_fields.items()
        }
        self._declared: dict[str, OptionSpec] = {}
        self._groups: dict[tuple[PluginKind, str], type[OptionGroup] | None] = {}
        self._factories: dict[tuple[PluginKind, str], object] = {}

    def __getitem__(self, name: str) -> OptionSpec:
        return self._core.get(name) or self._specs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def main_name(self, keyword: str) -> str | None:
        """Return the option that a name or an alias stands for, or None if there is none."""
        return keyword if keyword in self._core else self._main_names.get(keyword)

    def is_ignored(self, keyword: str) -> bool:
        """Return whether a keyword is another program's option, which has no meaning here."""
        return self.main_name(keyword) is None and reason_to_ignore(keyword) is not None

    def declaring_class(self, name: str) -> type:
        """Return the class in whose body an option is declared."""
        return _defining_class(self[name].group or self._core_model, name)

    def is_always_known(self, name: str) -> bool:
        """Return whether every process knows an option, whichever plug-ins it has loaded."""
        return name in self._core or name in self._listed

    def options_of(self, kind: PluginKind, name: str) -> list[OptionSpec]:
        """Return the options that the plug-in of this name has declared in this process."""
        group = self._groups.get((kind, name))
        return [self[option] for option in group.model_fields if option in self] if group else []

    def robot_options(self, name: str) -> list[OptionSpec]:
        """Load a robot and return its options. One that is missing or broken has none."""
        with contextlib.suppress(RPentError):  # Whoever uses the robot reports that.
            self.load("robot", name)
        return self.options_of("robot", name)

    def declare(self, kind: PluginKind, name: str, plugin: object) -> None:
        """Make a plug-in's `declared_options` known.

        Args:
            kind: What the plug-in is.
            name: The name that it goes by in options and records.
            plugin: Its class, or an instance.

        Raises:
            UsageError: If the declaration is malformed, or one of its names is taken.
        """
        group = getattr(plugin, "declared_options", None)
        if group is not None:
            try:
                declared = self._with_group(self._listed | self._declared, group, kind)
            except UsageError as error:
                raise UsageError(f"Can't use the {kind} {name}: {error}") from None
            if declared != self._listed | self._declared:  # Then the cached tables are stale.
                self._declared = declared
                vars(self).pop("_specs", None)
                vars(self).pop("_main_names", None)
        self._groups[kind, name] = group

    def load(self, kind: PluginKind, name: str) -> None:
        """Import a plug-in by name, and `declare` it.

        Raises:
            UsageError: If there is no such plug-in, it is broken, or its declaration is.
        """
        factory = REGISTRIES[kind].factory(name)
        if self._factories.get((kind, name)) is not factory:
            is_class = isinstance(factory, type)
            self.declare(kind, name, factory if is_class else REGISTRIES[kind].make(name))
            self._factories[kind, name] = factory

    def discover(self, keywords: Mapping[str, Any]) -> None:
        """Load the plug-ins that declare these keywords, trying the chosen robot and planner first.

        Raises:
            UsageError: If a keyword is unknown and a chosen plug-in can't be loaded.
        """
        chosen = {self.main_name(keyword): value for keyword, value in keywords.items()}
        planner = chosen.get("planner")
        if planner is not None and not isinstance(planner, str):
            planner_class = planner if isinstance(planner, type) else type(planner)
            self.declare("planner", planner_class.__name__, planner)
        if None not in chosen:  # Every keyword is known already.
            return
        for kind in REGISTRIES:
            name = chosen.get(kind)
            name = plugin_name(kind, name) if isinstance(name, str) else ""
            if name in self._loadable(kind) or (kind == "planner" and ":" in name):
                self.load(kind, name)
        if all(self.main_name(k) or k in RESERVED_NAMES or self.is_ignored(k) for k in keywords):
            return
        for kind in REGISTRIES:
            for name in self._loadable(kind):
                with contextlib.suppress(Exception):  # A broken plug-in must not stop the others.
                    self.load(kind, name)

    def _loadable(self, kind: PluginKind) -> list[str]:
        """Return the plug-ins to search for an option. Built-in planners' are known already."""
        return [
            name
            for name in REGISTRIES[kind].names
            if kind == "robot" or name not in self._built_in_planners
        ]

    @functools.cached_property
    def _built_in_planners(self) -> set[str]:
        installed = entry_points(group="rpent_nb.planners")
        return {point.name for point in installed if point.value.startswith("rpent_nb.")}

    @functools.cached_property
    def _listed(self) -> dict[str, OptionSpec]:
        """The options under `rpent_nb.planner_options`. Built-in groups win a clash of names."""
        specs: dict[str, OptionSpec] = {}
        points = entry_points(group="rpent_nb.planner_options")
        for point in sorted(points, key=lambda p: (not p.value.startswith("rpent_nb."), p.name)):
            with contextlib.suppress(Exception):  # It is reported when its planner is chosen.
                specs = self._with_group(specs, point.load(), "planner")
        return specs

    @functools.cached_property
    def _specs(self) -> dict[str, OptionSpec]:
        core = list(self._core.items())
        position = list(self._core).index(_DECLARED_FOLLOW) + 1
        return dict(core[:position]) | self._listed | self._declared | dict(core[position:])

    @functools.cached_property
    def _main_names(self) -> dict[str, str]:
        return _main_names(self._specs.values())

    def _with_group(
        self, known: Mapping[str, OptionSpec], group: Any, kind: PluginKind
    ) -> dict[str, OptionSpec]:
        """Return `known` with a group's options added, or raise `UsageError`."""
        if not (isinstance(group, type) and issubclass(group, OptionGroup)):
            raise UsageError("declared_options must be a subclass of rpent_nb.config.OptionGroup.")
        specs = dict(known)
        for name, field in group.model_fields.items():
            if field.is_required():
                raise UsageError(f"its option {name} needs a default.")
            old, others = specs.get(name), specs
            if old and old.group and _origin(old.group, name) == _origin(group, name):
                if _defining_class(old.group, name) is _defining_class(group, name):
                    continue  # Groups share the options that they inherit.
                # The class has been defined again, as when a notebook's cell is run twice.
                others = {key: spec for key, spec in specs.items() if key != name}
            spec = OptionSpec(name, field, _declared_info(name, field, kind), group)
            self._require_free_names(spec, others)
            specs[name] = spec
        return specs

    def _require_free_names(self, spec: OptionSpec, others: Mapping[str, OptionSpec]) -> None:
        taken = _main_names([*self._core.values(), *others.values()])
        for name in (spec.name, *spec.info.aliases):
            existing = others.get(taken.get(name, ""))
            if name in taken or name in RESERVED_NAMES or hasattr(self._core_model, name):
                declared_by = (
                    _origin(existing.group, existing.name)
                    if existing and existing.group
                    else "rpent-nb"
                )
                raise UsageError(f"the option name {name} is taken by {declared_by}. Rename it.")


@dataclass(frozen=True)
class OptionNames:
    """A live view of the names of the options that pass `test`, including those declared later."""

    catalog: OptionCatalog
    test: Callable[[OptionSpec], bool]

    def __iter__(self) -> Iterator[str]:
        return (name for name, spec in self.catalog.items() if self.test(spec))


def plugin_name(kind: PluginKind, typed: str) -> str:
    """Return a plug-in's own spelling of its name, or what was typed if no plug-in has the name."""
    return find_name(typed, REGISTRIES[kind].names) or unquoted(typed)


def _literals(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [value for value in get_args(annotation) if isinstance(value, str)]
    return [value for part in get_args(annotation) for value in _literals(part)]


def _main_names(specs: Iterable[OptionSpec]) -> dict[str, str]:
    return {name: spec.name for spec in specs for name in (spec.name, *spec.info.aliases)}


def _info_of(name: str, field: FieldInfo) -> OptionInfo:
    info = next((item for item in field.metadata if isinstance(item, OptionInfo)), OptionInfo())
    if field.annotation is bool and field.default is True:
        negation = f"no_{name}"
        return dataclasses.replace(info, aliases=(*info.aliases, negation), negation=negation)
    return info


def _declared_info(name: str, field: FieldInfo, kind: PluginKind) -> OptionInfo:
    """Return a field's `OptionInfo`, with what follows from its type and its plug-in's kind."""
    info = _info_of(name, field)
    if info.refers_to is None and _mentions(field.annotation, Path):
        info = dataclasses.replace(info, refers_to="path")
    if kind == "planner":
        return dataclasses.replace(info, scope="planner")
    return dataclasses.replace(info, scope="episode" if info.scope == "episode" else "any")


def _mentions(annotation: Any, wanted: type) -> bool:
    """Return whether a type annotation contains `wanted`, at any depth."""
    if wanted in (annotation, get_origin(annotation)):
        return True
    return any(_mentions(part, wanted) for part in get_args(annotation))


def _defining_class(group: type, option: str) -> type:
    return next((base for base in group.__mro__ if option in inspect.get_annotations(base)), group)


def _origin(group: type, option: str) -> str:
    """Return the name of the class that defines an option, which may be a base of the group."""
    base = _defining_class(group, option)
    return f"{base.__module__}.{base.__name__}"
