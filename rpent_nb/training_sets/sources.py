"""Find the episodes of a run, a sweep, rollouts, or a folder that holds any of those."""

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.record.integrity import require_whole
from rpent_nb.record.reader import RunReader
from rpent_nb.record.writer import ATTEMPT, RESULT, SWEEP, TRACE
from rpent_nb.run_list.reading import read_folder
from rpent_nb.sweeps.manifest import RolloutEntry
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.store import is_finished
from rpent_nb.training_sets.selection import Selection
from rpent_nb.training_sets.source_episode import ForkPoint, SourceEpisode


def find_episodes(source: Path, selection: Selection) -> list[SourceEpisode]:
    """Return the episodes under `source`, in an order that depends only on their names.

    Those that have not run or are damaged go to `selection` instead.

    Raises:
        UsageError: If `source` holds no run, or the settings name a branch or a configuration that
            it lacks.
    """
    settings, shown = selection.settings, relative_to_cwd(source)
    if not os.path.isdir(source):
        raise UsageError(f"No folder {shown}. Give a run, a sweep, or a folder of them.")
    is_sweep = os.path.lexists(source / SWEEP)
    is_run = any(os.path.lexists(source / name) for name in (RESULT, ATTEMPT, TRACE))
    if settings.branch is not None and not is_run:
        raise UsageError(f"--branch is for one run, and {shown} is none.")
    if settings.config is not None and not is_sweep:
        raise UsageError(f"--config is for a sweep or rollouts, and {shown} is neither.")
    if is_sweep:
        return list(_in_sweep(Sweep(source), Path(), selection))
    if is_run:
        return [_read_run(source, source.resolve().name, settings.branch)]
    if not (entries := read_folder(source)):
        raise UsageError(f"Nothing to export: {shown} holds no run and no sweep.")
    if (pattern := settings.pattern) is not None:
        entries = [entry for entry in entries if _lies_under(entry.name, pattern)]
        if not entries:
            raise UsageError(f"No run in {shown} fits --pattern {short_repr(pattern)}.")
    found: list[SourceEpisode] = []
    for entry in sorted(entries, key=lambda entry: entry.name):
        sweep = None
        with selection.reading(entry.name):
            if entry.kind == "run":
                found.append(_read_run(entry.directory, entry.name, None))
            else:
                sweep = Sweep(entry.directory)
        if sweep:
            found += _in_sweep(sweep, Path(entry.name), selection)
    return found


def _lies_under(name: str, pattern: str) -> bool:
    """Return whether a relative path begins with folders that fit a glob pattern."""
    parts, wanted = Path(name).parts, Path(pattern).parts
    return len(parts) >= len(wanted) and all(map(fnmatch.fnmatchcase, parts, wanted))


def _read_run(directory: Path, name: str, branch: str | None) -> SourceEpisode:
    saved = RunReader(directory)
    if is_finished(saved.result):
        require_whole(directory, saved.result)
    if branch is not None:
        saved.tree.find(branch)
    return SourceEpisode(name, directory, saved.result.storage.branch if branch is None else branch)


def _in_sweep(sweep: Sweep, within: Path, selection: Selection) -> Iterator[SourceEpisode]:
    config = selection.settings.config
    if config is not None and config not in sweep.configs:
        raise UsageError(unknown_name_message("configuration", config, sweep.configs))
    for record in sweep.records:
        entry = record.entry
        if config not in (None, entry.config):
            continue
        name = (within / entry.folder).as_posix()
        if record.damage:
            selection.note_damage(name, record.damage)
        elif record.result is None:
            selection.leave_out(name, "it has not run")
        else:
            fork = None
            if isinstance(entry, RolloutEntry):
                fork = ForkPoint(sweep.output_dir, entry.source.branch, entry.at)
            yield SourceEpisode(name, record.directory, record.result.storage.branch, fork)
