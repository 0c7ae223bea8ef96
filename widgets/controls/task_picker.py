"""The tab in which a person chooses the task and the seed."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.config.page_wording import FIELD_LABELS
from rpent_nb.env.loading import LOADING
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.robot import Task
from rpent_nb.errors import UsageError
from rpent_nb.record.result import Result
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.session import Session
from rpent_nb.widgets.controls.tab import Tab

"""What the heading says while a new episode opens."""


@dataclass(frozen=True)
class PickedEpisode:
    """What the task pickers show. The seed is the text that was typed, which may be no number."""

    suite: str
    task: int
    seed: str

    def keywords(self) -> dict[str, Any]:
        """Return the keywords of `Session.reset`. Raises `UsageError` if the seed is invalid."""
        return {"suite": self.suite, "task": self.task, "seed": Options.build(seed=self.seed).seed}

    def is_episode_of(self, result: Result) -> bool:
        """Return whether a result has this suite, task and seed."""
        if (self.suite, self.task) == (result.suite, result.task):
            with contextlib.suppress(UsageError):
                return self.seed == str(result.seed) or self.keywords()["seed"] == result.seed
        return False

    def __str__(self) -> str:
        return f"{self.suite} task {self.task} seed {self.seed[:20] or 0}"


class TaskPicker(Tab):
    """Chooses a task and a seed. It resets the session in place, so variables stay valid."""

    def _build(self) -> None:
        factory, wake = self._factory, self._view_model.wake
        self._robot = robot_registry.make(self._view_model.result.robot)
        self._episode: EpisodeView | None = None  # The one that the pickers were last set to.
        self._suites = self._robot.suites()
        self._suite = factory.choice(FIELD_LABELS["suite"], self._suites, self._list_tasks)
        self._task = factory.choice(FIELD_LABELS["task"], (), wake)
        self._seed = factory.entry(FIELD_LABELS["seed"], wake, "0")
        self._seed.tooltip = Options.model_fields["seed"].description
        tip = "Reset the session to this task and seed. The present episode stays saved."
        self._button = factory.button("New episode", self._reset, tip, "rp-primary")
        self._loading = False
        fields = (factory.labelled(widget) for widget in (self._suite, self._task, self._seed))
        self.box = factory.box("rp-stack", *fields, factory.box("rp-row", self._button))

    @property
    def picked(self) -> PickedEpisode:
        """What the pickers show."""
        return PickedEpisode(self._suite.value, self._task.value, self._seed.value.strip())

    def revert(self) -> None:
        """Set the pickers back to the open episode."""
        self._episode = None
        self._view_model.wake()

    def refresh(self) -> None:
        view_model = self._view_model
        if view_model.episode != self._episode:
            self._episode, result = view_model.episode, view_model.result
            self._suite.options = list(dict.fromkeys([*self._suites, result.suite]))
            self._suite.value = result.suite
            self._list_tasks()
            self._task.value, self._seed.value = result.task, str(result.seed)
        loading = self._loading or view_model.doing == LOADING
        self._button.disabled = loading or view_model.status.active
        self._button.description = "Loading…" if loading else "New episode"
        for widget in (self._suite, self._task, self._seed):
            widget.disabled = loading  # The new episode would undo a change.

    def _list_tasks(self) -> None:
        result = self._view_model.result
        if result.task_file and self._suite.value == result.suite:
            tasks: Sequence[Task] = [Task(result.suite, result.task, result.instruction)]
        else:
            tasks = self._robot.tasks(self._suite.value)
        self._task.options = [(f"{task.index}: {task.instruction}", task.index) for task in tasks]
        self._task.index = 0
        self._view_model.wake()

    def _reset(self) -> None:
        picked = self.picked

        def job(session: Session) -> None:
            try:
                session.reset(**picked.keywords())
            finally:
                self._loading = False

        if not self._loading:  # A double click opens one episode.
            self._loading = True
            self._view_model.wake()
            self._view_model.act(self._parent, job, doing=LOADING)
