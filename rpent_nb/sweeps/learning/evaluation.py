"""A sweep that reads a memory: the copy that it keeps, and whether it is a fair test of it."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import pluralize
from rpent_nb.memory import snapshot
from rpent_nb.memory.use import MemoryHistory, own_seed_warning
from rpent_nb.record.writer import MEMORY_COPY
from rpent_nb.sweeps.protocol import WorkerConfigs

_NAME_DIGITS = 12


def keep_copies(directory: Path, configs: WorkerConfigs) -> None:
    """Copy each frozen memory into a sweep's directory, under the first digits of its hash."""
    for config in configs.values():
        if not (contents := config.inputs.get("memory_dir")):
            continue
        copy = directory / MEMORY_COPY / config.record.hashes["memory_dir"][:_NAME_DIGITS]
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", ".", copy.parent) as scratch:
                kept = {path: data for path, data in contents.items() if snapshot.is_copied(path)}
                snapshot.write(kept, whole := Path(scratch, "memory"))
                whole.rename(copy)


def check_memories(
    configs: WorkerConfigs, fixed: Options, episodes: Mapping[str, Mapping[int, list[int]]]
) -> None:
    """Warn of a memory that was learned on the sweep's own seeds, or that explorations share.

    Args:
        configs: What a worker needs for each configuration.
        fixed: The options that choose the robot, and any task file.
        episodes: The sweep's seeds, by suite and task.

    Raises:
        UsageError: If a memory is damaged, or from a later release.
    """
    explorers: dict[Path, list[str]] = {}
    evaluated: dict[Path, None] = {}
    for name, config in configs.items():
        if (folder := config.keywords.get("memory_dir")) and config.keywords.get("explore"):
            explorers.setdefault(folder, []).append(name)
        elif folder:
            evaluated[folder] = None
    for folder, names in explorers.items():
        MemoryHistory(folder)
        if len(names) > 1:
            warnings.warn(
                f"{', '.join(names)} all explore into {files.relative_to_cwd(folder)}, and so "
                "learn from each other. To compare them, give each a memory_dir of its own.",
                stacklevel=4,
            )
    for folder in evaluated:
        if seen := _learned_on(MemoryHistory(folder), fixed, episodes):
            words = f"{pluralize(len(seen), 'episode')} of this sweep, such as {seen[0]}"
            warnings.warn(own_seed_warning(folder, words), stacklevel=4)


def _learned_on(
    history: MemoryHistory, fixed: Options, episodes: Mapping[str, Mapping[int, list[int]]]
) -> list[str]:
    found = []
    for suite, tasks in episodes.items():
        for task, seeds in tasks.items():
            options = fixed.model_copy(update={"suite": suite, "task": task, "seed": seeds[0]})
            own = history.learned_on(*find_task(options), seeds)
            found += [f"{suite} task {task} seed {seed}" for seed in own]
    return found
