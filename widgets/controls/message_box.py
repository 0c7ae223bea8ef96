"""The box in which a person writes to the planner."""

import contextlib
import threading
from collections.abc import Iterator

from rpent_nb._util.redaction import redact
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.factory import WidgetFactory
from rpent_nb.widgets.state.view_model import ViewModel


class MessageBox:
    """Holds a message until an action takes it, and gets it back if the planner never heard it.

    Args:
        view_model: Other widgets take the message through it.
        factory: Makes the text box.

    Attributes:
        entry: The text box.
    """

    def __init__(self, view_model: ViewModel, factory: WidgetFactory) -> None:
        self._view_model = view_model
        self.entry = factory.entry("Words for the planner", self._share)
        # A notebook redraws the box from its last sent text whenever the placeholder changes.
        self.entry.continuous_update = True
        self._taking = threading.Lock()
        self._checked: tuple[EpisodeView, int] | None = None  # The last run that was seen to end.

    @contextlib.contextmanager
    def take(self) -> Iterator[str | None]:
        """Give the message, and remove it from the box unless the block fails."""
        with self._taking:
            text = self.entry.value
            yield text.strip() or None
            if text and self.entry.value.startswith(text):  # More may have been typed meanwhile.
                self.entry.value = self.entry.value.removeprefix(text).lstrip()

    def refresh(self) -> None:
        """Update the placeholder. Once a run has ended, put back what its planner never heard."""
        active = self._view_model.status.active
        self.entry.placeholder = "Tell the planner" if active else "Words for the next run"
        run = self._view_model.session.latest_run
        # A run may end before the action that began it has emptied the box. A refresh follows that.
        if run is None or not run.done or self._taking.locked():
            return
        episode = EpisodeView(run.session)
        if (ended := (episode, len(episode.result.runs))) != self._checked:
            self._checked = ended
            if lost := run.unheard:
                text = redact(" ".join(" ".join(lost).split()), run.session.options.secrets)
                self.entry.value = f"{text} {self.entry.value}".rstrip()

    def _share(self) -> None:
        """Let other widgets use the message. The box last typed in is the one that counts."""
        self._view_model.take_message = self.take
