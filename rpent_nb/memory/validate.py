"""Find what is wrong with a memory folder's files."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from rpent_nb._util import files
from rpent_nb._util.plugins import load_hook
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.memory import functions, inbox, index, notes, snapshot
from rpent_nb.memory.drafts import Draft
from rpent_nb.memory.folder import FUNCTIONS, INBOX, MAX_NOTE_BYTES, PLANS, index_of, is_internal
from rpent_nb.memory.sources import MAX_JSON_BYTES, LessonSource, SourceList

_LINK = re.compile(r"\]\((?![a-z]+:|#)([^)#\s]+)[^)]*\)")


def find_problems(folder: Path) -> Iterator[str]:
    """Yield a sentence for each fault in a memory's notes, index, plans, code and drafts."""
    sources = None
    try:
        sources = SourceList.read(folder).sources
    except UsageError as error:
        yield str(error)
    drafts = [path for place in inbox.places(folder) for path in inbox.draft_files(place)]
    for path in (*snapshot.published_files(folder), *drafts):
        relative, name = path.relative_to(folder), files.relative_to_cwd(path)
        try:
            if path in drafts:
                Draft.read(path)
            elif snapshot.is_copied(relative) and not is_internal(relative):
                _check_file(folder, path, sources)
        except UsageError as error:
            yield str(error) if name in str(error) else f"{name}: {error}"
    for path in sorted(folder.glob(f"{INBOX}/*/*.md")):
        yield f"{files.relative_to_cwd(path)}: RPent's draft has no verdict. Merge it with RPent."


def _check_file(folder: Path, path: Path, sources: Mapping[str, LessonSource] | None) -> None:
    """Raise `UsageError` for the first fault in a published file."""
    relative, suffix = path.relative_to(folder), path.suffix.lower()
    name = files.relative_to_cwd(path)
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError("It is a link that leads out of the memory, so no planner can read it.")
    if suffix in notes.SUFFIXES:
        text = files.read_text(path, MAX_NOTE_BYTES, name)
        _check_note(path, text, sources)
        if path == index_of(folder):
            _check_links(folder, text)
    elif relative.match(f"{PLANS}/*/*.json"):
        load_hook("plan_library").read_plan(path)
    elif relative.match(f"{FUNCTIONS}/*.py"):
        functions.parse(files.read_text(path, MAX_JSON_BYTES, name), name)
    elif suffix in (".json", ".jsonl"):
        text = files.read_text(path, MAX_JSON_BYTES, name)
        for number, part in enumerate([text] if suffix == ".json" else text.split("\n"), 1):
            try:
                json.loads(part.strip() or "null")
            except (ValueError, RecursionError) as error:
                where = "It" if suffix == ".json" else f"Line {number}"
                raise UsageError(f"{where} is not valid JSON: {error}.") from None


def _check_note(path: Path, text: str, sources: Mapping[str, LessonSource] | None) -> None:
    if (named := index.front_matter(text).get("id", path.stem)) != path.stem:
        raise UsageError(f"Its id, {short_repr(named)}, is not its file's name.")
    for lesson in notes.lessons_in(path.name, text) if sources is not None else ():
        known = [sources[one] for one in lesson.sources if sources and one in sources]
        if not known:
            raise UsageError(f"The lesson {short_repr(lesson.text)} has no known source.")
        if lesson.verdict == notes.SOLVED and not any(source.solved for source in known):
            raise UsageError(f"The lesson {short_repr(lesson.text)} is from no solved run.")


def _check_links(folder: Path, text: str) -> None:
    if missing := [
        link for link in _LINK.findall(text) if not os.path.exists(folder / unquote(link))
    ]:
        raise UsageError(f"It links to what is not there: {short_repr(', '.join(missing), 400)}.")
