"""The conversation that the `api` and `chat` planners send, and the pruning of its images."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import xxhash

from rpent_nb.planners.common.history import Content, Turn, portable_id
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.record.transcript import ProviderReply
from rpent_nb.tools.argument_limit import MAX_CALL_ID_CHARS
from rpent_nb.tools.schema import ToolSchema

_BASE64_GROWTH = 4 / 3
_USABLE_FRACTION = 0.9  # The share of a request's bytes for images. The rest is for text.


@dataclass
class RequestLimits:
    """The most images and bytes that one request may hold. None means no known limit."""

    images: int | None = None
    bytes: int | None = None


def hash_setup(system: str, tools: Sequence[ToolSchema], *more: object) -> xxhash.xxh3_128:
    """Start a hash of the system prompt and tools, to which some models bind their reasoning.

    Args:
        system: The system prompt.
        tools: The schemas of the tools.
        *more: Any other JSON values that the reasoning depends on.

    Returns:
        A hasher, which the caller may update with the turns that follow.
    """
    return xxhash.xxh3_128(json.dumps([system, [*map(dataclasses.asdict, tools)], *more]).encode())


class Conversation:
    """The turns of a run, append-only until a request would exceed a limit.

    At a limit, the oldest images are pruned. That rewrites the start of the conversation, which
    invalidates the prompt cache and, on some models, all earlier reasoning. To make it rare, each
    pruning removes half of the images.

    Args:
        system: The system prompt.
        tools: The schemas of the tools.
        turns: The turns so far. The list is kept, and pruning changes its items in place.
        limits: The limits on one request. They tighten when a server rejects one as too large.
        binds_reasoning: Whether the model rejects past reasoning if anything before it changed.
        log: Writes a line to the run's log.
    """

    def __init__(
        self,
        system: str,
        tools: Sequence[ToolSchema],
        turns: list[Turn],
        limits: RequestLimits,
        *,
        binds_reasoning: bool,
        log: Callable[[str], None],
    ) -> None:
        self.system = system
        self.tools = tools
        self.turns = turns
        self.limits = limits
        self.binds_reasoning = binds_reasoning
        self._log = log
        self._prefix: str | None = None
        self._call_ids = {call.id for turn in turns for call in turn.calls}
        self._pruned = 0
        # In a fork, prune as many images as the original run had pruned by this point.
        counts = [turn.native.pruned_images or 0 for turn in turns if turn.native]
        self._drop_oldest(max(counts, default=0))

    @property
    def image_count(self) -> int:
        """The number of images that the next request would contain."""
        return sum(len(content.images) for content in self._contents(self.turns))

    def unique_id(self, given: object) -> str:
        """Reserve and return a call id: the server's if it is usable and unique, or a new one."""
        # Start above any message id, because `read_turns` makes call ids from those.
        fresh_ids = map(portable_id, itertools.count(9_000_000))
        is_usable = given and len(str(given)) <= MAX_CALL_ID_CHARS
        candidates = itertools.chain([str(given)] if is_usable else [], fresh_ids)
        call_id = next(candidate for candidate in candidates if candidate not in self._call_ids)
        self._call_ids.add(call_id)
        return call_id

    def prepare_request(self) -> None:
        """Prune images to fit the limits, and drop reasoning that the model would reject."""
        if self.limits.images is not None and self.image_count > self.limits.images:
            self.prune(f"a request may have {self.limits.images}", self.limits.images)
        sizes = [len(i.data) for content in self._contents(self.turns) for i in content.images]
        if self.limits.bytes and sum(sizes) * _BASE64_GROWTH > self.limits.bytes * _USABLE_FRACTION:
            fitting = int(self.limits.bytes * _USABLE_FRACTION / _BASE64_GROWTH / max(sizes))
            self.prune(f"a request may have {self.limits.bytes:,} bytes", fitting)
        if self.binds_reasoning:
            self._check_bindings()

    def prune(self, reason: str, max_images: int) -> None:
        """Drop the oldest images, keeping about half of `max_images`.

        Up to `max_images` are kept if the latest turn has that many, since the model has not seen
        those yet.

        Args:
            reason: Why images are dropped, for the log.
            max_images: The most images that may remain.
        """
        unseen = sum(len(content.images) for content in self._contents(self.turns[-1:]))
        keep = min(max_images, max(max_images // 2, unseen))
        # Keep or drop all of a message's images together, unless the newest message alone has too
        # many.
        newest_first = (len(content.images) for content in reversed(self._contents(self.turns)))
        keep = max((n for n in itertools.accumulate(newest_first) if 0 < n <= keep), default=keep)
        if (excess := self.image_count - keep) > 0:
            self._drop_oldest(excess)
            self._log(f"pruned the {excess} oldest images, and kept {keep}: {reason}")

    def drop_reasoning(self) -> bool:
        """Stop sending the reasoning of past replies, and return whether any was being sent."""
        return self._drop_reasoning([turn for turn in self.turns if turn.native])

    def native(self, source: str, parts: list[Json]) -> ProviderReply:
        """Wrap the reply to the latest request with what a fork needs to rebuild that request.

        Args:
            source: The planner and model that produced the reply.
            parts: The reply in the provider's own format.
        """
        pruned = self._pruned or None
        return ProviderReply(source=source, parts=parts, prefix=self._prefix, pruned_images=pruned)

    @staticmethod
    def _contents(turns: Sequence[Turn]) -> list[Content]:
        """Return the tool results and user messages of these turns, oldest first."""
        contents: list[Content] = []
        for turn in turns:
            contents += [call.result for call in turn.calls]
            contents += turn.then
        return contents

    def _drop_oldest(self, count: int) -> None:
        for content in self._contents(self.turns):
            if dropped := min(count, len(content.images)):
                # Drop from the end, so that the first camera's image is the last to go.
                content.images = content.images[:-dropped]
                content.was_pruned = True
                self._pruned += dropped
                count -= dropped

    def _check_bindings(self) -> None:
        """Drop the reasoning of each reply whose recorded hash does not match what precedes it."""
        prefix = hash_setup(self.system, self.tools)
        stale = []
        for turn in self.turns:
            is_valid = bool(turn.native and turn.native.prefix == prefix.hexdigest())
            if turn.native and not is_valid:
                stale.append(turn)
            calls = [call.id for call in turn.calls]
            prefix.update(
                json.dumps([turn.text, calls, is_valid and turn.keeps_reasoning]).encode()
            )
            for content in self._contents([turn]):
                prefix.update(json.dumps([content.caption, len(content.images)]).encode())
                for image in content.images:
                    prefix.update(image.data)
        self._drop_reasoning(stale)
        self._prefix = prefix.hexdigest()

    def _drop_reasoning(self, turns: Sequence[Turn]) -> bool:
        sending = [turn for turn in turns if turn.keeps_reasoning]
        for turn in sending:
            turn.keeps_reasoning = False
        if sending:
            self._log(
                f"left out the reasoning of {len(sending)} earlier replies: it is bound to a "
                "conversation that has changed"
            )
        return bool(sending)
