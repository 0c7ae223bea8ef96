"""Build the notes between the trace's calls: messages, retries, errors and unheard messages.

Each note is the data that `makeNote` in `front/card.js` shows.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import Result
from rpent_nb.record.run_record import Retry, RunRecord, format_cost
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message
from rpent_nb.widgets.state.transcript_index import TranscriptIndex
from rpent_nb.widgets.state.types import Status

Note: TypeAlias = dict[str, Any]


def message_note(message: Message) -> Note:
    """Return what the page shows of a message."""
    return {
        "id": message.id,
        "kind": "person" if message.author else message.role,
        "text": message.text,
        "reasoning": message.reasoning or "",
        "images": len(message.images),
    }


def usage_facts(messages: Sequence[Message]) -> list[str]:
    """Return the tokens and the cost of some messages, as text."""
    if not (usages := [message.usage for message in messages if message.usage]):
        return []
    total = sum(usages[1:], usages[0])
    tokens = f"{total.tokens.input:,} tokens in, {total.tokens.output:,} out"
    return [tokens, format_cost(total.cost)]


class TraceNotes:
    """The notes of an episode at one moment.

    Args:
        transcript: The episode's messages.
        tree: Its calls.
        result: Its result.
        status: The status of its run in progress.
    """

    def __init__(
        self, transcript: TranscriptIndex, tree: CallTree, result: Result, status: Status
    ) -> None:
        self._transcript, self._tree, self._status = transcript, tree, status
        self._runs = dict(enumerate(result.runs, 1))
        self._heads = result.storage.branches
        is_live = status.active and result.runs and not result.runs[-1].termination_reason
        self._live_run = len(result.runs) if is_live else None

    def before(self, call: CallRecord) -> list[Note]:
        """Return the notes that lead to a call."""
        messages, answer = self._transcript.before(call), self._transcript.answer.get(call.id)
        ids = {message.id for message in (*messages, answer) if message}
        run = self._runs.get(call.run or 0)
        retries = [retry for retry in run.retries if retry.message in ids] if run else []
        return _in_order(messages, retries)

    def tail(self) -> list[Note]:
        """Return the notes that follow the last call of the run in progress, if there is one."""
        if self._live_run is None:
            return []
        notes = self._after_last_call(self._live_run, is_retrying=bool(self._status.waiting))
        return notes + [_unheard_note(text, "not heard yet") for text in self._status.unheard]

    def endings(self, branch: str, calls: Sequence[CallRecord]) -> dict[int | None, list[Note]]:
        """Return the last notes of the runs that have ended, as one branch shows them.

        Args:
            branch: The branch's name.
            calls: Its calls.

        Returns:
            The notes, by the id of the call that they follow. None is the episode's start.
        """
        found: dict[int | None, list[Note]] = {}
        for number, run in self._runs.items():
            if number == self._live_run:
                continue
            last_call = self._transcript.last_call(number)
            messages = self._after_last_call(number, is_retrying=False)
            if last_call is not None:
                found.setdefault(last_call, []).extend(messages)
                messages = []
            elif run.branch != branch:
                messages = [note for note in messages if note["kind"] == "retry"]
            if notes := messages + _ending_notes(run, branch):
                head = self._head_of(run)
                if self._shows_ending(branch, calls, number, head):
                    found.setdefault(head, []).extend(notes)
        return found

    def _after_last_call(self, number: int, *, is_retrying: bool) -> list[Note]:
        messages, retries = self._transcript.tail(number), self._runs[number].retries
        first = self._transcript.tail_begins(number)
        later = [retry for retry in retries if retry.message >= first]
        notes = _in_order(messages, later, with_usage=number != self._live_run)
        if is_retrying and later and notes[-1]["kind"] == "retry":
            notes[-1] = _retry_note(later[-1], is_current=True)
        return notes

    def _head_of(self, run: RunRecord) -> int | None:
        """Return the id of the call after which a run ended."""
        if run.head in self._tree.calls:
            return run.head
        # A run that was killed, or saved by an earlier release, has no `head`.
        depth = run.last_call or run.resumed_at or 0
        path = self._tree.path_to(self._heads.get(run.branch))[:depth] if depth else []
        return path[-1].id if path else None

    def _shows_ending(
        self, branch: str, calls: Sequence[CallRecord], number: int, head: int | None
    ) -> bool:
        """Return whether a run ended on a branch, or that branch went on from where it ended."""
        depth, ended_on = self._tree.depth(head), self._runs[number].branch
        if depth > len(calls) or (depth and calls[depth - 1].id != head):
            return False
        if branch == ended_on:
            return True
        names = list(self._heads)  # Oldest first.
        if {branch, ended_on} <= set(names) and names.index(branch) < names.index(ended_on):
            return False
        next_run = next((call.run for call in calls[depth:] if call.run), None)
        return next_run is None or next_run > number


def _in_order(
    messages: Sequence[Message], retries: Sequence[Retry], *, with_usage: bool = False
) -> list[Note]:
    """Return the notes of some messages, with each retry ahead of the message that followed it."""
    placed = [(retry.message, _retry_note(retry)) for retry in retries]
    for message in messages:
        if not message.unheard:  # Its run's ending shows it.
            facts = {"facts": usage_facts([message])} if with_usage else {}
            placed.append((message.id, {**message_note(message), **facts}))
    return [note for _, note in sorted(placed, key=lambda pair: pair[0])]


def _retry_note(retry: Retry, *, is_current: bool = False) -> Note:
    if retry.wait_s is None:
        wait = "Retrying." if is_current else ""
    else:
        wait = f"{'Retrying after' if is_current else 'The wait was'} {_seconds(retry.wait_s)}"
        if retry.total_wait_s and retry.total_wait_s != retry.wait_s:
            wait += f" ({_seconds(retry.total_wait_s)} in all)"
        wait += "."
    title = f"Attempt {retry.attempt} failed: {retry.problem}. {wait}".rstrip()
    return {"kind": "retry", "title": title, "text": retry.error, "current": is_current}


def _seconds(seconds: float) -> str:
    return f"{round(seconds, 1):g} s"


def _unheard_note(text: str, state: str) -> Note:
    return {"kind": "unheard", "title": state, "text": text}


def _ending_notes(run: RunRecord, branch: str) -> list[Note]:
    """Return what a run never heard, and the error that ended it."""
    state = "never heard" if run.termination_reason else "not heard"
    notes = [_unheard_note(text, state) for text in run.unheard]
    if run.planner_error:
        who = "The run" if run.branch == branch else f"The run on {run.branch}"
        why = f"as {run.termination_reason}"
        if run.termination_reason == "error":
            why = "with a provider's error" if run.error_kind == "provider" else "with an error"
        notes.append({"kind": "error", "title": f"{who} ended {why}.", "text": run.planner_error})
    return notes
