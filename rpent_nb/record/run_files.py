"""Parse the text files of a run directory, and name any that is damaged."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rpent_nb._util import files
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.env.interface import EnvSpec
from rpent_nb.errors import UsageError, format_error
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import SCHEMA_VERSION, Result
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message
from rpent_nb.record.writer import ATTEMPT, RESULT, SPEC, SWEEP, TOOLS, TRACE, TRANSCRIPT
from rpent_nb.tools.schema import ToolSchema

Line = dict[str, Any]
"""One parsed line of a JSON Lines file."""

_MAX_BYTES = 2**30


def damage_error(path: Path, why: str) -> UsageError:
    """Return the error for a file of a run directory that is not as it was written."""
    return UsageError(f"{files.relative_to_cwd(path)} is damaged: {why}")


def read_stored_result(directory: Path) -> Result:
    """Return a run directory's result as it is stored, in any version.

    Raises:
        UsageError: If it is not a run directory, or its result is damaged.
    """
    path = next((directory / n for n in (RESULT, ATTEMPT) if (directory / n).is_file()), None)
    if path is None:
        shown = files.relative_to_cwd(directory)
        hint = " It is a sweep: see rp.load_sweep." if (directory / SWEEP).is_file() else ""
        raise UsageError(f"{shown} is not a run directory: it has no {RESULT}.{hint}")
    text = files.read_text(path, _MAX_BYTES)
    content = files.parse_versioned(text, files.relative_to_cwd(path), SCHEMA_VERSION)
    try:
        return Result.model_validate({**content, "output_dir": directory})
    except ValidationError as error:
        raise damage_error(path, format_validation_error(error)) from None


class RunFiles:
    """The text files of a run directory in the current format, as far as its result covers them.

    Each method reads its file, and raises `UsageError` if that is damaged.

    Args:
        stored: The directory's result, from `read_stored_result`.
    """

    transcript_name = TRANSCRIPT

    def __init__(self, stored: Result) -> None:
        self._stored = stored

    def result(self) -> Result:
        """Return the result, with every field of the current format."""
        return self._stored

    def tree(self, images_of: Callable[[Line], Mapping[str, Any]]) -> CallTree:
        """Return the calls of every branch. `images_of` gives the images of a line's result."""
        lines = self._trace_lines()
        calls: dict[int, CallRecord] = {}
        try:
            for line in lines:  # A later line with the same id replaces the earlier one.
                inherited = {} if line["parent"] is None else calls[line["parent"]].model_edits
                line.setdefault("model_edits", inherited)
                calls[line["id"]] = CallRecord.from_json(line, images_of(line))
            if missing := [head for head in self._stored.storage.last_calls if head not in calls]:
                why = f"call {missing[0]}, or one before it, is missing or torn."
                raise self._damaged(TRACE, why)
            self._require_all(TRACE, lines)
            return CallTree(self._stored.storage, calls.values())
        except (KeyError, TypeError, ValidationError) as error:
            raise self._damaged(TRACE, f"a call is incomplete ({format_error(error)}).") from error

    def messages(self) -> tuple[list[Message], bool]:
        """Return the transcript, and whether it is whole. Only its last line may be lost."""
        lines = self._lines(TRANSCRIPT)
        missing = self._count(TRANSCRIPT) - len(lines)
        if missing > 1:
            self._require_all(TRANSCRIPT, lines)
        by_id: dict[str, Line] = {}
        for line in lines:  # A later line with the same id adds to the earlier one.
            by_id.setdefault(str(line.get("id")), {}).update(line)
        if list(by_id) != [str(number) for number in range(len(by_id))]:
            raise self._damaged(TRANSCRIPT, "a message is missing or out of place.")
        return self._validate_messages(by_id.values()), not missing

    def tools(self) -> list[ToolSchema]:
        """Return the tools' schemas, in the order of their ids."""
        self._require_all(TOOLS, lines := self._lines(TOOLS))
        try:
            return TypeAdapter(list[ToolSchema]).validate_python(lines)
        except ValidationError as error:
            raise self._damaged(TOOLS, format_validation_error(error)) from None

    def spec(self) -> EnvSpec | None:
        """Return the robot's spec, or None if this format has none."""
        try:
            return TypeAdapter(EnvSpec).validate_json(self._text(SPEC))
        except ValidationError as error:
            raise self._damaged(SPEC, format_validation_error(error)) from None

    def _trace_lines(self) -> list[Line]:
        return self._lines(TRACE)

    def _validate_messages(self, items: Any) -> list[Message]:
        try:
            return [Message.model_validate({**item, "id": n}) for n, item in enumerate(items)]
        except (ValidationError, TypeError) as error:
            raise self._damaged(self.transcript_name, format_error(error)) from error

    def _lines(self, name: str) -> list[Line]:
        """Parse the lines of a JSON Lines file that the result counts, or as many as it has."""
        if not self._count(name):
            return []
        texts = self._text(name).split("\n")
        numbered = [(number, text) for number, text in enumerate(texts, 1) if text.strip()]
        lines = []
        for number, text in numbered[: self._count(name)]:
            try:
                lines.append({**json.loads(text)})
            except (ValueError, TypeError, RecursionError):
                if number < len(texts):  # Otherwise the file was cut in this line.
                    raise self._damaged(name, f"line {number} is not valid JSON.") from None
        return lines

    def _count(self, name: str) -> int:
        return self._stored.storage.lines.get(name, 0)

    def _require_all(self, name: str, lines: list[Line]) -> None:
        if len(lines) < self._count(name):
            raise self._damaged(name, f"it has {len(lines)} of its {self._count(name)} lines.")

    def _text(self, name: str) -> str:
        return files.read_text(self._stored.output_dir / name, _MAX_BYTES)

    def _damaged(self, name: str, why: str) -> UsageError:
        return damage_error(self._stored.output_dir / name, why)
