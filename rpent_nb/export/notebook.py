"""Build `episode.ipynb`: the model's cells, with its messages and the results that it got."""

import base64
import re
import textwrap
from collections.abc import Iterator
from typing import Any, get_args

from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from rpent_nb.code_mode.namespace import PastCell, cells_of
from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.config.options import ENDPOINTS, Options
from rpent_nb.export.script import ScriptWriter, notebook_text
from rpent_nb.record.reader import RunReader
from rpent_nb.record.trace import CallRecord
from rpent_nb.record.transcript import Message, read_sent
from rpent_nb.tools.context import StopReason
from rpent_nb.tools.reserved_names import PROGRAM

_LIMITS = ("code_timeout_s", "code_max_calls", "code_memory_mb")
_KEPT_OPTIONS = (*_LIMITS, "images", "no_images", "perception")
_ACTIVE_MARKDOWN = re.compile(r"<(?=[A-Za-z/!?])|(?<=\])[(:]|\$")
_ALTERED_NOTE = (
    "Running the next cell would not repeat what happened: a person or the agent's own tools took "
    "part in it, it read the memory, or the run had a VLA, a model service or other tools. From "
    "here on, code is only quoted, and its calls follow it."
)


def _escape_markdown(text: str) -> str:
    """Escape Markdown so that it can't produce HTML, a link, an image or a formula."""
    return _ACTIVE_MARKDOWN.sub(lambda found: "&lt;" if found[0] == "<" else f"\\{found[0]}", text)


def _code_block(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


class _Notebook:
    """Builds the notebook cells for a saved run's current branch."""

    def __init__(self, saved: RunReader) -> None:
        self._saved, self._calls = saved, list(saved.trace)
        kept = {name: saved.result.options[name] for name in _KEPT_OPTIONS}
        if f"{kept['perception']}_endpoint" in ENDPOINTS:  # A notebook has no service's URL.
            del kept["perception"]
        self._options = Options.build(**kept)
        toolset = saved.result.options.get("toolset", ALL_TOOLS)
        self._had_other_tools = toolset != ALL_TOOLS or any(
            map(saved.result.options.get, ("vla", "tools", "disabled_tools", *ENDPOINTS))
        )
        defaults = Options()
        limits = {name: getattr(self._options, name) for name in _KEPT_OPTIONS}
        limits = {name: value for name, value in limits.items() if value != getattr(defaults, name)}
        if any(past.pyrua_robot for past in cells_of(self._calls).values()):
            # `%%robo --robo-api pyrua` would change them, unless the session is given them.
            side = next(call.image_side for call in reversed(self._calls) if call.is_cell)
            limits |= {"image_size": side, "code_max_calls": self._options.code_max_calls}
        if saved.result.options.get("hide_success"):  # Code may branch on `robo.done`.
            limits["hide_success"] = True
        task_option = {"bddl": saved.result.task_file} if saved.result.task_file else {}
        self._writer = ScriptWriter(saved, saved.trace, limits | task_option)
        self._answers = {entry.call: entry for entry in saved.transcript if entry.role == "tool"}

    def cells(self) -> Iterator[Any]:
        """Yield the notebook's cells, in order."""
        result, writer = self._saved.result, self._writer
        summary = f"{result.byline}\n\nRecorded as: {result.verdict}."
        yield new_markdown_cell(_escape_markdown(f"# {result.instruction}\n\n{summary}"))
        yield new_code_cell(f"{writer.opening}\n\n%load_ext rpent_nb")
        cells = cells_of(self._calls)
        runnable = True  # Until a cell can't be reproduced. After that, code is only quoted.
        covered: set[int] = set()  # The calls that a runnable cell makes by itself.
        for n, call in enumerate(self._calls):
            if prose := "\n\n".join(_paragraphs(writer.replies.get(call.id, []))):
                yield new_markdown_cell(_escape_markdown(prose))
            code = writer.code_for(call)
            if call.id in covered:
                continue
            past = cells.get(call.id)
            if past and runnable and not self._is_reproducible(past, n):
                runnable = False
                yield new_markdown_cell(_ALTERED_NOTE)
            if past and runnable:
                covered |= {entry.id for entry in past.calls}
                code = self._magic(past)
            elif past:
                yield new_markdown_cell(_code_block(call.arguments["code"], "python"))
            yield new_code_cell(code, outputs=list(self._outputs(call)))
        yield new_code_cell("s.result")

    def _is_reproducible(self, past: PastCell, n: int) -> bool:
        """Return whether running the cell at index `n` would make the same calls again."""
        data = past.call.result.data
        follows = self._calls[n + 1 : n + 1 + len(past.calls)]
        whole = len(past.calls) == data["calls"]
        return (
            not (self._had_other_tools or data.get("outside_files") or data.get("notice"))
            and (whole or not data.get("undone"))
            and past.call.image_side == self._writer.side
            and all(call.cell == past.call.id and not _altered(call) for call in follows)
        )

    def _magic(self, past: PastCell) -> str:
        """Return a cell's code as a `%%robo` cell."""
        data = past.call.result.data
        made = len(past.calls)
        max_calls = self._options.code_max_calls
        flags = ["--program"] if past.call.tool == PROGRAM else []
        # The session itself keeps our API, in which the notebook's other calls are written.
        if past.pyrua_robot:
            flags.append("--robo-api pyrua")
        feedback = past.call.result.memo.get("feedback")
        if past.pyrua_robot or feedback:
            flags.append(f"--feedback {feedback if feedback in ('rich', 'pure') else 'brief'}")
        # Code that was stopped from outside is stopped at the same call.
        stopped = data.get("stopped_by") in ("timeout", "max_calls", "interrupted", "rewind")
        if made != max_calls and (stopped or made != data["calls"] or made > max_calls):
            flags.append(f"--code-max-calls {made}")
        code = past.call.arguments["code"]
        return f"{' '.join(['%%robo', *flags])}\n{code if code.strip() else 'pass'}"

    def _outputs(self, call: CallRecord) -> Iterator[Any]:
        answer: Message | None = self._answers.get(call.id)
        yield new_output("stream", text=f"{answer.text if answer else call.result.text}\n")
        for image in read_sent(self._saved.output_dir, answer) if answer else ():
            data = {image.media_type: base64.b64encode(image.data).decode()}
            yield new_output("display_data", {**data, "text/plain": f"<{image.camera}>"})


def _paragraphs(replies: list[Message]) -> Iterator[str]:
    """Yield each reply's reasoning, as a block quote, and then its message."""
    for reply in replies:
        if reasoning := (reply.reasoning or "").strip():
            yield textwrap.indent(f"Reasoning: {reasoning}", "> ", lambda _: True)
        if reply.text.strip():
            yield reply.text.strip()


def _altered(call: CallRecord) -> bool:
    """Return whether a call depended on a person or on the memory, or was cut short."""
    in_memory = str(call.arguments.get("path", "")).startswith("memory")
    cut_short = call.result.data.get("stopped_by") in get_args(StopReason)
    return call.proposed is not None or call.rejected or in_memory or cut_short


def episode_notebook(saved: RunReader) -> str:
    """Return the current branch as `.ipynb` text. The model's code stays sandboxed in it."""
    return notebook_text(list(_Notebook(saved).cells()))
