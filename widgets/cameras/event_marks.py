"""Send a diagnosis's events to the timeline, where `front/marks.js` draws them."""

from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb.widgets.state.diagnosis_tracker import ShownDiagnosis

_Mark = tuple[int, str, str]  # A position, a kind, and the words.


class EventMarks:
    """Keeps a page's marks up to date. As an episode grows, only the new events are sent.

    Args:
        post: Sends a message to the page.
    """

    def __init__(self, post: Callable[[Mapping[str, Any]], None]) -> None:
        self._post = post
        self._shown: ShownDiagnosis | None = None
        self._events: list[_Mark] = []
        self._resend_all = False

    def start_over(self) -> None:
        """Have the next `show` send every mark, for a new page."""
        self._resend_all = True

    def show(self, shown: ShownDiagnosis) -> None:
        """Send the marks of a diagnosis, unless the page has them."""
        if self._resend_all:
            self._resend_all = False
            self._shown, self._events = None, []
        old = self._shown
        if old and old.diagnosis is shown.diagnosis and old.is_final == shown.is_final:
            return
        found = shown.diagnosis.events if shown.diagnosis else []
        events: list[_Mark] = [
            (event.position, event.kind, f"Call {event.call}, step {event.step}: {event.text}")
            for event in found
        ]
        kept = 0
        while kept < min(len(events), len(self._events)) and events[kept] == self._events[kept]:
            kept += 1
        fault = None
        if shown.fault and shown.fault.position is not None:
            fault = shown.fault.position, "fault", f"{shown.title}. {shown.fault.summary}"
        self._shown, self._events = shown, events
        message = {"kept": kept, "added": events[kept:], "fault": fault, "final": shown.is_final}
        self._post({"type": "events", **message})
