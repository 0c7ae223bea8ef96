"""The file that a run in code mode leaves when it ends: its notebook, or its one program."""

from rpent_nb import files
from rpent_nb.code_mode.notebook import episode_notebook
from rpent_nb.code_mode.policy import find_program
from rpent_nb.errors import UsageError
from rpent_nb.options import Options
from rpent_nb.run_directory import NOTEBOOK, POLICY, RunDirectory
from rpent_nb.saved import SavedRun


def leave_files(directory: RunDirectory, options: Options) -> None:
    """Write it. If there can be none, the log says why, and a stale notebook is removed."""
    path = directory.path / (NOTEBOOK if options.runs_code else POLICY)
    write = episode_notebook if options.runs_code else find_program
    try:
        files.write_atomically(path, write(SavedRun(directory.path)).encode())
    except UsageError as error:
        directory.log(f"no {path.name}: {error}")
        if options.runs_code:
            path.unlink(missing_ok=True)
