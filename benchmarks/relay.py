"""Let a language model that has only files play episodes of the `api` planner.

    python -m benchmarks.relay play MAILBOX --suite libero_goal --task 8 --out runs/goal
    python -m benchmarks.relay next MAILBOX     # for the model: wait for the next request
    python -m benchmarks.relay table runs/*     # the trial's table

`play` takes the flags of `rpent run`, such as `--toolset objects`, and serves Chat Completions on
loopback. It writes each request to `MAILBOX/NNN/`, and answers once `reply.json` appears there:

    {"reasoning": "...", "text": "...", "calls": [{"name": "move_to", "arguments": {...}}]}

`request.md` has what is new since the last reply, with the images as PNG files beside it. The
first also has the system prompt and the tools' schemas. Token counts are estimates: a token for
every 4 characters, and for every 750 pixels.
"""

import base64
import io
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import PIL.Image
from pydantic import BaseModel, ConfigDict, ValidationError

import rpent_nb as rp
from rpent_nb import cli
from rpent_nb._util import files
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.testing import Reply, Request, ScriptedServer, ToolCall

MODEL = "model-driven"
REQUEST, REPLY, PROBLEM, ENDED = "request.md", "reply.json", "problem.txt", "ended.txt"

_CHARACTERS_PER_TOKEN = 4
_PIXELS_PER_TOKEN = 750
_POLL_S = 0.1
_PATIENCE_S = 3600  # For one reply, and for one request.
_MAX_REPLY_BYTES = 2**20


class _Call(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    arguments: dict[str, Any] = {}


class _ReplyFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reasoning: str = ""
    text: str = ""
    calls: list[_Call] = []


class Mailbox:
    """A script for `ScriptedServer` that passes each request and reply through files."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self._folder, self._count = folder, 0
        self._answered: tuple[Request, Reply] | None = None

    def __call__(self, request: Request) -> Reply:
        if self._answered and self._answered[0] == request:  # The planner grew tired of waiting.
            return self._answered[1]
        self._count += 1
        turn = self._folder / f"{self._count:03}"
        turn.mkdir()
        files.write_atomically(turn / REQUEST, "\n\n".join(_describe(request, turn)).encode())
        written = _await_reply(turn)
        reply = Reply(
            written.text,
            [ToolCall(call.name, call.arguments) for call in written.calls],
            thinking=written.reasoning,
            input_tokens=_estimate_tokens(request),
            output_tokens=len(written.model_dump_json()) // _CHARACTERS_PER_TOKEN,
        )
        self._answered = request, reply
        return reply


def _describe(request: Request, turn: Path) -> Iterator[str]:
    """The messages since the last reply. Their images are saved in `turn`."""
    roles = [message["role"] for message in request.messages]
    start = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0
    images = 0
    for message in request.messages[start:]:
        yield f"===== {message['role']} ====="
        content = message["content"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            if "text" in part:
                yield part["text"]
                continue
            images += 1
            path = turn / f"image-{images}.png"  # More viewers open PNG than JPEG.
            sent = base64.b64decode(part["image_url"]["url"].partition(",")[2])
            PIL.Image.open(io.BytesIO(sent)).save(path)
            yield f"[image: {path}]"
        if message["role"] == "system":
            yield "===== tools ====="
            yield from (json.dumps(tool) for tool in request.advertised.values())


def _await_reply(turn: Path) -> _ReplyFile:
    """Wait for a valid reply. What is wrong with another is written beside it."""
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        time.sleep(_POLL_S)
        if (turn / REPLY).exists():
            try:
                return _ReplyFile.model_validate_json(
                    files.read_text(turn / REPLY, _MAX_REPLY_BYTES)
                )
            except ValidationError as error:
                files.write_atomically(turn / PROBLEM, format_validation_error(error).encode())
    raise TimeoutError(f"No {REPLY} came in {_PATIENCE_S} s.")


def _estimate_tokens(request: Request) -> int:
    sizes = (PIL.Image.open(io.BytesIO(image)).size for image in request.images)
    encoded = sum(len(base64.b64encode(image)) for image in request.images)
    characters = len(json.dumps([request.messages, request.body.get("tools")])) - encoded
    return characters // _CHARACTERS_PER_TOKEN + sum(w * h for w, h in sizes) // _PIXELS_PER_TOKEN


def play(folder: Path, flags: Sequence[str]) -> int:
    """Run one episode whose model is whoever answers in `folder`. Returns the exit status."""
    with ScriptedServer(Mailbox(folder), profile="sglang") as server:
        access = ["--base-url", server.url, "--api-key", server.api_key]
        limit = ["--planner-timeout-s", str(10 * _PATIENCE_S)]
        try:
            return cli.main(["run", "--model", f"openai-chat:{MODEL}", *access, *limit, *flags])
        finally:
            (folder / ENDED).write_text("The episode has ended.\n")


def next_request(folder: Path) -> str:
    """Wait for the request that has no reply yet, and return it with where its reply goes."""
    deadline = time.monotonic() + _PATIENCE_S
    while not (folder / ENDED).exists() and time.monotonic() < deadline:
        for request in sorted(folder.glob(f"*/{REQUEST}"))[-1:]:
            reply, problem = request.with_name(REPLY), request.with_name(PROBLEM)
            if not reply.exists():
                return f"{request.read_text()}\n\n===== Write your reply to {reply} ====="
            time.sleep(5 * _POLL_S)  # For the relay to read it.
            if problem.exists() and problem.stat().st_mtime > reply.stat().st_mtime + 2 * _POLL_S:
                return f"{reply} is not valid: {problem.read_text()} Write it again."
        time.sleep(_POLL_S)
    return "The episode has ended."


def table(directories: Sequence[str]) -> str:
    """A Markdown row for each run: its task, and what it took."""
    rows = ["| Episode | Mode | Solved | Replies | Calls | Tokens in | Tokens out | Toolset |"]
    rows.append("|---" * 8 + "|")
    for saved in map(rp.load, directories):
        result, stats = saved.result, saved.result.planner
        assert stats
        calls = sum(not call.is_cell for call in saved.trace)
        cells = [result.episode, result.options["policy_mode"]]
        cells += ["yes" if result.environment_success else "no", stats.turns, calls]
        cells += [f"{stats.tokens.input:,}", f"{stats.tokens.output:,}"]
        cells.append(result.options.get("toolset", ALL_TOOLS))
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["play", folder, *flags]:
            sys.exit(play(Path(folder).absolute(), flags))
        case ["next", folder]:
            print(next_request(Path(folder).absolute()))
        case ["table", *directories]:
            print(table(directories))
        case _:
            sys.exit(__doc__)
