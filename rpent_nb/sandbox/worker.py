"""The sandbox's process. It confines itself, then runs each piece of code that its host sends."""

from __future__ import annotations

import builtins
import contextlib
import copy
import functools
import inspect
import io
import json
import math
import os
import pydoc
import random
import signal
import socket
import sys
import threading
import types
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import numpy.random.bit_generator
from numpy.typing import ArrayLike, NDArray

from rpent_nb._util.pixels import to_rgb
from rpent_nb._util.sanitize import OVERSIZED_MESSAGE, is_oversized, to_jsonable
from rpent_nb.errors import ToolError, unknown_name_message
from rpent_nb.sandbox import lockdown, wire
from rpent_nb.sandbox.evaluate import evaluate, explain
from rpent_nb.sandbox.packages import MEMORY, PackageFinder
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Method, make_robo

_ALARM_REPEAT_S = 0.1  # The timeout alarm repeats, because code may catch the first.
_SPARE_BYTES = 2**23


class Stopped(BaseException):
    """Unwinds the running code. The host writes the message that explains why."""


# A model can read the docstrings of `Pictures` and `show` through `help()`.
class Pictures(Mapping[str, NDArray[Any]]):
    """Camera name to uint8 HxWx3 image. Each is fetched when it is first read."""

    def __init__(self, worker: SandboxWorker, call: int, cameras: list[str]) -> None:
        self._worker, self._call, self._cameras = worker, call, cameras
        self._cache: dict[str, NDArray[Any]] = {}

    def depth(self, camera: str) -> NDArray[Any]:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""
        return self._fetch(camera, depth=True)

    def _fetch(self, camera: str, *, depth: bool) -> NDArray[Any]:
        if camera not in self:
            raise KeyError(unknown_name_message("camera", camera, self._cameras))
        answer, data = self._worker.ask(kind="image", call=self._call, camera=camera, depth=depth)
        return _array(answer, data)

    def __getitem__(self, camera: str) -> NDArray[Any]:
        if camera not in self._cache:
            self._cache[camera] = self._fetch(camera, depth=False)
        return self._cache[camera]

    def __deepcopy__(self, memo: dict[int, Any]) -> Pictures:
        copied = Pictures(self._worker, self._call, self._cameras)
        copied._cache = copy.deepcopy(self._cache, memo)
        return copied

    def __copy__(self) -> Pictures:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __contains__(self, camera: object) -> bool:
        return camera in self._cameras

    def __iter__(self) -> Iterator[str]:
        return iter(self._cameras)

    def __len__(self) -> int:
        return len(self._cameras)

    def __repr__(self) -> str:
        return f"<Images {', '.join(self._cameras)}>"


class Printer(io.TextIOBase):
    """Unbuffered stdout that enforces the print limit. A crash loses none of its output."""

    encoding = "utf-8"

    def __init__(self, worker: SandboxWorker) -> None:
        self._worker, self._file = worker, open(1, "wb", closefd=False)  # noqa: SIM115

    def write(self, text: str) -> int:
        room = wire.MAX_PRINTED - self._worker.printed
        self._worker.printed += len(text)
        self._file.write(text[: max(room, 0)].encode(errors="replace"))
        self._file.flush()
        if len(text) > room:
            self._worker.stop("output")
        return len(text)

    def fileno(self) -> int:
        """Return the descriptor of standard output, for libraries that ask for one."""
        return 1


def _array(answer: Mapping[str, Any], data: bytes) -> NDArray[Any]:
    return np.frombuffer(bytearray(data), answer["type"]).reshape(answer["shape"])


def _no_input(*_: object) -> NoReturn:
    raise EOFError("input() has nobody to answer it. Put the value in the code.")


def _help(thing: object) -> None:
    print(pydoc.plain(pydoc.render_doc(thing, "%s")))


