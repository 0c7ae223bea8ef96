"""The options for a task card and for extra guides, under PyRUA-Lean's names."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from rpent_nb.config.fields.base import OptionFields
from rpent_nb.config.types import Folder, FullPath, OptionInfo

MAX_GUIDES = 50
MAX_GUIDE_BYTES = 100_000  # The most that `read_text_file` reads.


def guide_files(folder: Path) -> list[Path]:
    """Return the Markdown files that lie directly in a folder, sorted, without hidden ones."""
    found = folder.glob("[!.]*.[mM][dD]")
    return sorted(path for path in found if path.is_file())


def _check_guides(folder: Path) -> Path:
    guides = guide_files(folder)
    if not 1 <= len(guides) <= MAX_GUIDES:
        raise ValueError(f"it has {len(guides)} .md files, and needs 1 to {MAX_GUIDES}")
    for guide in guides:
        if (size := guide.stat().st_size) > MAX_GUIDE_BYTES:
            raise ValueError(f"{guide.name} has {size:,} bytes; the limit is {MAX_GUIDE_BYTES:,}")
    return folder


_GuidesFolder = Annotated[Folder, AfterValidator(_check_guides)]


class PyruaFields(OptionFields):
    """The options for a task card and for extra guides."""

    # `Options.given` replaces it with the options that the card holds, so it is never recorded.
    card: Annotated[FullPath | None, OptionInfo("episode"), Field(exclude=True)] = None
    """A `card.json` from `rpent card` or PyRUA-Lean. It gives the robot, suite, task and seed."""
    guides: bool = False
    """Also offer the robot's guide as a file, `guides/robot.md`."""
    guides_dir: Annotated[_GuidesFolder | None, OptionInfo(refers_to="path")] = None
    """A folder whose `.md` files are offered as `guides/`, in place of the robot's."""
