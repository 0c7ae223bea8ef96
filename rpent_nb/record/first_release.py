"""Fill in what the first release's run directories and tools do not give."""

from collections.abc import Mapping
from typing import Any

from rpent_nb.errors import pluralize


def first_release_summary(data: Mapping[str, Any]) -> str:
    """Return a `summary` for a call that has none, worded as the first release worded it."""
    if data.get("arrived") is False:
        return f"did not arrive ({data.get('stopped_by')})"
    if "found" in data:
        return f"found {data.get('name', '')}".rstrip() if data["found"] else "not found"
    if isinstance(data.get("objects"), list):
        return pluralize(len(data["objects"]), "object")
    return ""
