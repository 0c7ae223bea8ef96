"""The tabs in which a person chooses the planner and the task."""

from collections.abc import Sequence
from typing import get_args

from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.robot import Task
from rpent_nb.runner.registry import planner_registry
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import Widget, WidgetFactory, set_class, set_text, set_visible
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state import planner_choice

_HIDDEN_PLANNERS = {"replay", "mcp", "policy"}  # Each needs a terminal, a file or a saved run.
_ORACLE_OFFER = "Flash has no plan for this task. The oracle needs no plan, model or key."


def _labelled(factory: WidgetFactory, widget: Widget) -> Widget:
    return factory.box("rp-field", factory.label("rp-name", widget.description), widget)


class PlannerPicker(Tab):
    """Chooses the next run's planner, starting from the last run's. No API key enters a widget."""

    def _build(self) -> None:
        factory = self._factory
        wake = self._view_model.wake
        perceptions = get_args(Options.model_fields["perception"].annotation)
        modes = get_args(Options.model_fields["policy_mode"].annotation)
        self._inputs = {
            "planner": factory.choice("Planner", (), self._change_planner),
            "model": factory.entry("Model", wake),
            "perception": factory.choice("Perception", perceptions, wake),
            "policy_mode": factory.choice("Mode", modes, wake),
        }
        for name, widget in self._inputs.items():
            widget.tooltip = Options.model_fields[name].description
        self._current: dict[str, str] = {}
        self._picked: dict[str, str] = {}
        self._check = factory.button(
            "Check connection", self._check_connection, "Send the smallest real request"
        )
        self._check_result, self._address = factory.label("rp-found"), factory.label("rp-note")
        self._offer = factory.box(
            "rp-stack",
            factory.label("rp-note", _ORACLE_OFFER),
            factory.box(
                "rp-row",
                factory.button("Use the oracle", self._pick_oracle, "Choose it as the planner"),
            ),
        )
        self._offer_key: object = None  # What the offer's visibility was worked out from.
        self._address_key: object = None  # What the address on show was worked out from.
        fields = (_labelled(factory, widget) for widget in self._inputs.values())
        self.box = factory.box(
            "rp-stack",
            *fields,
            self._offer,
            self._address,
            factory.box("rp-row", self._check),
            self._check_result,
        )

    @property
    def picked(self) -> dict[str, str]:
        """The text in each picker, by option name."""
        return {name: widget.value for name, widget in self._inputs.items()}

    def refresh(self) -> None:
        if (current := planner_choice.current_choice(self._view_model.session)) != self._current:
            self._current = current
            names = {*planner_registry.names} - _HIDDEN_PLANNERS | {current["planner"]}
            self._inputs["planner"].options = sorted(names)
            for name, widget in self._inputs.items():
                widget.value = (
                    current[name] if name in ("planner", "model") else current[name].lower()
                )
        if (picked := self.picked) != self._picked:
            self._view_model.picked_options = self._picked = picked
            set_text(self._check_result, "")
        run = self._view_model.session.latest_run
        if (address_key := (picked, run and hash(run))) != self._address_key:
            self._address_key = address_key
            url = planner_choice.address(self._view_model.session, picked)
            set_text(self._address, f"Requests go to {url}" if url else "")
        if (offer_key := (address_key, self._view_model.result.episode)) != self._offer_key:
            self._offer_key = offer_key
            set_visible(self._offer, planner_choice.needs_oracle(self._view_model.session, picked))

    def _pick_oracle(self) -> None:
        self._inputs["planner"].value = planner_choice.ORACLE
        self._inputs["policy_mode"].value = "tools"

    def _change_planner(self) -> None:
        planner, model = self._inputs["planner"].value, self._inputs["model"]
        model.value = self._current["model"] if planner == self._current["planner"] else ""
        model.placeholder = "anthropic:NAME" if planner == "api" else "its default"
        self._view_model.wake()

    def _check_connection(self) -> None:
        picked = self.picked

        def job(session: Session) -> None:
            text, ok = "", False
            try:
                connection = planner_choice.check_connection(session, picked)
                text, ok = f"{connection.status}: {connection.detail}", connection.ok
            finally:
                self._check.disabled, self._check.description = False, "Check connection"
                set_text(self._check_result, text)
                set_class(self._check_result, "rp-fault", not ok)

        self._check.disabled, self._check.description = True, "Checking…"
        self._act(job, urgent=True)


class TaskPicker(Tab):
    """Chooses a task and a seed. It resets the session in place, so variables stay valid."""

    def _build(self) -> None:
        factory = self._factory
        self._robot = robot_registry.make(self._view_model.result.robot)
        self._episode = ""
        self._suites = self._robot.suites()
        self._suite = factory.choice("Suite", self._suites, self._list_tasks)
        self._task = factory.choice("Task", (), lambda: None)
        self._seed = factory.entry("Seed", lambda: None)
        self._seed.tooltip = Options.model_fields["seed"].description
        tip = "Reset the session to this task and seed. The present episode stays saved."
        self._button = factory.button("New episode", self._reset, tip, "rp-primary")
        self._loading = False
        fields = (_labelled(factory, widget) for widget in (self._suite, self._task, self._seed))
        self.box = factory.box("rp-stack", *fields, factory.box("rp-row", self._button))

    def refresh(self) -> None:
        if (result := self._view_model.result).episode != self._episode:
            self._episode = result.episode
            self._suite.options = list(dict.fromkeys([*self._suites, result.suite]))
            self._suite.value = result.suite
            self._list_tasks()
            self._task.value, self._seed.value = result.task, str(result.seed)
        self._button.disabled = self._loading or self._view_model.status.active
        self._button.description = "Loading…" if self._loading else "New episode"

    def _list_tasks(self) -> None:
        result = self._view_model.result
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
        self._view_model.wake()
        self._act(job)
