"""The planner behind `--replay`, which plays a saved run's replies again."""

import asyncio
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast, get_args

from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.run_record import Limit
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message, conversation_up_to
from rpent_nb.runner.planner import Planner
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from rpent_nb.runner.prompts import PromptBundle
from rpent_nb.runner.replay.compare import first_difference
from rpent_nb.runner.replay.source import ReplaySource

__all__ = ["ReplayPlanner"]

_NO_MORE = "The saved run has no more replies."


class ReplayPlanner(Planner):
    """Plays a saved run's replies and makes their calls, for as long as the results match.

    Args:
        successor: The planner that takes over at the first difference. Without one, the run ends
            there as `drift`.
    """

    reads = frozenset({"replay", "max_turns"})

    def __init__(self, successor: Planner | None = None) -> None:
        self._successor = successor
        if successor:
            vars(self).update(packages=successor.packages, wind_down_s=successor.wind_down_s)

    def uses(self, option: str) -> bool:
        return super().uses(option) or bool(self._successor and self._successor.uses(option))

    def check(self, options: Options) -> None:
        if options.replay is None:
            raise UsageError("The replay planner needs --replay, the directory of a saved run.")
        self._source = ReplaySource.read(options.replay)
        if self._successor:
            self._successor.check(options)

    async def run(
        self, *, prompt_bundle: PromptBundle, toolkit: PlannerToolkit, output_dir: Path
    ) -> None:
        replay = _Playback(self._source, toolkit, has_successor=self._successor is not None)
        drift = await asyncio.to_thread(replay.play, prompt_bundle)
        if self._successor is None:
            replay.end_as_drift(drift)
            return
        toolkit.log(f"{drift} {toolkit.options.model} takes over.")
        with toolkit.off_the_clock():
            self._successor.warm_up()
        history = replay.history()
        # With nothing replayed, the successor sends the opening message itself.
        is_fresh = not prompt_bundle.history and len(history) == 1
        prompts = dataclasses.replace(prompt_bundle, history=() if is_fresh else history)
        work = self._successor.run(prompt_bundle=prompts, toolkit=toolkit, output_dir=output_dir)
        if inspect.isawaitable(work):
            await work


class _Playback:
    """One pass through a saved run's messages."""

    def __init__(
        self, source: ReplaySource, toolkit: PlannerToolkit, *, has_successor: bool
    ) -> None:
        self._source, self._toolkit, self._has_successor = source, toolkit, has_successor
        self._episode, self._run_state = toolkit._episode, toolkit._run_state

    def play(self, prompts: PromptBundle) -> str:
        """Play up to the first difference, and describe it.

        Raises:
            RunEnded: If the run ends first.
        """
        toolkit, saved = self._toolkit, self._source.result
        if saved.instruction != self._episode.result.instruction:
            return f"The saved run had another instruction: {short_repr(saved.instruction, 200)}."
        if not self._has_successor:
            toolkit._calls.withhold_messages()
        position, drift = self._catch_up(prompts.history)
        if drift:
            return drift
        self._record(lambda: self._run_state.begin_replay(self._source.name, saved))
        if not prompts.history:
            toolkit.encode_images(prompts.images)
        for message in self._source.messages[position:]:
            if message.role == "assistant" and self._is_spoken_to():
                return "A person spoke, which the saved run can't answer."
            if message.role != "tool":
                self._record(functools.partial(self._run_state.add_replayed, message))
            elif drift := self._make_call(message):
                return drift
        if saved.termination_reason in get_args(Limit) and not self._has_successor:
            toolkit.report_limit(cast(Limit, saved.termination_reason), saved.planner_error)
        toolkit.begin_turn()
        return _NO_MORE

    def end_as_drift(self, why: str) -> None:
        """End the run as `drift`, with `why` as its error."""
        self._run_state.end("drift", error=why)

    def history(self) -> list[Message]:
        """Return the conversation so far, for the successor."""
        messages = self._episode.transcript.messages
        return conversation_up_to(messages, len(messages) - 1)

    def _record(self, job: Callable[[], None]) -> None:
        self._episode.sim_thread.executor.call(job)

    def _catch_up(self, history: Sequence[Message]) -> tuple[int, str | None]:
        """Skip what a fork's history covers. Return the next message's index, and any drift."""
        messages = self._source.messages
        position = 1  # After the opening message.
        results = (index for index, message in enumerate(messages) if message.role == "tool")
        for past in (message for message in history if message.role == "tool"):
            if (index := next(results, None)) is None:
                return position, _NO_MORE
            if drift := self._compare(messages[index], past):
                return position, drift
            position = index + 1
        return position, None

    def _is_spoken_to(self) -> bool:
        """Return whether to hand over to the successor, because a person has said something."""
        if self._has_successor:
            return bool(self._toolkit.inbox())
        if self._run_state.inbox.unheard:
            self._toolkit.warn(
                "A replay can't hear what you say. Give a model to go on from there."
            )
        return False

    def _make_call(self, saved: Message) -> str | None:
        toolkit = self._toolkit
        arguments = saved.unparsed_arguments or saved.arguments or {}
        result = toolkit.dispatch_raw(saved.tool or "", arguments, saved.call_id)
        toolkit.require_running()
        toolkit.encode_images(result.images)
        return self._compare(saved, self._episode.transcript.messages[-1])

    def _compare(self, saved: Message, now: Message) -> str | None:
        tree = self._episode.tree
        if saved.tool != now.tool:
            difference: str | None = f"the saved run called {saved.tool}"
        else:
            difference = first_difference(_calls(self._source.tree, saved), _calls(tree, now))
        place = f"call {tree.depth(now.call)}, {now.tool}"
        return difference and f"The replay drifted at {place}: {difference}."


def _calls(tree: CallTree, result: Message) -> list[CallRecord]:
    """Return the call that a result message belongs to, then any calls that its code made."""
    path = tree.path_to(result.last_call)
    return [call for call in path if result.call in (call.id, call.cell)]
