"""Every option, declared once for the CLI, the magics, Python keywords and the reference page."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import ConfigDict, SecretStr, ValidationError, model_validator

from rpent_nb._util import redaction
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.canonical_names import canonical_choice, canonical_episode
from rpent_nb.config.fields.core import CoreFields
from rpent_nb.config.fields.exploration import ExplorationFields
from rpent_nb.config.fields.flywheel import FlywheelFields
from rpent_nb.config.fields.hub import HubFields
from rpent_nb.config.fields.peers import PeerFields
from rpent_nb.config.fields.pyrua import PyruaFields
from rpent_nb.config.fields.robo import RoboFields
from rpent_nb.config.ignored_options import announce_once
from rpent_nb.config.option_catalog import OptionCatalog, OptionNames
from rpent_nb.config.peer_spellings import translated
from rpent_nb.config.task_card import with_card_episode
from rpent_nb.config.types import (
    MAX_IMAGE_SIZE,
    OptionGroup,
    OptionInfo,
    function_name,
)
from rpent_nb.errors import UsageError, short_repr, unknown_option_message

TERMINAL_ONLY = ("interactive", "dashboard", "dashboard_port", "dashboard_host")
"""The options for interacting from a terminal. Notebooks and reopened runs don't take them."""
ENDPOINTS = ("vla_endpoint", "sam3_endpoint", "molmo_endpoint")
"""The options that hold the addresses of RPent's model services."""


def check_size(size: object) -> int:
    """Return a requested image side, in pixels, as an `int`.

    Raises:
        UsageError: If it is not a whole number from 1 to `MAX_IMAGE_SIZE`.
    """
    if not isinstance(size, Integral) or not 1 <= int(size) <= MAX_IMAGE_SIZE:
        raise UsageError(f"No image size {short_repr(size)}: choose from 1-{MAX_IMAGE_SIZE}.")
    return int(size)


_Group = TypeVar("_Group", bound=OptionGroup)


