"""Pickers for the planner and for the task."""

from collections.abc import Sequence
from typing import get_args

from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.robot import Task
from rpent_nb.runner.registry import planner_registry
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import Widget, WidgetFactory, mark, write
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state import planner_choice

_NOT_PICKED = {"replay", "mcp", "policy"}  # Each needs a terminal, a file or a saved run.


def _field(kit: WidgetFactory, widget: Widget) -> Widget:
    return kit.box("rp-field", kit.label("rp-name", widget.description), widget)


class PlannerPicker(Tab):
    """It begins from the session's last run. A key is never put in a widget."""

    def _build(self) -> None:
        kit, wake = self._kit, self._viewer.wake
        perceptions = get_args(Options.model_fields["perception"].annotation)
        modes = get_args(Options.model_fields["policy_mode"].annotation)
        self._inputs = {
            "planner": kit.choice("Planner", (), self._change_planner),
            "model": kit.entry("Model", wake),
            "perception": kit.choice("Perception", perceptions, wake),
            "policy_mode": kit.choice("Mode", modes, wake),
        }
        for name, widget in self._inputs.items():
            widget.tooltip = Options.model_fields[name].description
        self._standing: dict[str, str] = {}
        self._picked: dict[str, str] = {}
        self._check = kit.button("Check connection", self._test, "Send the smallest real request")
        self._found, self._address = kit.label("rp-found"), kit.label("rp-note")
        self._basis: object = None
        fields = (_field(kit, widget) for widget in self._inputs.values())
        self.box = kit.box(
            "rp-stack", *fields, self._address, kit.box("rp-row", self._check), self._found
        )

    @property
    def picked(self) -> dict[str, str]:
        """What the pickers say."""
        return {name: widget.value for name, widget in self._inputs.items()}

    def refresh(self) -> None:
        if (standing := planner_choice.current_choice(self._viewer.session)) != self._standing:
            self._standing = standing
            names = {*planner_registry.names} - _NOT_PICKED | {standing["planner"]}
            self._inputs["planner"].options = sorted(names)
            for name, widget in self._inputs.items():
                widget.value = (
                    standing[name] if name in ("planner", "model") else standing[name].lower()
                )
        if (picked := self.picked) != self._picked:
            self._viewer.picks = self._picked = picked
            write(self._found, "")
        run = self._viewer.session.latest_run
        if (basis := (picked, run and hash(run))) != self._basis:
            self._basis, url = basis, planner_choice.address(self._viewer.session, picked)
            write(self._address, f"Requests go to {url}" if url else "")

    def _change_planner(self) -> None:
        planner, model = self._inputs["planner"].value, self._inputs["model"]
        model.value = self._standing["model"] if planner == self._standing["planner"] else ""
        model.placeholder = "anthropic:NAME" if planner == "api" else "its default"
        self._viewer.wake()

    def _test(self) -> None:
        picked = self.picked

        def job(session: Session) -> None:
            text, ok = "", False
            try:
                found = planner_choice.check_connection(session, picked)
                text, ok = f"{found.status}: {found.detail}", found.ok
            finally:
                self._check.disabled, self._check.description = False, "Check connection"
                write(self._found, text)
                mark(self._found, "rp-fault", not ok)

        self._check.disabled, self._check.description = True, "Checking…"
        self._act(job, urgent=True)


class TaskPicker(Tab):
    """It resets the session itself, so a variable that holds the session stays right."""

    def _build(self) -> None:
        kit = self._kit
        self._robot = robot_registry.make(self._viewer.result.robot)
        self._episode = ""
        self._suites = self._robot.suites()
        self._suite = kit.choice("Suite", self._suites, self._list_tasks)
        self._task = kit.choice("Task", (), lambda: None)
        self._seed = kit.entry("Seed", lambda: None)
        self._seed.tooltip = Options.model_fields["seed"].description
        tip = "Reset the session to this task and seed. The present episode stays saved."
        self._button = kit.button("New episode", self._reset, tip, "rp-primary")
        self._loading = False
        fields = (_field(kit, widget) for widget in (self._suite, self._task, self._seed))
        self.box = kit.box("rp-stack", *fields, kit.box("rp-row", self._button))

    def refresh(self) -> None:
        if (result := self._viewer.result).episode != self._episode:
            self._episode = result.episode
            self._suite.options = list(dict.fromkeys([*self._suites, result.suite]))
            self._suite.value = result.suite
            self._list_tasks()
            self._task.value, self._seed.value = result.task, str(result.seed)
        self._button.disabled = self._loading or self._viewer.status.active
        self._button.description = "Loading…" if self._loading else "New episode"

    def _list_tasks(self) -> None:
        result = self._viewer.result
        if result.task_file and self._suite.value == result.suite:
            tasks: Sequence[Task] = [Task(result.suite, result.task, result.instruction)]
        else:
            tasks = self._robot.tasks(self._suite.value)
        self._task.options = [(f"{task.index}: {task.instruction}", task.index) for task in tasks]
        self._task.index = 0

    def _reset(self) -> None:
        seed, suite, task = self._seed.value, self._suite.value, self._task.value

        def job(session: Session) -> None:
            try:
                session.reset(Options.build(seed=seed).seed, suite=suite, task=task)
            finally:
                self._loading = False

        self._loading = True
        self._viewer.wake()
        self._act(job)
