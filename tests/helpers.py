import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

import rpent_nb as rp
from rpent_nb.testing import ScriptedServer, ToolCall, call, known_episode
from rpent_nb.tools.context import ToolContext

ROOT = Path(__file__).parent.parent
KNOWN = {"suite": "libero_object_swap", "task": 2, "seed": 0}
KNOWN_FLAGS = ["--suite", "libero_object_swap", "--task", "2", "--seed", "0"]
STUB = {"robot": "stub", "suite": "stub_basket", "task": 0, "seed": 0}
STUB_FLAGS = ["--robot", "stub", "--suite", "stub_basket", "--task", "0", "--seed", "0"]
KNOWN_CALLS = [reply.calls[0] for reply in known_episode()[:-1]]
PROTOCOLS = ["anthropic", "openai", "openai-chat"]
BACKENDS = {
    "anthropic": ("anthropic", "claude-opus-5-6"),
    "openai": ("openai", "gpt-5.5"),
    "openai-chat": ("openai-chat", "deepseek-flash"),
    "chat": ("chat", "google/gemini-3.8-flash"),
    "claude_code": ("claude_code", "sonnet"),
    "codex": ("codex", "gpt-5.5"),
    "codex-relayed": ("codex", "Qwen/Qwen3.6-27B"),
}
# The provider whose rules each backend is held to.
PROFILE_OF = {
    "anthropic": "anthropic",
    "openai": "openai",
    "openai-chat": "deepseek",
    "chat": "openrouter",
    "claude_code": "anthropic",
    "codex": "openai",
    "codex-relayed": "vllm",
}
FINISH = call("finish", status="stuck")
SLOW = ToolCall("move_to", {"xyz": [0.1, 0.3, 0.4], "step_clip": 0.001, "max_steps": 1000})
LOOK = call("view_env_state")
RPENT = str(Path(sys.executable).with_name("rpent"))


def play_known(session, first=0, last=None):
    return [session.call(one.name, **one.arguments) for one in KNOWN_CALLS[first:last]]


def run(session, script, backend="anthropic", model="scripted", **options):
    """The result of a scripted run, and the requests that it made."""
    with ScriptedServer(script) as server:
        return session.run(**server.options(backend, model) | options), server.requests


@contextlib.contextmanager
def strict_server(script, profile, api_key=None):
    """A scripted server that must reject no request."""
    with ScriptedServer(script, api_key, profile=profile) as server:
        yield server
    assert server.rejections == []


def run_strictly(session, script, profile, backend=None, model="", **options):
    """`run`, under a provider's rules."""
    with strict_server(script, profile) as server:
        return session.run(**server.options(backend, model) | options), server.requests


@contextlib.contextmanager
def raw_server(answer):
    """A server whose `answer(body)` gives a status and JSON or text. Yields a run's keywords."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {
                "base_url": f"http://127.0.0.1:{server.server_port}/v1",
                "api_key": "fake-key-00",
            }
        finally:
            server.shutdown()


def estimate_tokens(*texts, tools):
    """A high count for prompts and schemas. SmolLM2's small vocabulary takes about this many."""
    characters = sum(map(len, texts)) + len(json.dumps(tools, separators=(",", ":")))
    return characters / 3.4


def run_log(session):
    return (session.output_dir / "run.log").read_text()


def ending(result):
    return result.termination_reason, result.finish_status


def model_output(request):
    """Each piece of the model's earlier replies, with its ids, as a request has it."""
    parts = []
    for message in request.messages:
        if message.get("type") in ("reasoning", "function_call"):
            parts.append(message)
        elif message.get("role") == "assistant":
            rest = dict(message)
            content, calls = rest.pop("content", None), rest.pop("tool_calls", [])
            parts += [rest, *(content if isinstance(content, list) else [content]), *calls]
    return parts


@contextlib.contextmanager
def refusing_url():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound, but not listening.
        yield f"http://127.0.0.1:{ours.getsockname()[1]}"


def sdk_processes(parent=None):
    """The bundled binaries that run under this process, or under the one with the id `parent`."""
    found = []
    for process in psutil.Process(parent).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if process.name() in ("claude", "codex") else []
    return found


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def server_flags(server):
    return ["--model", "anthropic:x", "--base-url", server.url, "--api-key", server.api_key]


def run_process(*words, **variables):
    return subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **variables},
        timeout=300,
    )


def read_json(path):
    return json.loads(Path(path).read_text())


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def planner(body):
    """A planner that passes its toolkit to a plain function."""

    class Scripted(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            body(toolkit)

    return Scripted()


def scripted(*calls, heard=None):
    """A planner that makes these calls and then finishes. Their results' data go to `heard`."""

    def body(toolkit):
        for one in [*calls, *FINISH.calls]:
            data = toolkit.dispatch(one.name, **one.arguments).data
            if heard is not None:
                heard.append(data)

    return planner(body)


def grip(steps, gripper=1):
    """A quick call that moves."""
    return ToolCall("set_gripper", {"gripper": gripper, "steps": steps})


def snapshot(session):
    return session._sim_thread.simulator.snapshot().tobytes()


def interrupt(blocking):
    """Call a function, and send it Ctrl-C while it blocks."""
    main = threading.main_thread().ident
    timer = threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start(), blocking()
    timer.join()


def move_object(session, name, dx=0.0, dy=0.0):
    session.sim.data.joint(f"{name}_joint0").qpos[:2] += (dx, dy)


def cell(code, tool="python"):
    """A reply that is one cell, or one program."""
    return call(tool, code=code)


def known_code(first=0, last=None):
    """The known episode's moves, as code."""
    return "\n".join(f"robo.{one.name}(**{one.arguments})" for one in KNOWN_CALLS[first:last])


def coder(*codes, heard=None):
    """The options of a run that makes these cells and then finishes."""
    calls = (cell(code).calls[0] for code in codes)
    return {"planner": scripted(*calls, heard=heard), "policy_mode": "code"}


def python(session, code, tool="python", **options):
    """A person's cell."""
    return session._dispatcher(**options).dispatch(tool, code=code)


def sandboxes(session):
    """The processes of the sandbox that a session's episode has."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if Path(process.cwd()).parent == session.output_dir else []
    return found


def tool_context(session):
    """What a tool group would be given for a call on this session."""
    folders = {"guides_dir": session._sim_thread.robot.guides, "output_dir": session.output_dir}
    return ToolContext(session._episode.states, session.options, lambda: False, **folders)
