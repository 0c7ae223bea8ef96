"""The memory that one run works on, the copy of it that the run keeps, and what its result says."""

import functools
import itertools
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import StorageError, UsageError
from rpent_nb.memory import snapshot
from rpent_nb.memory.attempts import Briefing
from rpent_nb.memory.use import MemoryHistory, own_seed_warning
from rpent_nb.record.run_record import MemoryUse
from rpent_nb.record.writer import MEMORY_COPY


class RunMemory:
    """Gives a run its memory folder.

    An attempt of an exploration works on its own copy, in its run directory, so that what it writes
    is not published. Any other run works on the folder itself.

    Args:
        episode: The run's episode.
        options: The run's options, as they were given.
        attempt: For an attempt, the files of its copy.
        keeps_copy: Whether any other run copies the memory into its directory. A sweep has one copy
            for all its episodes.

    Attributes:
        options: The options to run with. An attempt's `memory_dir` is its copy.
        warnings: What `open` found to warn of.

    Raises:
        UsageError: If the memory is damaged, or from a later release.
        StorageError: If an attempt's copy can't be written.
    """

    def __init__(
        self,
        episode: Episode,
        options: Options,
        attempt: snapshot.Snapshot | None = None,
        keeps_copy: bool = True,
    ) -> None:
        self._episode, self._keeps_copy, self.options = episode, keeps_copy, options
        self.warnings: list[str] = []
        if attempt is not None:
            copy = episode.writer.path / MEMORY_COPY
            try:
                snapshot.write(attempt, copy)
            except OSError as error:
                name = files.relative_to_cwd(copy)
                raise StorageError(f"Can't write {name}: {error.strerror}.") from error
            self.options = options.model_copy(update={"memory_dir": copy})
        folder = self.options.memory_dir
        self._history = MemoryHistory(folder) if folder else None

    def open(self, hashes: dict[str, str]) -> MemoryUse | None:
        """Add any memory's hash to `hashes`, queue its copy, and describe it for the result."""
        folder, sim_thread = self.options.memory_dir, self._episode.sim_thread
        if folder is None or self._history is None:
            return None
        hashes["memory"] = digest = snapshot.digest(folder)
        seed = self._episode.result.seed
        is_own_seed = bool(self._history.learned_on(sim_thread.robot, sim_thread.task, [seed]))
        use = MemoryUse(learned_on_seed=is_own_seed, privileged=self._history.privileged)
        if self.options.explore:
            briefing = Briefing.read(folder).model_dump(include={"attempt", "session", "draft"})
            return use.model_copy(update={**briefing, "copy_dir": MEMORY_COPY})
        if not self._keeps_copy:  # Its sweep warns once, too.
            return use
        if is_own_seed:
            self.warnings.append(own_seed_warning(folder, "this seed"))
        return use.model_copy(update={"copy_dir": self._keep_copy(folder, digest)})

    def _keep_copy(self, folder: Path, digest: str) -> str | None:
        """Return the name of the memory's copy. An earlier run's is used if it is the same."""
        writer = self._episode.writer
        earlier = {
            run.hashes.get("memory"): run.memory.copy_dir
            for run in self._episode.result.runs
            if run.memory and run.memory.copy_dir and not run.memory.attempt
        }
        if digest in earlier and (writer.path / earlier[digest]).is_dir():
            return earlier[digest]
        try:
            contents = snapshot.read(folder)
        except UsageError as error:
            self.warnings.append(f"The run keeps no copy of its memory. {error}")
            return None
        if not contents:
            return None
        names = (f"{MEMORY_COPY}-{n}" if n > 1 else MEMORY_COPY for n in itertools.count(1))
        name = next(name for name in names if not (writer.path / name).exists())
        writer.add(functools.partial(snapshot.write, contents, writer.path / name))
        return name


def outside_exploration(options: Options) -> Options:
    """Return the options of a run that inherited `explore`, as a fork does, but is no attempt.

    It only reads the memory, since nothing would give its lessons their verdict.
    """
    if not options.explore:
        return options
    return options.model_copy(update={"explore": False, "memory_access": "read"})
