"""Say where a run, a sweep or a folder of runs is saved, and write the line that reopens it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.run_list import RunList
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.sweeps.results import Sweep

_IMPORT = "import rpent_nb as rp"  # A restarted kernel has imported nothing.


@dataclass(frozen=True)
class SavedPlace:
    """Where something is saved.

    Attributes:
        sentence: Names the folder, or says that there is none yet.
        line: One line of Python that shows it again in a new kernel. It is empty with no folder.
    """

    sentence: str
    line: str = ""

    @classmethod
    def of_episode(cls, episode: EpisodeView, *, live: bool) -> "SavedPlace":
        """Return an episode's place. If `live`, the line opens a session that goes on from it."""
        if not (folder := episode.folder or episode.original):
            return cls("Nothing to save yet")
        name = _name(folder)
        code = f"rp.load({name!r})"
        if live and episode.has("restorable"):
            code = f"s = {code}.session(); s"
        sentence = f"Saved in {name}" if episode.folder else f"An unchanged copy of {name}"
        return cls(sentence, f"{_IMPORT}; {code}")

    @classmethod
    def of_collection(cls, subject: Sweep | RunList) -> "SavedPlace":
        """Return the place of a sweep, or of a list of runs."""
        if isinstance(subject, Sweep):
            function, name = "load_sweep", _name(subject.output_dir)
        else:
            function, name = "runs", _name(subject.folder)
        return cls(f"Saved in {name}", f"{_IMPORT}; rp.{function}({name!r})")


def _name(folder: Path) -> str:
    """Return a folder's path, as a relative one only if a restarted kernel would find it so."""
    shell: Any = get_ipython()
    has_moved = shell and Path(shell.starting_dir) != Path.cwd()
    return str(folder) if has_moved else relative_to_cwd(folder)
