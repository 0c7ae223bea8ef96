"""The tools that every robot has: the file tools, and `finish`."""

import contextlib
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import Field

from rpent_nb._util import files
from rpent_nb.episode.guides import GUIDES_COPY, fit_guide
from rpent_nb.errors import StorageError, ToolError, short_repr
from rpent_nb.memory import folder as memory_files
from rpent_nb.record.run_record import FinishStatus
from rpent_nb.record.write_queue import is_disk_fault
from rpent_nb.record.writer import SCRATCH
from rpent_nb.tools.definition import ToolGroup, ToolOutput, tool_method

MAX_FILE_BYTES = 100_000
_MAX_ENTRIES = 500
_GUIDE_SUFFIXES = (".md", ".txt")  # Other files in a robot's guides are data, and are read whole.
_FilePath = Annotated[str, Field(max_length=250)]


class FileText(ToolOutput):
    """The output of `read_text_file`. `left_out` counts the characters beyond `max_chars`."""

    path: str
    content: str
    left_out: int | None = None


class FileWritten(ToolOutput):
    """The output of `write_text_file`. `bytes` is the file's new size."""

    path: str
    bytes: int


class Listing(ToolOutput):
    """The output of `list_dir`. `left_out` counts the entries beyond the limit."""

    entries: list[str]
    left_out: int | None = None


class Finished(ToolOutput):
    """The output of `finish`. `success` is the simulator's verdict."""

    status: FinishStatus
    summary: str
    success: bool


