"""Read a version 1 run directory as version 2. Nothing here writes to the directory.

Version 1 kept only the latest run in its result. The earlier ones are pieced together from the
transcript, which has their turns and calls, and from the log, which has their planners and endings.
"""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from pydantic import ValidationError

from rpent_nb._util import files
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.errors import UsageError
from rpent_nb.record import attribution
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.result import Result, StorageInfo
from rpent_nb.record.run_files import Line, RunFiles
from rpent_nb.record.run_record import (
    Limit,
    PlanSource,
    RunRecord,
    TerminationReason,
    Usage,
    total_cost,
)
from rpent_nb.record.transcript import Message, RequestedCall
from rpent_nb.record.writer import LOG, TRACE, V1_TRANSCRIPT

# `transcript.json` has one message on each line, between these two.
_HEAD = '{"schema_version": 1, "messages": [\n'
_TAIL = "\n]}\n"
_LOG_ENTRY = re.compile(r"^\S+ (run|end|person): (.*)$", re.MULTILINE)
_CHECKOUT = re.compile(r"on (.+), after call \d+")
_WITHOUT_MODEL = ("flash", "policy")
# This holds for every plan that came with the first release.
_BUNDLED_PLANS = PlanSource(author="model-written", seed=0, privileged=True)


class V1RunFiles(RunFiles):
    """The text files of a version 1 directory, read as those of the current format."""

    transcript_name = V1_TRANSCRIPT

    def result(self) -> Result:
        # The result opens even if another file is damaged. That file raises when it is asked for.
        tree, log = CallTree(StorageInfo(branch=self._stored.storage.branch)), ""
        if self._stored.planner:
            with contextlib.suppress(UsageError):
                tree = self.tree(lambda _: {})
            with contextlib.suppress(UsageError):
                log = self._text(LOG)
        try:
            return _with_runs(self._stored, tree, self._messages_if_readable, log)
        except ValidationError as error:
            raise self._damaged(TRACE, format_validation_error(error)) from None

    def messages(self) -> tuple[list[Message], bool]:
        path = self._stored.output_dir / V1_TRANSCRIPT
        if self._stored.planner is None and not path.exists():
            return [], True
        text = self._text(V1_TRANSCRIPT)
        repaired = repair_truncated(text)
        content = files.parse_versioned(repaired, files.relative_to_cwd(path), 1)
        messages = self._validate_messages(content.get("messages"))
        _list_calls(messages)
        may_have_been_killed = self._stored.termination_reason in (None, "stopped")
        return messages, may_have_been_killed or repaired == text

    def spec(self) -> None:
        return None

    @functools.cached_property
    def _messages_if_readable(self) -> list[Message]:
        with contextlib.suppress(UsageError):
            return self.messages()[0]
        return []

    def _trace_lines(self) -> list[Line]:
        """Parse the trace, without any line that a kill tore while it was rewritten in place."""
        # Any later call was made after the result was read.
        last_id = max(self._stored.storage.last_calls, default=-1)
        lines: dict[int, Line] = {}
        for text in self._text(TRACE).split("\n"):
            with contextlib.suppress(ValueError, RecursionError, KeyError, TypeError):
                line = json.loads(text)
                if line["id"] <= last_id and (line["parent"] is None or line["parent"] in lines):
                    lines.setdefault(line["id"], line)
        _assign_runs(lines.values(), self._messages_if_readable)
        return list(lines.values())


def repair_truncated(text: str) -> str:
    """Return the text of `transcript.json` without a half-written last message, if it has one."""
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(text)
        return text
    head, *lines = text.rstrip().split("\n")
    if head == _HEAD.strip():
        lines = lines[:-1] if lines[-1:] == [_TAIL.strip()] else lines
        for kept in (lines, lines[:-1]):
            whole = f"{head}{''.join(kept).removesuffix(',')}{_TAIL}"
            with contextlib.suppress(ValueError, RecursionError):
                json.loads(whole)
                return whole
    return text


def _assign_runs(lines: Iterable[Line], messages: Sequence[Message]) -> None:
    """Give each planner's call its `run`, which is that of the message with its result."""
    run_by_call: dict[int | None, int] = {m.call: m.run for m in messages if m.call is not None}
    latest = messages[-1].run if messages else 1  # A kill may have come before that message.
    for line in lines:
        if line.get("author") == "planner":
            line["run"] = run_by_call.get(line["id"]) or run_by_call.get(line.get("cell")) or latest


