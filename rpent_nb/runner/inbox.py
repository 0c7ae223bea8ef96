"""Follow each message from a person until the planner has heard it, or the run ends."""

from collections.abc import Callable

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.episode.episode import Episode
from rpent_nb.record.transcript import Message


class Inbox:
    """One run's messages from a person.

    A message waits until the planner takes it, which puts it in the transcript. It has been heard
    once the planner goes on, with a reply or a call. Only then is the episode `intervened`.

    Any thread may call `post` and read `unheard`. Call the rest on the simulator thread.

    Args:
        episode: The episode that the run acts on.
        redact: Makes a text safe to save.
    """

    def __init__(self, episode: Episode, redact: Callable[[str], str]) -> None:
        self._episode, self._redact = episode, redact
        self._waiting: list[str] = []
        self._taken: list[tuple[str, Message]] = []

    @property
    def unheard(self) -> tuple[str, ...]:
        """The messages that the planner has not taken, or whose request never got a reply."""
        return tuple(self._waiting)

    def post(self, text: str) -> None:
        """Leave a message."""
        self._waiting.append(replace_surrogates(text))

    def take(self) -> list[str]:
        """Move the waiting messages to the transcript, and return them."""
        texts = list(self._waiting)
        del self._waiting[: len(texts)]
        for text in texts:
            message = self._episode.transcript.add(
                role="user", text=self._redact(text), author="person"
            )
            self._taken.append((text, message))
        return texts

    def confirm(self) -> None:
        """Record that the planner has heard the messages that it took."""
        if self._taken:
            self._taken.clear()
            self._episode.note_intervention("was heard")

    def take_back(self) -> None:
        """Count the taken messages as unheard, because the request that had them got no reply."""
        self._waiting[:0] = [text for text, _ in self._taken]
        for _, message in self._taken:
            self._episode.transcript.mark_unheard(message)
        self._taken.clear()
