"""The model-driven runs that come with the package, for `--replay example:NAME`."""

from pathlib import Path
from typing import Any

from rpent_nb.errors import unknown_name_message

_FOLDER = Path(__file__).parents[1] / "example_runs"
_PREFIX = "example:"


def example_runs() -> dict[str, Path]:
    """List the saved runs that come with the package, in which a language model made the calls.

    Returns:
        Each run's directory, by name. Open one with `rp.load(directory)`, or play it again without
        a model by giving `replay="example:NAME"`.
    """
    return {result.parent.name: result.parent for result in sorted(_FOLDER.glob("*/result.json"))}


def is_example(given: Any) -> bool:
    """Return whether a value has the form `example:NAME`."""
    return isinstance(given, str) and given.strip().lower().startswith(_PREFIX)


def resolve_example(given: Any) -> Any:
    """Return the directory for `example:NAME`, and any other value unchanged.

    Raises:
        ValueError: If there is no example of that name.
    """
    if not is_example(given):
        return given
    runs, name = example_runs(), given.strip().lower().removeprefix(_PREFIX).strip()
    if name not in runs:
        raise ValueError(unknown_name_message("example", name, runs).rstrip("."))
    return runs[name]
