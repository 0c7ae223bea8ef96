"""The options that a user has given, and the one place where later ones are merged over them."""

import enum
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

from rpent_nb.config.example_runs import is_example
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.record.result import Result
from rpent_nb.session import option_inheritance


class _Default(enum.Enum):
    DEFAULT = enum.auto()


DEFAULT = _Default.DEFAULT
"""As an option's value: go back to its default. `None` and empty text mean "no change"."""


class RunKeywords(Mapping[str, Any]):
    """Options as they were given, under their main names. It is immutable.

    `Options` has a value for everything. This has only what somebody chose, which is what a later
    run inherits. Its `repr` leaves the values out, because they may hold keys.

    Args:
        given: The options, by any of their names.
        saved: The result of the run that the session was reopened from, if it was.
    """

    def __init__(self, given: Mapping[str, Any], saved: Result | None = None) -> None:
        self._given = {name: _anchored(name, value) for name, value in Options.given(given).items()}
        self._saved = saved

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return these options with some replaced, and all the rest kept."""
        CATALOG.discover({**self._given, **overrides})  # They may be the chosen planner's own.
        return type(self)(self._given | Options.given(overrides), self._saved)

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """Return these options with changes, by the rules of a fork.

        Another planner keeps none of the old planner's options, and no key or address goes to
        another provider.
        """
        reset = {name: value for name, value in changes.items() if value is DEFAULT}
        merged = option_inheritance.for_fork(_chosen(self._given), _chosen(changes))
        return type(self)(merged | reset, self._saved)

    def without(self, *names: str) -> Self:
        """Return these options with some left out."""
        return type(self)({k: v for k, v in self.items() if k not in names}, self._saved)

    def for_episode(self, changes: Mapping[str, Any], suite: str) -> Self:
        """Return the options of another episode. A task file and a suite replace each other.

        Args:
            changes: Episode options, such as `seed` or `bddl`.
            suite: The suite of the present episode.
        """
        if path := changes.get("bddl"):
            absolute = {**changes, "bddl": Options.build(bddl=path).bddl}
            return self.without("suite", "task").with_overrides(absolute)
        if changes.get("suite", suite) != suite:
            return self.without("bddl").with_overrides(changes)
        return self.with_overrides(changes)

    def after_run(self, run: Mapping[str, Any]) -> Self:
        """Return a run's options, with this object's episode options in place of its own."""
        episode = {name: value for name, value in self.items() if _is_of_episode(name)}
        rest = {name: value for name, value in run.items() if not _is_of_episode(name)}
        return type(self)(rest | episode, self._saved)

    def effective(self, name: str) -> Any:
        """Return the value that a run would have for an option, before validation."""
        values, saved = self._given, self._saved
        if saved and saved.planner and "planner" not in values:
            values = {"planner": saved.planner.name, "model": saved.options.get("model"), **values}
        return _chosen(values).get(name, CATALOG[name].default)

    def resolve(self) -> dict[str, Any]:
        """Return the keywords of a run. A reopened session adds those of its saved planner.

        Raises:
            UsageError: If the saved planner needs something that must be given again.
        """
        return _chosen(option_inheritance.for_run(self._saved, self._given))

    def __getitem__(self, name: str) -> Any:
        return self._given[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def __repr__(self) -> str:
        return f"<Options given: {', '.join(self) or 'none'}>"


def _anchored(name: str, value: Any) -> Any:
    """Make a path absolute, so that it means the same after the working directory has changed."""
    if isinstance(value, str | os.PathLike) and CATALOG[name].is_path and not is_example(value):
        return typed_path(value).absolute()
    return value


def _chosen(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not DEFAULT}


def _is_of_episode(name: str) -> bool:
    return Options.flag(name).scope == "episode"
