"""Read text files in common encodings, write files atomically, and hash files and folders."""

import codecs
import contextlib
import hashlib
import json
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.errors import UsageError, short_repr

Model = TypeVar("Model", bound=BaseModel)

PARTIAL_NAME = re.compile(r"\.\d+-\d+\.partial")
"""Matches the temporary file that `write_atomically` leaves behind if its process is killed."""
LOCK = ".rpent-lock"
"""The name of the lock file in a folder that several writers share."""


def is_bookkeeping(path: Path) -> bool:
    """Return whether a path is a lock or temporary file, and so not part of a folder's content."""
    return path.name.lower() == LOCK or bool(PARTIAL_NAME.fullmatch(path.name))


def write_atomically(path: Path, content: bytes) -> None:
    """Create or replace a file in one step, so that a reader never sees half of it."""
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def make_parent(path: Path) -> None:
    """Make the folder that a file is to be written in, unless it exists. Raises `OSError`."""
    with contextlib.suppress(FileExistsError):  # Writing the file then says "Not a directory".
        path.parent.mkdir(parents=True, exist_ok=True)


def copy_plain(source: Path, target: Path) -> None:
    """Copy a file or a folder, if it exists. Symbolic links and unreadable files are skipped."""
    for path in plain_paths(source):
        if path.is_dir():
            (target / path.relative_to(source)).mkdir(exist_ok=True)
        else:
            shutil.copyfile(path, target / path.relative_to(source))


def plain_paths(source: Path) -> Iterator[Path]:
    """Yield the files and folders that `copy_plain` copies, each folder before its content."""
    pending = [source]
    for path in pending:
        if os.path.islink(path) or not os.access(path, os.R_OK):
            continue
        if path.is_dir():
            yield path
            pending += path.iterdir()
        elif path.is_file():
            yield path


def can_make(folder: Path) -> bool:
    """Return whether the permissions allow a folder to be made or written to. Nothing is made."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def read_text(path: Path, max_bytes: int, name: str | None = None) -> str:
    """Read a UTF-8 or UTF-16 file, with any byte-order mark and line ending.

    Args:
        path: The file.
        max_bytes: Larger files are refused without being read.
        name: What error messages call the file. By default, its path.

    Raises:
        UsageError: If the file is missing, unreadable, too large or not text.
    """
    name = name or str(path)
    try:
        if not path.is_file():
            raise UsageError(f"No file {name}.")
        if (size := path.stat().st_size) > max_bytes:
            raise UsageError(f"{name} has {size:,} bytes; the limit is {max_bytes:,}.")
        raw = path.read_bytes()
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"Can't read {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not UTF-8 text: see byte {error.start}.") from error
    return normalize_newlines(text)


def normalize_newlines(text: str) -> str:
    """Return a text with Unix line endings and no byte-order mark, as `read_text` would."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def any_case(path: Path) -> Path:
    """Return `path` or, if it is missing, a sibling whose name differs only in letter case."""
    others = () if path.exists() else path.parent.iterdir()
    return next((other for other in others if other.name.lower() == path.name.lower()), path)


def parse_versioned(text: str, name: str, version: int | None) -> dict[str, Any]:
    """Parse a JSON object, and check its `schema_version`.

    Args:
        text: The JSON text.
        name: What error messages call the file.
        version: The newest version that can be read, or None for a format that has no version.

    Raises:
        UsageError: If the text is not a JSON object of that version or an earlier one.
    """
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}.") from error
    found = content.get("schema_version") if isinstance(content, dict) else None
    if version is None and not isinstance(content, dict):
        raise UsageError(f"{name} holds {short_repr(content)}, not a JSON object.")
    if version is not None and found not in range(1, version + 1):
        advice = (
            " Upgrade rpent-nb to read it." if isinstance(found, int) and found > version else ""
        )
        raise UsageError(f"{name} has schema_version {short_repr(found)}, not {version}.{advice}")
    return dict(content)


def read_model(
    kind: type[Model], path: Path, max_bytes: int, version: int | None, fault: str
) -> Model:
    """Read a versioned JSON file into a pydantic model.

    Args:
        kind: The model's class.
        path: The file.
        max_bytes: Larger files are refused.
        version: The newest `schema_version` that can be read, or None if the format has none.
        fault: Completes "<file> is ..." in the error for invalid content.

    Raises:
        UsageError: If the file can't be read, or its content is invalid.
    """
    name = relative_to_cwd(path)
    content = parse_versioned(read_text(path, max_bytes), name, version)
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise UsageError(f"{name} is {fault}: {format_validation_error(error)}") from None


def digest(text: str) -> str:
    """Return the SHA-256 of a text, in hex."""
    return hashlib.sha256(text.encode()).hexdigest()


def files_in(folder: Path) -> list[Path]:
    """Return a folder's files at any depth, sorted, without lock and temporary files."""
    return sorted(p for p in folder.rglob("*") if not is_bookkeeping(p) and p.is_file())


def read_files(folder: Path, paths: Iterable[Path], max_bytes: int) -> dict[str, bytes]:
    """Return the contents of a folder's files, by relative path. Links out of it are skipped.

    Raises:
        UsageError: If they have over `max_bytes` together, or one can't be read.
    """
    contents = {}
    size = 0
    for path in paths:
        try:
            if (size := size + path.stat().st_size) > max_bytes:
                raise UsageError(f"{relative_to_cwd(folder)} has over {max_bytes:,} bytes.")
            if path.resolve().is_relative_to(folder.resolve()):
                contents[path.relative_to(folder).as_posix()] = path.read_bytes()
        except OSError as error:
            raise UsageError(f"Can't read {relative_to_cwd(path)}: {error.strerror}.") from error
    return contents


def digest_folder(folder: Path) -> str:
    """Return the SHA-256 of the names and contents of a folder's files, in hex."""
    return digest_files(folder, files_in(folder))


def digest_files(folder: Path, paths: Iterable[Path]) -> str:
    """Return the SHA-256 of some files' contents and their paths within a folder, in hex."""
    lines = []
    for path in paths:
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        lines.append(f"{content} {path.relative_to(folder).as_posix()!a}")
    return digest("\n".join(lines))


def relative_to_cwd(path: Path) -> str:
    """Return a path for a message: relative to the working directory, if it lies inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
