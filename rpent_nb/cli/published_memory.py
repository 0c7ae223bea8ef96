"""`rpent memory sync`: fetch a published memory, without running anything."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.config.options import Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError
from rpent_nb.memory.hub import with_published_memory
from rpent_nb.memory.hub.profile import default_repo

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar

_OPTIONS = ("robot", "memory_repo", "memory_version", "planner", "model", "reasoning_effort")


def add_sync_command(grammar: "Grammar", group: Any) -> None:
    """Add `sync` to a group of commands.

    Args:
        grammar: The grammar.
        group: A group from its `add_group`.
    """
    from rpent_nb.cli.parser import add_options  # That module imports this one.

    parser = grammar.add("sync", sync, group)
    add_options(parser, _OPTIONS)
    parser.add_argument("--revision", help="The dataset's branch, tag or commit. Default: main.")
    parser.add_argument("--output-dir", type=typed_path, help="A new folder to copy it to.")


def sync(revision: str | None = None, output_dir: Path | None = None, **keywords: Any) -> int:
    """Fetch a published memory, and print its folder."""
    if output_dir and os.path.lexists(output_dir):
        raise UsageError(f"{relative_to_cwd(output_dir)} exists already. Give a new folder.")
    given = Options.given(keywords) | {"memory_profile": "hf"}
    if revision is not None:
        repo = Options.build(memory_repo=given.get("memory_repo")).memory_repo
        if repo and "@" in repo:
            raise UsageError("Give --revision or --memory-repo ID@REVISION, not both.")
        given["memory_repo"] = f"{repo or default_repo().partition('@')[0]}@{revision.strip()}"
    with contextlib.redirect_stdout(sys.stderr):  # Under IPython, progress bars go to stdout.
        found = with_published_memory(given)
    folder = found["memory_dir"]
    if output_dir:
        folder = _copy_whole(folder, output_dir.absolute())
    flags = f"--memory-repo {found['memory_repo']} --memory-version {found['memory_version']}"
    print(f"This is {flags}", file=sys.stderr)
    print(folder)
    return 0


def _copy_whole(source: Path, target: Path) -> Path:
    """Copy a folder, so that nothing appears at `target` until all of it is there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", target.parent) as scratch:
        return shutil.copytree(source, Path(scratch, "memory")).rename(target)
