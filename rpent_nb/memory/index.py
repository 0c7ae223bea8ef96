"""`MEMORY.md`: the list of a memory's notes, which is rebuilt between two comment lines."""

import contextlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.errors import UsageError, pluralize
from rpent_nb.memory import notes, snapshot
from rpent_nb.memory.folder import (
    MAX_NOTE_BYTES,
    extended,
    index_of,
    is_internal,
    with_any_spaces,
    write_file,
)

_BEGIN = "<!-- The list below is rebuilt by `rpent memory build-index`. Write outside it. -->"
_END = "<!-- End of the list. -->"
_LIST = re.compile(with_any_spaces(rf"{_BEGIN} *\n(?:- \[.*\]\(.*\n)*(?:{_END} *\n)?"))
_FRONT_MATTER = re.compile(r"---\n(?P<yaml>.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_SUMMARY_CHARS = 120


def note_paths(folder: Path) -> list[str]:
    """Return the paths of a memory's notes within it, without the index."""
    found = (path.relative_to(folder) for path in snapshot.published_files(folder))
    index = index_of(folder).relative_to(folder)
    return [
        path.as_posix()
        for path in found
        if path.suffix.lower() in notes.SUFFIXES
        and path != index
        and snapshot.is_copied(path)
        and not is_internal(path)
    ]


def front_matter(text: str) -> dict[str, Any]:
    """Return the YAML header that RPent's notes begin with, or `{}` if a note has none.

    Raises:
        UsageError: If it has no end, or is not a YAML mapping.
    """
    import yaml

    if not text.startswith("---\n"):
        return {}
    if not (found := _FRONT_MATTER.match(text)):
        raise UsageError("Its front matter has no closing ---.")
    try:
        header = yaml.load(found["yaml"], yaml.BaseLoader)  # It makes only strings and containers.
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"Its front matter is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(header, dict):
        raise UsageError("Its front matter is not a mapping.")
    return header


def rebuild(folder: Path) -> Path:
    """List in the index each note that the rest of its text does not name. Return its path.

    The caller holds the memory's lock.

    Raises:
        UsageError: If the index can't be read, or would be too large for a prompt.
        OSError: If it can't be written.
    """
    index = index_of(folder)
    old = extended(files.read_text(index, MAX_NOTE_BYTES), "") if index.exists() else ""
    before, after = [*_LIST.split(old, 1), ""][:2]
    unnamed = [note for note in note_paths(folder) if note not in before + after]
    lines = "".join(_entry(folder, note) for note in unnamed)
    listing = f"{_BEGIN}\n{lines}{_END}\n" if lines else ""
    text = before + listing + after
    if (size := len(text.encode(errors="replace"))) > MAX_NOTE_BYTES:
        raise UsageError(
            f"{files.relative_to_cwd(index)} would have {size:,} bytes; the limit is "
            f"{MAX_NOTE_BYTES:,}. It is left as it was."
        )
    if text != old or not index.exists():
        write_file(folder, index.name, text)
    return index


def _entry(folder: Path, note: str) -> str:
    """Return a note's line in the index. One that can't be read is only named."""
    summary = ""
    with contextlib.suppress(UsageError):
        summary = _summary(note, files.read_text(folder / note, MAX_NOTE_BYTES))
    link = f"- [{printable(note)}]({quote(note, errors='replace')})"
    return f"{link}: {printable(summary)[:_SUMMARY_CHARS]}\n" if summary else f"{link}\n"


def _summary(note: str, text: str) -> str:
    if lessons := list(notes.lessons_in(note, text)):
        solved = sum(lesson.verdict == notes.SOLVED for lesson in lessons)
        return f"{pluralize(len(lessons), 'lesson')}, {solved} from solved runs"
    if header := front_matter(text):
        parts = (header.get(key) for key in ("title", "applies_when", "task_language"))
        return ". ".join(part for part in parts if isinstance(part, str) and part)
    return next((line.lstrip("#-* ") for line in text.splitlines() if line.strip()), "")
