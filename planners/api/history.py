"""The messages that go to the model, with old images pruned."""

from collections.abc import Sequence

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from rpent_nb.transcript import EncodedImage

# Pruning rewrites the start of the conversation, which costs the prompt cache. So it happens in
# blocks: once more than MOST_VIEWS messages carry images, all but the last KEPT_VIEWS lose them.
MOST_VIEWS, KEPT_VIEWS = 10, 3
_PRUNED = "[older images removed]"


class History:
    """A conversation that grows by one request and one reply a turn."""

    def __init__(self, system: str) -> None:
        self._system = system
        self._messages: list[ModelMessage] = []
        self._returns: list[ToolReturnPart] = []
        self._prompts: list[UserPromptPart] = []
        self._views: list[tuple[UserPromptPart, str]] = []

    def say(self, text: str, images: Sequence[EncodedImage] = ()) -> None:
        """Add a user message to the next request. It comes after all the tool results."""
        content: list[UserContent] = [text]
        for image in images:
            content += [f"{image.camera}:", BinaryContent(image.data, media_type=image.media_type)]
        self._prompts.append(UserPromptPart(content if images else text))
        if images:
            self._views.append((self._prompts[-1], text))

    def answer(self, part: ToolReturnPart, images: Sequence[EncodedImage]) -> None:
        """Add the result of the reply's next call to the next request."""
        self._returns.append(part)
        if images:
            call = f"{part.tool_name} (call {len(self._returns)} of your reply)"
            self.say(f"The cameras after {call}.", images)

    def request(self) -> list[ModelMessage]:
        """Close the next request, and return all that is to be sent."""
        if len(self._views) > MOST_VIEWS:
            # Images that the model has not seen yet stay, however many they are.
            unseen = sum(not isinstance(part.content, str) for part in self._prompts)
            while len(self._views) > max(KEPT_VIEWS, unseen):
                part, text = self._views.pop(0)
                part.content = f"{text} {_PRUNED}"
        parts: list[ToolReturnPart | UserPromptPart] = [*self._returns, *self._prompts]
        self._messages.append(ModelRequest(parts, instructions=self._system))
        self._returns, self._prompts = [], []
        return list(self._messages)

    def add_reply(self, reply: ModelResponse) -> None:
        """Add what the model said."""
        self._messages.append(reply)
