"""The file beside an open attempt that holds its run's journal. Only the driver writes to it."""

import contextlib
import json
from pathlib import Path

from rpent_nb.runner.journal import JournalEntry


def path_of(attempt: Path) -> Path:
    """Return the journal's path, given the attempt's run directory."""
    return attempt.with_name(f"{attempt.name}.journal")


def append(attempt: Path, entry: JournalEntry) -> None:
    """Add an entry to an attempt's journal."""
    attempt.parent.mkdir(parents=True, exist_ok=True)
    with path_of(attempt).open("ab") as file:
        # The line break comes first, so that a line which a kill has cut spoils no later one.
        file.write(b"\n" + json.dumps(entry.model_dump()).encode())


def read(attempt: Path) -> list[JournalEntry]:
    """Return an attempt's entries up to any that is missing, or none if it has had no reply."""
    entries: list[JournalEntry] = []
    with contextlib.suppress(FileNotFoundError):
        for line in path_of(attempt).read_bytes().split(b"\n"):
            with contextlib.suppress(ValueError):
                entry = JournalEntry.model_validate(json.loads(line))
                if entry.index <= len(entries):
                    entries[entry.index :] = [entry]
    return entries if any(entry.kind == "turn" for entry in entries) else []


def remove(attempt: Path) -> None:
    """Delete an attempt's journal, if it has one."""
    path_of(attempt).unlink(missing_ok=True)
