"""The conversation that `api` and `chat` send, kept append-only for as long as it fits."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import xxhash

from rpent_nb.planners.common.history import Content, Turn, portable_id
from rpent_nb.planners.common.llm_defaults import Json
from rpent_nb.record.transcript import ProviderReply
from rpent_nb.tools.schema import ToolSchema

_BASE64_GROWTH = 4 / 3
_USABLE_FRACTION = 0.9  # Of a request's bytes. The rest is for text.


@dataclass
class RequestLimits:
    """The most images, and the most bytes, in one request. None is no known limit."""

    images: int | None = None
    bytes: int | None = None


def hash_setup(system: str, tools: Sequence[ToolSchema], *more: object) -> xxhash.xxh3_128:
    """Begin the hash of what a model's reasoning is bound to."""
    return xxhash.xxh3_128(json.dumps([system, [*map(dataclasses.asdict, tools)], *more]).encode())


class Conversation:
    """Turns, with the oldest images pruned once a request would pass a limit.

    Pruning rewrites the start of a conversation, which costs the prompt cache, and on some models
    all earlier reasoning. So it takes half of the images at a time.

    Attributes:
        limits: They tighten when a server refuses a request for its size.
        binds_reasoning: Whether the model refuses reasoning whose request has since changed.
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
        self.system, self.tools, self.turns = system, tools, turns
        self.limits, self.binds_reasoning, self._log = limits, binds_reasoning, log
        self._prefix: str | None = None
        self._call_ids = {call.id for turn in turns for call in turn.calls}
        self._pruned = 0
        # A fork leaves out the images that its last request had left out.
        counts = [turn.native.pruned_images or 0 for turn in turns if turn.native]
        self._drop_oldest(max(counts, default=0))

    @property
    def image_count(self) -> int:
        """The images that the next request would have."""
        return sum(len(content.images) for content in self._contents(self.turns))

    def unique_id(self, given: object) -> str:
        """The server's id for a call, or a new one if that is missing or has been used."""
        spares = map(portable_id, itertools.count(9_000_000))  # Past any message's number.
        candidates = itertools.chain([str(given)] if given else [], spares)
        call_id = next(one for one in candidates if one not in self._call_ids)
        self._call_ids.add(call_id)
        return call_id

    def prepare_request(self) -> None:
        """Bring the turns within the limits, and leave out reasoning that would be refused."""
        if self.limits.images is not None and self.image_count > self.limits.images:
            self.prune(f"a request may have {self.limits.images}", self.limits.images)
        sizes = [len(i.data) for content in self._contents(self.turns) for i in content.images]
        if self.limits.bytes and sum(sizes) * _BASE64_GROWTH > self.limits.bytes * _USABLE_FRACTION:
            fitting = int(self.limits.bytes * _USABLE_FRACTION / _BASE64_GROWTH / max(sizes))
            self.prune(f"a request may have {self.limits.bytes:,} bytes", fitting)
        if self.binds_reasoning:
            self._check_bindings()

    def prune(self, why: str, most: int) -> None:
        """Keep half of `most` images, or more of them if the model has yet to see those."""
        unseen = sum(len(content.images) for content in self._contents(self.turns[-1:]))
        keep = min(most, max(most // 2, unseen))
        # Drop whole views, unless the latest alone is too large.
        newest_first = (len(content.images) for content in reversed(self._contents(self.turns)))
        keep = max((n for n in itertools.accumulate(newest_first) if 0 < n <= keep), default=keep)
        if (excess := self.image_count - keep) > 0:
            self._drop_oldest(excess)
            self._log(f"pruned the {excess} oldest images, and kept {keep}: {why}")

    def drop_reasoning(self) -> bool:
        """Stop sending the reasoning so far. Returns False if none was being sent."""
        return self._drop_reasoning([turn for turn in self.turns if turn.native])

    def native(self, source: str, parts: list[Json]) -> ProviderReply:
        """A reply to the latest request, with what a fork needs to build that request again."""
        pruned = self._pruned or None
        return ProviderReply(source=source, parts=parts, prefix=self._prefix, pruned_images=pruned)

    @staticmethod
    def _contents(turns: Sequence[Turn]) -> list[Content]:
        return [c for turn in turns for c in (*(call.result for call in turn.calls), *turn.then)]

    def _drop_oldest(self, count: int) -> None:
        for content in self._contents(self.turns):
            if dropped := min(count, len(content.images)):
                # The first camera of a view is the one to keep.
                content.images, content.was_pruned = content.images[:-dropped], True
                self._pruned += dropped
                count -= dropped

    def _check_bindings(self) -> None:
        """Compare each reply's recorded prefix with the hash of what now comes before it."""
        prefix, stale = hash_setup(self.system, self.tools), []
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
