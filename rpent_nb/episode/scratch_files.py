"""Keep the scratch folder in step with the branch, so that a fork reads no note from its future."""

from collections.abc import Iterable
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.memory.folder import extended
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.write_queue import is_disk_fault
from rpent_nb.record.writer import SCRATCH


def written(directory: Path, calls: Iterable[CallRecord]) -> dict[Path, bytes]:
    """Return the contents, by path, of the scratch files that these calls leave in a run."""
    if not (directory / SCRATCH).is_dir():
        return {}
    root = directory.resolve() / SCRATCH
    found: dict[Path, str] = {}
    for call in calls:
        if call.tool == "write_text_file" and not call.result.error:
            path = (directory / call.arguments["path"]).resolve()
            if root in path.parents:
                old = ""
                if call.arguments.get("append"):
                    old = files.normalize_newlines(found.get(path, ""))
                found[path] = extended(old, call.arguments["content"])
    return {path: text.encode() for path, text in found.items()}


def switch(
    old_calls: Iterable[CallRecord], new_calls: Iterable[CallRecord], directory: Path
) -> None:
    """Replace one branch's scratch files with another's, except any that were changed since."""
    old, new = written(directory, old_calls), written(directory, new_calls)
    for path in [*(old.keys() - new.keys()), *new]:
        try:
            if path.exists() and path.read_bytes() != old.get(path):
                continue
            if path in new:
                path.parent.mkdir(parents=True, exist_ok=True)
                files.write_atomically(path, new[path])
            else:
                path.unlink()
        except OSError as error:  # Any other, such as a folder in its place, is left alone.
            if is_disk_fault(error):
                raise
