"""Read an episode's calls without its states or its scene, and tell which are tool errors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rpent_nb.errors import UsageError
from rpent_nb.record.migration import V1RunFiles
from rpent_nb.record.result import Result
from rpent_nb.record.run_files import RunFiles
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message, RequestedCall
from rpent_nb.record.writer import TRACE

_ERROR = re.compile(rb'"error":\s*"')
_ANSWER_OF_AGENT = re.compile(rb'"role":\s*"user".*"call_id":\s*"')
# How the transcript begins the result of an agent SDK's built-in tool, such as Codex's shell.
_BUILT_IN_RESULT = re.compile(r"\w+\(.*\) gave:\n", re.DOTALL)


@dataclass(frozen=True)
class EpisodeCall:
    """A call that was made in an episode, whether or not it reached the trace.

    Attributes:
        tool: The tool's name. It is empty if a version 1 transcript does not have it.
        arguments: The call's arguments, or None if they are not known or are not a JSON object.
        error: Its message if it is a tool error, and otherwise None.
        n: Its number in the trace, from 1. None if Claude Code or Codex refused it by itself.
        record: Its record in the trace, or None in that case.
    """

    tool: str
    arguments: dict[str, Any] | None
    error: str | None
    n: int | None = None
    record: CallRecord | None = None


def read_trace(result: Result) -> list[CallRecord]:
    """Return the calls of a saved result's branch, without images.

    Raises:
        UsageError: If the trace is missing or damaged.
    """
    return _files(result).tree(lambda _: {}).path


def read_calls(result: Result) -> list[EpisodeCall]:
    """Return the calls of a saved result's branch, and those that an agent SDK refused, in order.

    A call is a tool error if it gave an error in place of a result. One that ran and reported
    `ok: false` is not, and nor is one that a person rejected. If a `robo` call's error also ends
    the cell that made it, only the `robo` call is one.

    Raises:
        UsageError: If the trace or the transcript is missing or damaged.
    """
    trace = read_trace(result)
    last_error_in = {call.cell: call.result.error for call in trace}
    number_of = {call.id: n for n, call in enumerate(trace, 1)}
    placed = []
    for n, call in enumerate(trace, 1):
        error, inner_error = call.result.error, last_error_in.get(call.id)
        if call.rejected or (error and inner_error and inner_error in error):
            error = None
        placed.append((n, EpisodeCall(call.tool, call.arguments, error, n, call)))
    if _may_have_refusals(result):
        start = (result.runs[-1].first_call or len(trace) + 1) - 1 if result.runs else 0
        for after, refused in _refusals(_files(result).messages()[0]):
            placed.append((start if after is None else number_of.get(after, start), refused))
    return [call for _, call in sorted(placed, key=lambda item: item[0])]


def read_tool_errors(result: Result) -> list[EpisodeCall]:
    """Return the tool errors among `read_calls`. Files that can hold none are not parsed.

    Raises:
        UsageError: If the trace or the transcript is missing or damaged.
    """
    if not (_contains(result, TRACE, _ERROR) or _may_have_refusals(result)):
        return []
    return [call for call in read_calls(result) if call.error]


def count_shared(one: Sequence[CallRecord], other: Sequence[CallRecord]) -> int:
    """Return how many calls two episodes begin with that are alike.

    Two calls are alike if they have the same tool and arguments, end at the same step, and agree on
    whether they gave an error and on `ok`. A cell is judged by its code alone, because the calls
    that it made follow it.
    """

    def gist(call: CallRecord) -> tuple[object, ...]:
        if call.is_cell:
            return call.tool, call.arguments
        failed = call.result.error is not None
        return call.tool, call.arguments, call.steps, failed, call.result.data.get("ok")

    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if gist(a) != gist(b))
    return next(differing, min(len(one), len(other)))


def _files(result: Result) -> RunFiles:
    return V1RunFiles(result) if result.schema_version == 1 else RunFiles(result)


def _contains(result: Result, name: str, pattern: re.Pattern[bytes]) -> bool:
    try:
        return bool(pattern.search((result.output_dir / name).read_bytes()))
    except OSError as error:
        raise UsageError(f"Can't read {name}: {error.strerror}.") from error


def _may_have_refusals(result: Result) -> bool:
    """Return whether an agent SDK hosted the run, and answered any call itself."""
    return bool(result.host) and _contains(result, _files(result).transcript_name, _ANSWER_OF_AGENT)


def _refusals(messages: Sequence[Message]) -> Iterator[tuple[int | None, EpisodeCall]]:
    """Yield each call of the last run that an agent SDK refused, after the id of the call before.

    Claude Code and Codex answer a call to an unknown or disabled tool themselves, so only the
    transcript has it.
    """
    after = None
    requests: dict[str | None, RequestedCall] = {}
    for message in messages:
        if message.run != messages[-1].run:
            continue
        requests |= {request.call_id: request for request in message.calls or ()}
        if message.role == "tool":
            after = message.last_call
        elif message.call_id and not _BUILT_IN_RESULT.match(message.text):
            request = requests.get(message.call_id, RequestedCall(tool=""))
            yield after, EpisodeCall(request.tool, request.arguments, message.text or "Refused.")