class FileTools(ToolGroup):
    """Tools for text files, confined to the guides, the memory and a scratch folder."""

    @tool_method(unlisted_arguments=["max_chars"])
    def read_text_file(
        self, path: _FilePath, max_chars: Annotated[int, Field(ge=0)] | None = None
    ) -> FileText:
        """Read a text file.

        Args:
            path: It begins with guides/, scratch/ or, where there is a memory, memory/.
            max_chars: Read only this much of its beginning.
        """
        target = self._locate(path)
        content = files.read_text(target, MAX_FILE_BYTES, name=short_repr(path))
        if PurePosixPath(path).parts[0] == "guides" and target.suffix.lower() in _GUIDE_SUFFIXES:
            missing, hidden = self.context.missing_tools(), self.context.options.hide_success
            content = fit_guide(content, missing, hide_success=hidden)
        shown = content[:max_chars]
        return FileText(path=path, content=shown, left_out=len(content) - len(shown) or None)

    @tool_method
    def write_text_file(self, path: _FilePath, content: str, append: bool = False) -> FileWritten:
        """Write a text file, or add to one. Files in memory/ outlive the episode.

        Other runs share memory/. You can always append there, but replace a file only if you have
        read it and nobody has changed it since.

        Args:
            path: It begins with scratch/ or, where there is a memory, memory/.
            content: The whole text, or with append the text to add.
            append: Add the text at the end, from a new line. A missing file is made.
        """
        target, roots = self._locate(path, writing=True), self._roots()
        shared = PurePosixPath(path).parts[0] == "memory"
        real = not self.context.episode.is_dry_run
        writes_memory = shared and real
        if target in roots.values():
            raise ToolError(f"{short_repr(path)} is a folder. Name a file inside it.")
        try:
            with contextlib.ExitStack() as stack:
                if writes_memory:
                    stack.enter_context(memory_files.locked(roots["memory"]))
                old = ""
                if (append or shared) and target.is_file():
                    old = files.read_text(target, MAX_FILE_BYTES, name=short_repr(path))
                replaces_text = not append and old not in ("", files.normalize_newlines(content))
                if writes_memory and replaces_text:
                    self._require_known(path, target, old)
                encoded = (memory_files.extended(old, content) if append else content).encode()
                if (size := len(encoded)) > MAX_FILE_BYTES:
                    raise ToolError(
                        f"The file would have {size:,} bytes; the limit is {MAX_FILE_BYTES:,}."
                    )
                if real:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    files.write_atomically(target, encoded)
        except OSError as error:
            kind = StorageError if is_disk_fault(error) else ToolError
            raise kind(f"Can't write {short_repr(path)}: {error.strerror}.") from error
        return FileWritten(path=path, bytes=size)

    @tool_method
    def list_dir(self, path: _FilePath = ".") -> Listing:
        """List a folder. Folders end in a slash.

        Args:
            path: The folder. The default lists the top-level ones.
        """
        if not PurePosixPath(path).parts:
            return Listing(entries=[f"{name}/" for name in self._roots()])
        folder = self._locate(path)
        if folder in self._roots().values() and not folder.exists():
            return Listing(entries=[])
        try:
            entries = [entry for entry in folder.iterdir() if not files.is_bookkeeping(entry)]
            entries = [entry for entry in entries if not self._is_internal(entry)]
            names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries)
        except OSError as error:
            raise ToolError(f"Can't list {short_repr(path)}: {error.strerror}.") from error
        return Listing(entries=names[:_MAX_ENTRIES], left_out=len(names[_MAX_ENTRIES:]) or None)

    def _require_known(self, path: str, target: Path, text: str) -> None:
        """Refuse to overwrite a file whose text is not what this branch last read or wrote."""
        calls = []
        for call in self.context.episode.branch:
            if call.tool in ("read_text_file", "write_text_file") and not call.result.error:
                with contextlib.suppress(ToolError):
                    if self._locate(call.arguments["path"]) == target:
                        calls.append(call)
        if text != memory_files.last_known(calls):
            raise ToolError(
                f"{short_repr(path)} holds text that you have not read, which would be lost. "
                "Read it and write it again with your changes, or add to it with append."
            )

    def _roots(self) -> dict[str, Path]:
        guides = self.context.guides_dir
        if self.context.options.guides_dir:
            guides = self.context.output_dir / GUIDES_COPY
        roots = {
            "guides": guides,
            "memory": self.context.options.memory_dir,
            SCRATCH: self.context.output_dir / SCRATCH,
        }
        return {name: root.resolve() for name, root in roots.items() if root}

    def _is_internal(self, path: Path) -> bool:
        """Return whether a resolved path is among the memory's drafts and sources."""
        memory = self._roots().get("memory")
        if memory is None or not path.is_relative_to(memory):
            return False
        return memory_files.is_internal(path.relative_to(memory))

    def _locate(self, path: str, *, writing: bool = False) -> Path:
        """Resolve a model's path. Raises `ToolError` if it leaves the allowed folders."""
        roots = self._roots()
        if writing:
            del roots["guides"]
            if self.context.options.memory_access == "read":
                roots.pop("memory", None)
        top, *rest = PurePosixPath(path).parts or ("",)
        if top in roots and "\0" not in path:
            try:
                target = roots[top].joinpath(*rest).resolve()
            except (OSError, RuntimeError) as error:
                raise ToolError(f"Can't follow the path {short_repr(path)}.") from error
            reserved = any(map(files.is_bookkeeping, [target, *target.parents]))
            if target.is_relative_to(roots[top]) and not (reserved or self._is_internal(target)):
                return target
        allowed = ", ".join(f"{name}/" for name in roots)
        raise ToolError(f"The path {short_repr(path)} is out of bounds. It must lie in: {allowed}.")


class FinishTool(ToolGroup):
    """The tool with which a planner ends its run."""

    @tool_method(without_success={"a result said so": "you judge the task done"})
    def finish(self, status: FinishStatus, summary: str = "") -> Finished:
        """End the run. The simulator judges success, whatever is said here.

        Args:
            status: success if a result said so; failure if the task can no longer be done; stuck
                if you are out of ideas.
            summary: What happened, in a sentence or two.
        """
        return Finished(status=status, summary=summary, success=self.context.episode.success)
