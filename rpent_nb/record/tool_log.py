"""The schemas of the tools that an episode has offered or called: `tools.jsonl`."""

import dataclasses
from collections.abc import Iterable

from rpent_nb.record.writer import TOOLS, RunWriter
from rpent_nb.tools.schema import ToolSchema


class ToolLog:
    """Keeps each different schema once, in order of first use. A redefined tool has several.

    Args:
        writer: The run directory.
    """

    def __init__(self, writer: RunWriter) -> None:
        self._writer = writer
        self._schemas: list[ToolSchema] = []

    def add(self, schemas: Iterable[ToolSchema]) -> list[int]:
        """Queue those schemas that are new for writing, and return the `id` of each one."""
        ids = []
        for schema in schemas:
            if schema not in self._schemas:
                line = {"id": len(self._schemas), **dataclasses.asdict(schema)}
                self._writer.add_line(TOOLS, line)
                self._schemas.append(schema)
            ids.append(self._schemas.index(schema))
        return ids
