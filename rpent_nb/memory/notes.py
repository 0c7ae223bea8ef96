"""Lessons in a Markdown note. Each is a list item with its verdict first, and its sources below.

    - [not solved] Closing the fingers at the rim lets the bowl slip.
      Source: runs/bowl/attempt-1 (libero_goal task 8 seed 0, attempt 1, not solved) #5c1e07a9b3d2

Other text in a note is left as it is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.memory.folder import MAX_NOTE_BYTES, extended, parts_of, with_any_spaces, write_file
from rpent_nb.memory.sources import ID_PATTERN, LessonSource
from rpent_nb.record.result import format_success

SUFFIXES = (".md", ".txt")
SOLVED = format_success(True)

_MAX_LESSON_CHARS = 20_000  # At four bytes each, they still fit in a note.
_MOST_SOURCE_LINES = 5  # After so many, a lesson only gains its first source that was solved.
_VERDICT = "|".join(map(format_success, (True, False, None)))
_LESSON = re.compile(
    with_any_spaces(
        rf"^- \[(?P<verdict>{_VERDICT})\] (?P<text>.*\n(?:  .*\n)*?)"
        rf"(?P<sources>(?:  Source: .* #{ID_PATTERN} *\n)+)"
    ),
    re.MULTILINE,
)
_SOURCE_LINE = re.compile(with_any_spaces(rf" *Source: .* #({ID_PATTERN}) *"))
_BULLET = re.compile(r"(?:[-*+]|[0-9]+[.)])\s+")
_OWN_VERDICTS = re.compile(rf"^(\s*(?:[-*+]\s+)?)(?:\[(?:{_VERDICT})\]\s*)+", re.I | re.MULTILINE)
_FENCE = re.compile(r"\s*(?:```|~~~)")


@dataclass(frozen=True)
class Lesson:
    """One lesson of a memory.

    Attributes:
        note: The path of its note, within the memory.
        text: What the planner wrote.
        verdict: `solved` if the simulator found that of any run that wrote it, and otherwise
            `not solved` or `verdict unknown`.
        sources: The ids of those runs, which are keys of `Memory.sources`.
    """

    note: str
    text: str
    verdict: str
    sources: tuple[str, ...]


def key_of(text: str) -> str:
    """Return what duplicates of a lesson share: they differ only in case, spaces and full stops."""
    return " ".join(text.casefold().split()).rstrip(".!")


def split_lessons(text: str) -> list[str]:
    """Split what a planner wrote into lessons: one for each paragraph or list item.

    A heading or a code block stays with its paragraph. Any verdicts and sources are taken out,
    since only the simulator gives those.
    """
    lessons: list[list[str]] = []
    in_code, ended = False, True
    for line in files.normalize_newlines(text).split("\n"):
        if not line.strip() or _SOURCE_LINE.fullmatch(line):
            ended = not in_code
            continue
        bullet = None if in_code else _BULLET.match(line)
        is_fence = bool(_FENCE.match(line))
        begins = not in_code and (bullet or line.startswith("#") or (ended and not is_fence))
        if not lessons or (begins and not all(old.startswith("#") for old in lessons[-1])):
            lessons.append([])
        lessons[-1].append(line[bullet.end() if bullet else 0 :].rstrip())
        in_code, ended = in_code != is_fence, False
    texts = (_OWN_VERDICTS.sub(r"\1", "\n".join(lines)).strip() for lines in lessons)
    return [
        text[start : start + _MAX_LESSON_CHARS].strip()
        for text in texts
        for start in range(0, len(text), _MAX_LESSON_CHARS)
    ]


def lessons_in(note: str, text: str) -> Iterator[Lesson]:
    """Yield the lessons in a note's text, given its path within the memory."""
    for found in _LESSON.finditer(f"{text}\n"):
        ids, verdict = tuple(_SOURCE_LINE.findall(found["sources"])), key_of(found["verdict"])
        yield Lesson(note, found["text"].replace("\n  ", "\n").strip(), verdict, ids)


def add_lesson(folder: Path, note: str, text: str, source: LessonSource) -> bool:
    """Add a lesson to a note. If the note has it already, that one gains the source.

    Doing so again changes nothing. The caller holds the memory's lock.

    Returns:
        Whether the lesson is new.

    Raises:
        UsageError: If the note can't be read.
        OSError: If it can't be written.
    """
    first = folder / note
    parts = {
        part: extended(files.read_text(part, 2 * MAX_NOTE_BYTES), "") for part in parts_of(first)
    }
    line = f"  Source: {printable(source.run)} ({printable(source.description)}) #{source.id}\n"
    for part, content in parts.items():
        for found in _LESSON.finditer(content):
            if key_of(found["text"]) == key_of(text):
                if (changed := _with_source(found, line, source)) != found[0]:
                    content = content[: found.start()] + changed + content[found.end() :]
                    write_file(folder, str(part.relative_to(folder)), content)
                return False
    indented = text.replace("\n", "\n  ")
    item = f"- [{source.verdict}] {indented}\n{line}"
    part, content = list(parts.items())[-1] if parts else (first, "")
    # A quarter is kept free for the sources that its lessons may gain.
    if content and len((content + item).encode(errors="replace")) > 0.75 * MAX_NOTE_BYTES:
        part, content = first.with_stem(f"{first.stem}-{len(parts) + 1}"), ""
    write_file(folder, str(part.relative_to(folder)), content + item)
    return True


def _with_source(found: re.Match[str], line: str, source: LessonSource) -> str:
    """Return a lesson's item with one more source, and with the best verdict among them."""
    sources = found["sources"]
    is_first_solved = source.solved and found["verdict"] != SOLVED
    has_room = sources.count("\n") < _MOST_SOURCE_LINES and len(found.string) < MAX_NOTE_BYTES * 0.9
    if f"#{source.id}" in sources or not (has_room or is_first_solved):
        return found[0]
    return f"- [{SOLVED if source.solved else found['verdict']}] {found['text']}{sources}{line}"
