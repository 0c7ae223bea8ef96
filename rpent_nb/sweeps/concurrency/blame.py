"""Find the episode that kills its workers, at little cost to those that run beside it."""

from collections import Counter
from collections.abc import Collection, MutableMapping

from rpent_nb.sweeps.manifest import Entry

# How many deaths an episode may be present at before its group is halved. The second number
# applies when another episode was on a simulator thread, and so is the likelier cause.
_FREE_DEATHS = 1
_FREE_DEATHS_WITH_SUSPECT = 3


class Blame:
    """Decides which episode a worker's death counts against, and sets suspects apart.

    A death counts only against an episode that had the worker to itself. Otherwise, those that were
    using a scene get a worker of their own. If deaths go on, the rest run in ever smaller groups.

    Args:
        group_limits: The most episodes that an episode's worker may have. This lowers them.
    """

    def __init__(self, group_limits: MutableMapping[Entry, int]) -> None:
        self._group_limits = group_limits
        self._deaths = Counter[Entry]()

    def note_death(
        self, present: Collection[Entry], busy: Collection[Entry], resumable: Collection[Entry]
    ) -> list[Entry]:
        """Return the episodes for which a worker's death is an error.

        Args:
            present: The worker's episodes.
            busy: Those that were using or loading a scene.
            resumable: Those with replies to keep. Their first death is put down to the machine.
        """
        self._deaths.update(present)
        if len(present) == 1:
            (entry,) = present
            return [] if entry in resumable and self._deaths[entry] == 1 else [entry]
        for entry in present:
            if entry in busy:
                self.set_apart(entry)
            elif self._deaths[entry] > (_FREE_DEATHS_WITH_SUSPECT if busy else _FREE_DEATHS):
                self._group_limits[entry] = len(present) // 2
        return []

    def set_apart(self, entry: Entry) -> None:
        """Give an episode a worker of its own from now on."""
        self._group_limits[entry] = 1
