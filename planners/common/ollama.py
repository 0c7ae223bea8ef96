"""Detect when Ollama truncates a prompt to fit its context, which only its token counts reveal."""

from urllib.parse import urlsplit

from rpent_nb.planners.common.conversation import Conversation
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.record.run_record import Tokens

TRUNCATION_WARNING = (
    "Ollama counted fewer tokens than were sent, so it is probably cutting the conversation to "
    "fit its context. Restart it with a larger OLLAMA_CONTEXT_LENGTH, such as 65536."
)
_DEFAULT_PORT = 11434
_MOST_CHARACTERS_PER_TOKEN = 6  # No tokenizer packs our prompts and schemas more tightly.


def is_ollama(url: str, reply_body: Json) -> bool:
    """Return whether a reply came from Ollama.

    Only its Chat Completions replies name it, so in the other protocols its port is the only sign.
    """
    is_named = reply_body.get("system_fingerprint") == "fp_ollama"
    return is_named or urlsplit(url).port == _DEFAULT_PORT


class TruncationDetector:
    """Compares the tokens that the server counted in each prompt with what was sent."""

    def __init__(self) -> None:
        self._last_image_count = 0
        self._last_input_tokens = 0

    def check(self, conversation: Conversation, tokens: Tokens) -> bool:
        """Return whether this prompt was truncated, and remember its size for the next check.

        It was truncated if it has too few tokens for its text, or fewer than the last prompt
        although it has at least as many images.

        Args:
            conversation: What was sent.
            tokens: The counts that the server reported for it.
        """
        if not (tokens.input or tokens.output):  # The server gave no counts.
            return False
        characters = len(conversation.system) + len(repr(conversation.tools))
        characters += sum(
            len(call.result.text) for turn in conversation.turns for call in turn.calls
        )
        kept_images = conversation.image_count >= self._last_image_count
        shrank = kept_images and tokens.input < self._last_input_tokens
        self._last_image_count = conversation.image_count
        self._last_input_tokens = tokens.input
        return shrank or tokens.input < characters / _MOST_CHARACTERS_PER_TOKEN
