"""The tab in which a person chooses the next run's planner."""

import os
from typing import get_args

from rpent_nb.config.options import Options
from rpent_nb.config.page_wording import FIELD_LABELS
from rpent_nb.errors import UsageError, for_page
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import set_class, set_text, set_visible
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state import planner_choice
from rpent_nb.widgets.state.request_route import RequestRoute, find_route

_ORACLE_OFFER = "Flash has no plan for this task. The oracle needs no plan, model or key."


class PlannerPicker(Tab):
    """Chooses the next run's planner, starting from the last run's. No API key enters a widget.

    Attributes:
        route: Where the requests go: those of the run in progress, or else those of the next.
        next_task: The suite and the task of the next run, if they are not the open episode's.
    """

    def _build(self) -> None:
        factory, wake, labels = self._factory, self._view_model.wake, FIELD_LABELS
        perceptions = get_args(Options.model_fields["perception"].annotation)
        modes = get_args(Options.model_fields["policy_mode"].annotation)
        self._inputs = {
            "planner": factory.choice(labels["planner"], (), self._change_planner),
            "model": factory.entry(labels["model"], wake),
            "perception": factory.choice(labels["perception"], perceptions, wake),
            "policy_mode": factory.choice(labels["policy_mode"], modes, wake),
        }
        for name, widget in self._inputs.items():
            widget.tooltip = Options.model_fields[name].description
        self._fields = {name: factory.labelled(widget) for name, widget in self._inputs.items()}
        self.route = RequestRoute()
        self._shown_route: tuple[dict[str, str], str] = {}, ""  # The picks, and their route.
        self.next_task: tuple[str, int] | None = None
        self._current: dict[str, str] = {}
        self._picked: dict[str, str] = {}
        self._run: int | None = None  # The hash of the run that the pickers were last set to.
        self._planner: str | None = None  # Whose model and mode the pickers show.
        self._set_aside: dict[str, dict[str, str]] = {}  # Those of the other planners.
        self._check = factory.button(
            "Check connection", self._check_connection, "Send the smallest real request"
        )
        self._check_result = factory.label("rp-found")
        self._offer = factory.label("rp-note", _ORACLE_OFFER)
        self._use_oracle = factory.button(
            "Use the oracle", self._pick_oracle, "Choose it as the planner"
        )
        self._offer_key: object = None  # What the offer's visibility was worked out from.
        self._route_key: object = None  # What `route` was worked out from.
        self.box = factory.box(
            "rp-stack",
            *self._fields.values(),
            self._offer,
            factory.box("rp-row", self._check, self._use_oracle),
            self._check_result,
        )

    @property
    def picked(self) -> dict[str, str]:
        """The text in each picker, by option name."""
        return {name: widget.value for name, widget in self._inputs.items()}

    def require_shown_route(self) -> None:
        """Raise `UsageError` if the page says wrongly where requests go, and put the page right.

        Nothing tells the panel when a cell sets a variable such as `OPENAI_BASE_URL`.
        """
        picked, shown = self._shown_route
        if picked and (now := planner_choice.route(self._view_model.session, picked).text) != shown:
            self._view_model.wake()
            raise UsageError(f"Nothing was sent, because the address has changed. {now} Try again.")

    def refresh(self) -> None:
        session, result = self._view_model.session, self._view_model.result
        run, current = session.latest_run, planner_choice.current_choice(session)
        if current != self._current or (run and hash(run) != self._run):
            self._current, self._run = current, hash(run)
            self._show(session, current)
        if (picked := self.picked) != self._picked:
            self._view_model.picked_options = self._picked = picked
            set_text(self._check_result, "")
        # A run in progress has read its variables already.
        active = self._view_model.status.active
        inputs = None if active else (picked, hash(frozenset(os.environ.items())))
        if (route_key := (self._run, inputs)) != self._route_key:
            self._route_key = route_key
            if active:
                self.route = find_route(session.last_run_options)
            else:
                self.route = planner_choice.route(session, picked)
            self._shown_route = ({} if active else picked), self.route.text
            set_visible(self._fields["model"], self.route.takes_model)
            set_visible(self._check, self.route.takes_model)
        task = self.next_task or (result.suite, result.task)
        if (offer_key := (picked, self._run, task)) != self._offer_key:
            self._offer_key = offer_key
            offered = planner_choice.needs_oracle(session, picked, task)
            set_visible(self._offer, offered)
            set_visible(self._use_oracle, offered)

    def _show(self, session: Session, choice: dict[str, str]) -> None:
        """Set the pickers to the options of the latest run."""
        self._planner = None
        self._set_aside.pop(choice["planner"], None)
        self._inputs["planner"].options = planner_choice.planner_names(session)
        for name, widget in self._inputs.items():
            widget.value = choice[name] if name in ("planner", "model") else choice[name].lower()
        self._planner = choice["planner"]

    def _pick_oracle(self) -> None:
        self._inputs["planner"].value = planner_choice.ORACLE
        self._inputs["policy_mode"].value = "tools"

    def _change_planner(self) -> None:
        """Set the old planner's model and mode aside, and bring back the new one's."""
        picked = self.picked
        planner = picked["planner"]
        self._inputs["model"].placeholder = "anthropic:NAME" if planner == "api" else "its default"
        if self._planner is None:  # `_show` is at work.
            return
        own = self._set_aside.get(planner) or planner_choice.own_choice(
            self._view_model.session, planner, picked["policy_mode"]
        )
        self._set_aside[self._planner] = {name: picked[name] for name in own}
        self._planner = planner
        for name, text in own.items():
            self._inputs[name].value = text
        self._view_model.wake()

    def _check_connection(self) -> None:
        picked = self.picked

        def job(session: Session) -> None:
            text, ok = "", False
            try:
                connection = planner_choice.check_connection(session, picked)
                text, ok = f"{connection.status}: {for_page(connection.detail)}", connection.ok
            finally:
                self._check.disabled, self._check.description = False, "Check connection"
                set_text(self._check_result, text)
                set_class(self._check_result, "rp-fault", not ok)

        self.require_shown_route()
        self._check.disabled, self._check.description = True, "Checking…"
        self._act(job, urgent=True)