def _list_calls(messages: Iterable[Message]) -> None:
    """Give each reply its `calls`, which are those whose results follow it."""
    reply = None
    for message in messages:
        if message.role == "assistant":
            reply, message.calls = message, []
        elif message.role == "system":
            reply = None
        elif message.role == "tool" and reply and reply.calls is not None:
            arguments = message.unparsed_arguments or message.arguments or {}
            reply.calls.append(RequestedCall.of(message.tool or "", arguments, message.call_id))


def _with_runs(result: Result, tree: CallTree, messages: Sequence[Message], log: str) -> Result:
    """Return a version 1 result with the fields of version 2. Its stored fields do not change.

    Args:
        result: The stored result.
        tree: Its calls, each with its `run`.
        messages: Its transcript. It is empty if that is damaged, and costs are then unknown.
        log: The text of `run.log`.
    """
    result = result.model_copy(update={"solved_at_start": result.steps_to_success == 0})
    if result.planner is None:
        return result
    has_own_plan = result.options.get("plan") or result.options.get("memory_dir")
    if result.planner.name == "flash" and not has_own_plan:
        result = result.model_copy(update={"plan_source": _BUNDLED_PLANS})
    logged = _logged_runs(log)
    count = messages[-1].run if messages else max(len(logged), 1)
    if len(logged) < count:
        logged = [_LoggedRun("unknown") for _ in range(count)]
    runs = []
    for number, entry in enumerate(logged[:count], 1):
        own = [message for message in messages if message.run == number]
        run = _latest_run(result) if number == count else _earlier_run(entry, own, tree)
        branch = _branch_of(number, entry, tree)
        runs.append(attribution.place_run(run, number, tree, branch, tree.heads.get(branch)))
    result = result.model_copy(update={"runs": runs, "total_cost": total_cost(runs)})
    assisted = attribution.describe(result, tree, tree.name, tree.head, closed=False).assisted
    return result.model_copy(update={"assisted": assisted})


@dataclass
class _LoggedRun:
    """What `run.log` says of a run. `ending` is empty if the run was killed."""

    planner: str
    model: str | None = None
    branch: str | None = None
    ending: str = ""


def _logged_runs(log: str) -> list[_LoggedRun]:
    runs: list[_LoggedRun] = []
    branch = "main"
    for kind, text in _LOG_ENTRY.findall(log):
        if kind == "run":
            planner, _, model = text.strip().partition(" ")
            runs.append(_LoggedRun(planner, model or None, branch))
        elif kind == "end" and runs:
            runs[-1].branch, runs[-1].ending = branch, text.strip()
        elif checkout := _CHECKOUT.fullmatch(text):
            branch = checkout[1]
    return runs


def _branch_of(number: int, entry: _LoggedRun, tree: CallTree) -> str:
    """Return the branch that a run ended on. The log has its name then, but no later renaming."""
    calls = [call.id for call in tree.calls.values() if call.run == number]
    if not calls:
        logged = entry.branch or tree.name
        return logged if logged in tree.heads else f"{logged}, since renamed"
    spans = {name: tree.run_spans(head).get(number) for name, head in tree.heads.items()}
    holders = [name for name, span in spans.items() if span and span.last_id == max(calls)]
    return entry.branch if entry.branch in holders else next(iter(holders), tree.name)


def _latest_run(result: Result) -> RunRecord:
    assert result.planner
    stats = dict(result.planner)
    fields = {name: value for name, value in result if name in RunRecord.model_fields} | stats
    if not stats["turns"] and stats["cost"] is None:
        fields["cost"] = 0
    return RunRecord.model_validate(fields | {"planner": stats["name"]})


def _earlier_run(entry: _LoggedRun, messages: Sequence[Message], tree: CallTree) -> RunRecord:
    replies = [message for message in messages if message.role == "assistant"]
    results = [message for message in messages if message.role == "tool"]
    usage = sum((reply.usage or Usage() for reply in replies), Usage(cost=0))
    if not replies and entry.planner not in _WITHOUT_MODEL and (results or not messages):
        usage = Usage(cost=None)
    reason, _, error = entry.ending.partition(" ")
    finish = tree.calls.get(results[-1].last_call or 0) if results and reason == "finish" else None
    claim = finish.result.data if finish else {}
    return RunRecord.model_validate(
        {
            "planner": entry.planner,
            "model": entry.model,
            "turns": len(replies or results),
            "tokens": usage.tokens,
            "cost": usage.cost,
            "termination_reason": reason if reason in get_args(TerminationReason) else "stopped",
            "planner_error": error or None,
            "finish_status": "stuck" if reason in get_args(Limit) else claim.get("status"),
            "finish_summary": claim.get("summary"),
        }
    )