class SandboxWorker:
    """Runs the code that the host sends, in one namespace that lasts between cells.

    Args:
        channel: The socket to the host.
        packages: Further folders, by the names that code imports them under.
    """

    def __init__(self, channel: socket.socket, packages: Mapping[str, str]) -> None:
        self._channel, self._reader = channel, channel.makefile("rb")
        self._own_folders, self._timed = {f"{os.getcwd()}/": ""}, False
        self._packages = PackageFinder(packages)
        sys.meta_path.insert(0, self._packages)
        if functions := packages.get(MEMORY):
            self._own_folders[f"{functions}/"] = f"{MEMORY}/functions/"
        self._stopped_by: wire.Stop | None = None
        self._pyrua_names: dict[str, Any] = {}
        self.printed = 0
        # The namespace is a real module, because dataclasses look up a class's module.
        sys.modules["__main__"] = sys.modules["policy"] = module = types.ModuleType("__main__")
        self._variables = vars(module)
        self._predefine(np=np, numpy=np, math=math, show=self.show, ToolError=ToolError)
        vars(builtins).update(input=_no_input, exit=sys.exit, quit=sys.exit, help=_help)
        signal.signal(signal.SIGALRM, lambda *_: self._timed and self.stop("timeout"))
        # The same code draws the same numbers, even from a generator that it leaves unseeded.
        random.seed(0)
        np.random.seed(0)
        vars(numpy.random.bit_generator)["randbits"] = random.Random(0).getrandbits

    def serve(self) -> NoReturn:
        """Run each piece of code that arrives, until the host closes the channel."""
        self._channel.sendall(wire.pack({"kind": "ready"}))
        while True:
            self._channel.sendall(wire.pack({"kind": "done", **self._run(**self._receive()[0])}))

    def ask(self, data: bytes = b"", /, **request: Any) -> tuple[dict[str, Any], bytes]:
        """Send a request to the host, and return its answer. The code's timer pauses meanwhile.

        Raises:
            ToolError: If the request is refused or fails.
            Stopped: If the host tells the code to stop.
        """
        if threading.current_thread() is not threading.main_thread():
            raise ToolError("The robot takes calls from the main thread only.")
        packed = wire.pack(request, data)
        self._set_time_limit(None)
        self._channel.sendall(packed)
        answer, data = self._receive()
        self._set_time_limit(answer["left_s"])
        if answer.get("stop"):
            raise Stopped
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer, data

    def stop(self, why: wire.Stop) -> NoReturn:
        """Stop the running code by raising `Stopped`. The first reason is the one reported."""
        self._stopped_by = self._stopped_by or why
        raise Stopped

    def show(self, image: ArrayLike) -> None:
        """Send a picture with this code's result: HxW or HxWx3, as uint8 or as any numbers.

        Numbers of another type are scaled so that the lowest is black and the highest white.
        """
        pixels = np.asarray(image) if not isinstance(image, Mapping) else np.empty(0)
        if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
            raise ToolError('show takes an HxW or HxWx3 array, such as result.images["wrist"].')
        if max(pixels.shape) > wire.MAX_SHOWN_SIDE:
            raise ToolError(f"show takes up to {wire.MAX_SHOWN_SIDE} pixels a side: {pixels.shape}")
        rows, cols = pixels.shape[:2]
        self.ask(to_rgb(pixels).tobytes(), kind="show", rows=rows, cols=cols)

    def _predefine(self, **values: Any) -> None:
        """Give names to the code, and to the memory's functions, whose globals are their own."""
        self._variables.update(values)
        if MEMORY in self._packages.folders:
            vars(builtins).update(values)

    def _call(self, tool: str, /, **arguments: Any) -> ToolResult:
        if is_oversized(arguments):
            raise ToolError(OVERSIZED_MESSAGE)
        answer, _ = self.ask(kind="call", tool=tool, arguments=to_jsonable(arguments))
        return ToolResult(answer["data"], Pictures(self, answer["call"], answer["cameras"]))

    def _read(self, query: dict[str, Any]) -> Any:
        if is_oversized(query):
            raise ToolError(OVERSIZED_MESSAGE)
        answer, data = self.ask(kind="read", query=query)
        return _array(answer, data) if "shape" in answer else answer.get("value", data)

    def _add_pyrua_names(self) -> None:
        """Define PyRUA-Lean's names, once. They are builtins, so that no variable is replaced."""
        if not self._pyrua_names:
            from rpent_nb.sandbox import pyrua_names  # Other code starts sooner without it.

            self._pyrua_names = pyrua_names.install(self.show)
            vars(builtins).update(self._pyrua_names)

    def _run(
        self,
        code: str,
        name: str,
        is_program: bool,
        limit_s: float,
        tools: list[dict[str, Any]],
        instruction: str,
        pyrua_robot: str | None,
    ) -> dict[str, Any]:
        self.printed, self._stopped_by = 0, None
        sys.stdout = sys.stderr = Printer(self)
        if pyrua_robot:
            self._add_pyrua_names()
        methods = map(_method, tools)
        self._predefine(robo=make_robo(pyrua_robot, methods, self._call, instruction, self._read))
        spare = bytes(_SPARE_BYTES)  # Freed to report the error if memory runs out.
        try:
            try:
                self._set_time_limit(limit_s)
                report = {"value": evaluate(code, name, self._variables, is_program=is_program)}
            finally:
                self._set_time_limit(None)
        except self._pyrua_names.get("EpisodeFinished", ()) as ending:
            # Code may raise it too, with any reason.
            reason = "truncated" if ending.args == ("truncated",) else "terminated"
            report = {"episode_finished": reason}
        except BaseException as error:  # Whatever the code raises is its result.
            del spare
            report = {**explain(error, self._special_message(error), self._own_folders)}
        return {**report, "stopped_by": self._stopped_by}

    def _special_message(self, error: BaseException) -> str | None:
        if isinstance(error, MemoryError):
            self._stopped_by = "memory"
        if isinstance(error, SystemExit):
            return "SystemExit: exit() ends only this code. To end the episode, call finish."
        return None

    def _set_time_limit(self, seconds: float | None) -> None:
        self._timed = False
        signal.setitimer(
            signal.ITIMER_REAL, 0 if seconds is None else max(seconds, 1e-3), _ALARM_REPEAT_S
        )
        self._timed = seconds is not None

    def _receive(self) -> tuple[dict[str, Any], bytes]:
        header = self._reader.read(wire.HEADER.size)
        if len(header) < wire.HEADER.size:
            os._exit(0)
        text, data = map(self._reader.read, wire.HEADER.unpack(header))
        return json.loads(text), data


def _method(tool: Mapping[str, Any]) -> Method:
    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature([parameter(**declared) for declared in tool["parameters"]])
    return Method(tool["name"], signature, tool["doc"], tool["is_user_defined"])


def main(
    channel: int,
    level: str,
    memory_bytes: int,
    shown: list[str],
    hidden: list[str],
    canary: str,
    packages: dict[str, str],
) -> NoReturn:
    """Confine this process, check that the `canary` file is unreadable, and serve the host."""
    worker = SandboxWorker(socket.socket(fileno=channel), packages)
    sys.path[:] = [*(path for path in sys.path if path not in sys.argv[2:]), os.getcwd()]
    del sys.argv[1:]
    lockdown.limit(memory_bytes)
    if level in ("landlock", "seatbelt"):
        getattr(lockdown, level)(shown, hidden, os.getcwd())
    if level in ("bubblewrap", "landlock"):
        lockdown.seccomp()
    if level != "none":
        with contextlib.suppress(OSError):
            os.close(os.open(canary, os.O_RDONLY))
            sys.exit("it leaves files readable")
    worker.serve()