# Fields are listed from the last base to the first. Their order is that of a record's keys.
class Options(
    FlywheelFields, PeerFields, PyruaFields, RoboFields, ExplorationFields, HubFields, CoreFields
):
    """The validated, immutable options of an episode and a run. Make one with `Options.build`.

    Each field is a core option: a keyword of `Session` and, with dashes, a command-line flag.
    `rpent run --help` and docs/reference.md describe them all. Options that robots and planners
    declare are keywords and attributes in the same way, and `CATALOG` lists both kinds.

    Example:
        >>> Options.build(suite="libero_object", max_turns=20).max_turns
        20
    """

    # The declared options that were given are kept as pydantic's extra fields.
    model_config = ConfigDict(extra="allow", defer_build=False)

    @model_validator(mode="before")
    @classmethod
    def _validate_declared(cls, given: Any) -> Any:
        """Have each plug-in's group validate its own options, and drop unknown names."""
        if not isinstance(given, dict) or given.keys() <= cls.model_fields.keys():
            return given
        CATALOG.discover(given)
        values = {name: value for name, value in given.items() if name in CATALOG}
        for group in dict.fromkeys(CATALOG[name].group for name in values):
            if group:
                group_values = {name: given[name] for name in group.model_fields if name in given}
                checked = group(**group_values)
                values |= {name: getattr(checked, name) for name in group_values}
        return values

    if not TYPE_CHECKING:  # A type checker should still catch a misspelt option.

        def __getattr__(self, name: str) -> Any:
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name.startswith("_") or name not in CATALOG:
                    raise
                return CATALOG[name].default

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            spec = CATALOG.get(name or "")
            if not (spec and spec.group and (spec.may_hold_keys or not spec.field.repr)):
                yield name, value

    def group(self, declaration: type[_Group]) -> _Group:
        """Return the values of one plug-in's options, with their types.

        Args:
            declaration: The plug-in's `declared_options` class.

        Returns:
            An instance of that class. Options that were not given have their defaults.
        """
        given = self.model_extra or {}
        group_values = {name: given[name] for name in declaration.model_fields if name in given}
        return declaration.model_construct(**group_values)

    @classmethod
    def flag(cls, name: str) -> OptionInfo:
        """Return an option's metadata: its scope, aliases, environment variable and so on.

        Args:
            name: The option's main name, such as `max_turns`.

        Raises:
            KeyError: If no such option is known.
        """
        return CATALOG[name].info

    @classmethod
    def given(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Normalize keywords to the options' main names, without validating their values.

        An option that implies another adds it, so that both override earlier values when the result
        is merged: `policy` sets `planner` and `policy_mode`, and `images` sets `no_images`. The
        names of robots, planners and other choices get their own spelling: `Claude Code` becomes
        `claude_code`. Other programs' options that have no meaning here are dropped, with a notice.

        Args:
            keywords: Values by option name or alias. None and blank strings count as not given.

        Returns:
            The given values by main name. No defaults are added.

        Raises:
            UsageError: If a keyword is not an option, or an alias does not take its value.
        """
        keywords = with_card_episode(keywords)
        CATALOG.discover(keywords)
        keywords, names = without_ignored_options(keywords), {}
        for keyword in keywords:
            if (name := CATALOG.main_name(keyword)) is None:
                raise UsageError(unknown_option_message(keyword, CATALOG))
            names[keyword] = name
        values = {
            names[keyword]: cls.flag(names[keyword]).translate(keyword, value)
            for keyword, value in keywords.items()
            if value is not None and not (isinstance(value, str) and not value.strip())
        }
        values = {name: canonical_choice(CATALOG[name], value) for name, value in values.items()}
        if "images" in values:
            images_off = str(values["images"]).strip().lower() == "none"
            values.setdefault("no_images", images_off)
            if images_off:
                del values["images"]
        if "policy" in values and values.setdefault("planner", "policy") == "policy":
            values["policy_mode"] = "program"
        return translated(values, CATALOG)

    @classmethod
    def build(cls, variables: Iterable[tuple[str, str]] = (), /, **keywords: Any) -> Self:
        """Validate keywords, and fill in the other options from the environment or their defaults.

        Args:
            variables: Extra (option, environment variable) pairs, such as a planner's. They take
                precedence over the options' usual variables.
            **keywords: Values by option name or alias. None and blank strings count as not given.

        Returns:
            The validated options.

        Raises:
            UsageError: If a keyword is unknown or a value is invalid. Secrets are never quoted.
        """
        values, note = cls.given(keywords), ""
        robot_options = CATALOG.robot_options(str(values["robot"])) if "robot" in values else []
        common = [(spec.name, spec.info.variable) for spec in (*_WITH_VARIABLES, *robot_options)]
        for name, variable in (*variables, *common):
            if name not in values and (text := os.environ.get(variable or "", "").strip()):
                values[name] = text
                shown = "" if CATALOG[name].may_hold_keys else f" to {short_repr(text)}"
                note += f" ({variable} sets {name}{shown}.)"
        values |= canonical_episode(values.get("robot", CATALOG["robot"].default), values)
        try:
            options = cls(**values)
        except ValidationError as error:
            specs = (CATALOG[name] for name in values)
            secret = (s.name for s in specs if s.is_secret or s.info.refers_to == "address")
            problem = format_validation_error(error, hidden=(*secret, *ENDPOINTS))
            raise UsageError(f"Bad option {problem}{note}") from None
        if options.no_am:
            return options.model_copy(update={"vla": None, "vla_endpoint": None})
        return options

    def with_session_tools(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Add this session's tool settings to a run's keywords.

        Args:
            keywords: The run's keywords, by main name.

        Returns:
            A copy whose `tools` has the session's tools and then the run's. `disabled_tools` is the
            session's, unless the run gives its own.
        """
        tools = [self.tools, keywords.get("tools", [])]
        return {"disabled_tools": self.disabled_tools, **keywords, "tools": tools}

    lend_tools = with_session_tools  # The first release's name.

    @property
    def image_side(self) -> int:
        """The side, in pixels, of the images that planners get and pixel arguments refer to."""
        return min(self.image_size, self.image_max_side or self.image_size)

    @property
    def runs_code(self) -> bool:
        """Whether the planner acts by writing cells or programs, not by single tool calls."""
        return self.policy_mode in ("code", "program")

    @property
    def secrets(self) -> list[str]:
        """The API keys and URL credentials in these options, for `redact`. Some may be empty."""
        api_key = self.api_key.get_secret_value() if self.api_key else ""
        urls = list(filter(None, (getattr(self, name) for name in ENDPOINTS)))
        declared: list[str] = []
        for name, value in (self.model_extra or {}).items():
            if isinstance(value, SecretStr):
                declared.append(value.get_secret_value())
            elif CATALOG[name].info.holds_keys:
                declared += redaction.keys_in(value)
            elif value and CATALOG[name].info.refers_to == "address":
                urls.append(str(value))
        in_urls = (key for url in urls for key in redaction.credentials_in(url))
        return [api_key, os.environ.get(self.api_key_env or "", ""), *declared, *in_urls]

    def recordable(self) -> dict[str, Any]:
        """Return the options as JSON values by name, for a saved result.

        Secrets, `output_dir` and the options that are not `recorded` are left out, URLs lose their
        credentials, and functions are replaced by their names.
        """
        core = type(self).model_fields.keys() - {"api_key", "output_dir", "setup", "vla", "tools"}
        found = self.model_dump(mode="json", include=core) | self._recordable_declared()
        values = {
            name: found[name] for name in CATALOG if name in found and self.flag(name).recorded
        }
        values["tools"] = list(map(function_name, self.tools))
        values["images"] = "none" if self.no_images else self.images
        for name in ("vla", "setup"):
            values[name] = None if (code := getattr(self, name)) is None else function_name(code)
        for name in ("base_url", *ENDPOINTS):
            values[name] = values[name] and redaction.public_url(values[name])
        return values

    def _recordable_declared(self) -> dict[str, Any]:
        """Return as JSON each declared option that was given, is always known, or is in use."""
        chosen = CATALOG.options_of("robot", self.robot)
        chosen += CATALOG.options_of("planner", self.planner)
        wanted = {*self.model_fields_set, *(spec.name for spec in chosen)}
        values = {}
        for name, spec in CATALOG.items():
            if (
                spec.group
                and not spec.is_secret
                and (name in wanted or CATALOG.is_always_known(name))
            ):
                value = self.group(spec.group).model_dump(mode="json", include={name})[name]
                if spec.info.holds_keys:
                    value = redaction.without_keys(value)
                elif spec.info.refers_to == "address" and isinstance(value, str):
                    value = redaction.public_url(value)
                values[name] = value
        return values


CATALOG = OptionCatalog(Options)
"""Every option that this process knows, by main name."""
CHECKED_OPTIONS = OptionNames(
    CATALOG,
    lambda spec: (
        spec.info.for_connection
        or (spec.is_secret and spec.info.scope == "planner")
        or spec.name in ("vla", "vla_endpoint")
    ),
)
"""The options that the connection check takes."""
_WITH_VARIABLES = [CATALOG[name] for name in Options.model_fields if CATALOG[name].info.variable]


def without_ignored_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Drop other programs' options that have no meaning here. Each gets one notice in a process."""
    ignored = {name: value for name, value in keywords.items() if CATALOG.is_ignored(name)}
    announce_once(name for name, value in ignored.items() if value is not None)
    return {name: value for name, value in keywords.items() if name not in ignored}


def robot_episode_options(robot: str, recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Return the episode options that a robot declares, as a saved run had them.

    Paths, addresses and code are left out, because a run directory may come from anybody.

    Args:
        robot: The robot's name.
        recorded: The run's `result.options`.
    """
    return {
        spec.name: recorded[spec.name]
        for spec in CATALOG.robot_options(robot)
        if spec.info.scope == "episode" and spec.name in recorded and not spec.is_untrusted
    }
