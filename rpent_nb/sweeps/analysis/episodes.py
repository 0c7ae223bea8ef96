"""An episode's diagnosis and tool errors, read when first needed, and two episodes compared."""

import contextlib
import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from rpent_nb.diagnosis import stored
from rpent_nb.diagnosis.findings import Cause, Diagnosis
from rpent_nb.errors import UsageError, format_error, pluralize
from rpent_nb.record.branches import Comparison
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis import calls
from rpent_nb.sweeps.store import Record

CAUSES: tuple[str, ...] = get_args(Cause)
UNDIAGNOSED = "undiagnosed"
"""What a failed episode is counted under while it has no diagnosis."""

_MOST_FAULTS_IN_A_ROW = 3  # After so many, a task's scene is taken to be one that can't be loaded.


class EpisodeAnalysis:
    """What went wrong in one episode of a sweep. Only `diagnose` loads a scene, and nothing writes.

    Args:
        record: The episode's record.

    Attributes:
        record: The episode's record.
        problem: Why its diagnosis could not be worked out, if that was tried in vain.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        self.problem: str | None = None
        self._drawn: bytes | None = None

    @functools.cached_property
    def diagnosis(self) -> Diagnosis | None:
        """The diagnosis, if the outcome is `failed` and one is stored or has been worked out."""
        found = stored.read(self.record.directory) if self.record.outcome == "failed" else None
        return found if found and found.cause else None

    @property
    def cause(self) -> str | None:
        """What a failed episode is counted under: its cause, or `undiagnosed`. Else None."""
        if self.record.outcome != "failed":
            return None
        return self.diagnosis.cause if self.diagnosis else UNDIAGNOSED

    @property
    def claims_success(self) -> bool:
        """Whether the planner said `success` in an episode that was solved or failed."""
        result, is_judged = self.record.result, self.record.outcome in ("solved", "failed")
        return is_judged and result is not None and result.finish_status == "success"

    @property
    def false_claim(self) -> bool:
        """Whether the planner said `success`, although the goal never held."""
        return self.claims_success and self.record.outcome == "failed"

    @property
    def has_run(self) -> bool:
        """Whether the episode has run, and is not damaged."""
        return self.record.outcome not in ("damaged", "not_run")

    @functools.cached_property
    def tool_errors(self) -> list[tuple[str, str]] | None:
        """Each tool error's tool and message. None if the episode has no calls that can be read."""
        if self.has_run and self.record.result:
            with contextlib.suppress(UsageError):
                errors = filter(self._is_own, calls.read_tool_errors(self.record.result))
                return [(call.tool, call.error or "") for call in errors]
        return None

    def picture(self) -> bytes | None:
        """Return a JPEG of the moment at which it went wrong, or None if there is none."""
        return self._drawn or stored.picture(self.record.directory)

    def diagnose(self) -> None:
        """Work out the diagnosis and its picture, or note the `problem`. It may load the scene."""
        try:
            saved = SavedRun(self.record.directory)
            self.diagnosis = diagnosis = saved.diagnose()
        except Exception as error:  # A robot's plug-in may raise anything as it loads.
            self.problem = format_error(error)
            return
        with contextlib.suppress(Exception):  # A machine that can't draw still gets the cause.
            state = saved.last_row if diagnosis.state is None else diagnosis.state
            self._drawn = stored.draw(EpisodeView(saved).frame(state, on_copy=False))

    def _is_own(self, call: calls.EpisodeCall) -> bool:
        """Return whether this episode made a call, and did not inherit it as a rollout does."""
        return True


def diagnose_missing(episodes: Iterable[EpisodeAnalysis]) -> str:
    """Diagnose the failed episodes that have no diagnosis, loading each scene once.

    An episode is tried only once.

    Returns:
        A message about those that could not be diagnosed now. It is empty if there are none.
    """

    def scene(episode: EpisodeAnalysis) -> tuple[str, int, str]:
        result = episode.record.result
        return *episode.record.entry.scene, (result and result.robot_model) or ""

    missing = [one for one in episodes if one.cause == UNDIAGNOSED and one.problem is None]
    for _, group in itertools.groupby(sorted(missing, key=scene), scene):
        problems: list[str] = []
        for episode in group:
            if len(problems) < _MOST_FAULTS_IN_A_ROW:
                episode.diagnose()
                problems = [*problems, episode.problem] if episode.problem else []
            else:
                episode.problem = problems[-1]
    if not (left := [episode for episode in missing if episode.problem]):
        return ""
    return (
        f"{pluralize(len(left), 'failed episode')} could not be diagnosed. "
        f"The first is {left[0].record.entry}. {left[0].problem}"
    )


@dataclass(frozen=True, repr=False)
class EpisodeComparison(Comparison):
    """One episode under two configurations, as `Sweep.side_by_side` returns it.

    A notebook shows the two side by side, with pictures, from the first call that differs.

    Attributes:
        one: The episode under the first configuration. Its `name` is that configuration's.
        other: The episode under the second.
        shared: How many calls the two begin with that are alike.
        runs: The two saved runs.
        diagnoses: The diagnosis of each, or None unless it failed and could be diagnosed.
    """

    runs: tuple[SavedRun, SavedRun]
    diagnoses: tuple[Diagnosis | None, Diagnosis | None]

    def __repr__(self) -> str:
        episode = self.runs[0].result.episode
        lines = [f"<Comparison of {episode} after {pluralize(self.shared, 'shared call')}>"]
        for branch, diagnosis in zip((self.one, self.other), self.diagnoses, strict=True):
            lines.append(f"{branch.name}: {branch.summary}")
            if diagnosis:
                lines.append(f"    {diagnosis.cause}: {diagnosis.summary}")
            lines += branch.trace.lines()[self.shared :]
        return "\n".join(lines)
