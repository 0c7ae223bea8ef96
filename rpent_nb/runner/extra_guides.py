"""The guides that `--guides` and `--guides-dir` offer a planner as files."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.config.fields.pyrua import MAX_GUIDE_BYTES, guide_files
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot, Task
from rpent_nb.episode.guides import GUIDES, GUIDES_COPY, fit_guide
from rpent_nb.episode.tool_table import missing_tools
from rpent_nb.errors import StorageError
from rpent_nb.record.writer import WORKSPACE


@dataclass(frozen=True)
class ExtraGuides:
    """The guides that a run offers beside its system prompt. Most runs have none.

    Attributes:
        texts: Each guide by its file's name, without the passages on tools that the run lacks.
        options: The run's options.
    """

    texts: Mapping[str, str]
    options: Options

    @classmethod
    def read(cls, robot: Robot, task: Task, options: Options) -> Self:
        """Return the guides that the options ask for.

        Raises:
            UsageError: If a file of `guides_dir` is unreadable, too large or not text.
        """
        if options.guides_dir:
            paths = guide_files(options.guides_dir)
            texts = {path.name: files.read_text(path, MAX_GUIDE_BYTES) for path in paths}
        elif options.guides:
            texts = {"robot.md": f"{robot.guide(task)}\n"}
        else:
            return cls({}, options)
        missing, hidden = missing_tools(robot, options), options.hide_success
        fitted = {n: fit_guide(text, missing, hide_success=hidden) for n, text in texts.items()}
        return cls(fitted, options)

    @property
    def hashed_texts(self) -> dict[str, str]:
        """Each guide, by the key under which `Result.hashes` has its hash."""
        return {f"{GUIDES}/{printable(name)}": text for name, text in self.texts.items()}

    def for_prompt(self, tools: Collection[str]) -> str:
        """Return what to append to the system prompt's guide: where the files are, or their text.

        Args:
            tools: The names of the run's tools. A model that can't read a file gets the text.
        """
        if not self.texts:
            return ""
        if self.options.runs_code:
            how = "with `open` in your code"
        elif self.options.policy_mode == "tools" and "read_text_file" in tools:
            how = "with `read_text_file`"
        elif self.options.guides_dir:
            return "".join(f"\n\n{text.strip()}" for text in self.texts.values())
        else:
            return ""  # The prompt has the robot's guide already.
        names = ", ".join(f"`{path}`" for path in self.hashed_texts)
        if self.options.guides_dir:
            return f"\n\n# Guides\n\nThese hold further advice. You may read them {how}: {names}."
        return f"\n\n# Guides\n\nThe advice above is also in {names}, which you may read {how}."

    def install(self, directory: Path) -> None:
        """Write the guides in a run directory, and for code in its workspace too.

        Code can change its own copy, so the file tools read the other one.

        Raises:
            StorageError: If they can't be written.
        """
        if not self.texts:
            return
        try:
            self._write(directory / GUIDES_COPY)
            if self.options.runs_code:
                self._write(directory / WORKSPACE / GUIDES)
        except OSError as error:
            name = files.relative_to_cwd(directory)
            raise StorageError(f"Can't write the guides in {name}: {error.strerror}.") from error

    def _write(self, folder: Path) -> None:
        """Replace an earlier run's guides. Its code may have left a link, which is not followed."""
        if folder.is_dir() and not folder.is_symlink():
            shutil.rmtree(folder)
        else:
            folder.unlink(missing_ok=True)
        folder.mkdir(parents=True)
        for name, text in self.texts.items():
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
