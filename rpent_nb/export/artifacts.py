"""Write the file that a run leaves in code mode: `episode.ipynb`, or `policy.py` if generated."""

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError
from rpent_nb.export.notebook import episode_notebook
from rpent_nb.export.policy_file import find_program
from rpent_nb.record.reader import RunReader
from rpent_nb.record.writer import NOTEBOOK, POLICY, RunWriter


def write_run_artifacts(directory: RunWriter, options: Options) -> None:
    """Write a run's notebook or policy. If that fails, log why, and remove any stale notebook."""
    path = directory.path / (NOTEBOOK if options.runs_code else POLICY)
    write = episode_notebook if options.runs_code else find_program
    try:
        files.write_atomically(path, write(RunReader(directory.path)).encode())
    except UsageError as error:
        directory.log(f"no {path.name}: {error}")
        if options.runs_code:
            path.unlink(missing_ok=True)
