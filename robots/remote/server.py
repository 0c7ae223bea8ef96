"""Serve a robot to rpent-nb from another Python environment.

This file needs only NumPy, so it can be run by any Python of version 3.8 or later, or copied to a
robot's own computer:

    python server.py my_robot.py:MyRobot --port 8765

The class is made with the keywords that the client sends, and its public methods are then called
by name. docs/add-a-robot.md lists those that it needs.

A message is two lengths, a JSON text, and the bytes of the arrays that the text refers to. Reading
one can make nothing but JSON values and arrays of numbers.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import hmac
import importlib
import json
import math
import os
import secrets
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

PROTOCOL = 1
"""The protocol's version, which both ends must share."""
TOKEN_VARIABLE = "RPENT_ROBOT_TOKEN"
"""The environment variable that holds the token of a server on a port."""

_LENGTHS = struct.Struct("!II")  # The bytes of a message's text, and of its arrays.
_MAX_MESSAGE_BYTES = 2**31  # A kitchen's model, with its textures, is the largest.
_MAX_GREETING_BYTES = 1024  # All that is read from a client that has not shown the token.
_GREETING_TIMEOUT_S = 5
_ARRAY = "$array"


def send(connection: socket.socket, message: Any) -> None:
    """Send JSON values, among which there may be NumPy arrays and scalars."""
    arrays: list[np.ndarray[Any, Any]] = []

    def refer_to(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"A {type(value).__name__} is not JSON, or an array of numbers.")
        offset = sum(array.nbytes for array in arrays)
        arrays.append(np.ascontiguousarray(value))
        return {_ARRAY: [value.dtype.str, value.shape, offset]}

    text = json.dumps(message, default=refer_to).encode()
    lengths = _LENGTHS.pack(len(text), sum(array.nbytes for array in arrays))
    connection.sendall(b"".join([lengths, text, *(array.tobytes() for array in arrays)]))


def receive(read_into: Callable[[memoryview], int], limit: int = _MAX_MESSAGE_BYTES) -> Any:
    """Read one message.

    Args:
        read_into: Fills some of a buffer, as `socket.recv_into` does.
        limit: The most bytes to accept.

    Raises:
        EOFError: If the other end has gone.
        ValueError: If the bytes are not a message, or too many.
    """

    def read(count: int) -> bytearray:
        content = bytearray(count)
        rest = memoryview(content)
        while rest:
            if not (filled := read_into(rest)):
                raise EOFError
            rest = rest[filled:]
        return content

    text_bytes, array_bytes = _LENGTHS.unpack(read(_LENGTHS.size))
    if text_bytes + array_bytes > limit:
        raise ValueError(f"a message of {text_bytes + array_bytes} bytes is over {limit}")
    text, content = read(text_bytes), read(array_bytes)

    def resolve(fields: dict[str, Any]) -> Any:
        if _ARRAY not in fields:
            return fields
        dtype, shape, offset = fields[_ARRAY]
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"an array of {dtype!r} is not one of numbers")
        return np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape)

    try:
        return json.loads(text, object_hook=resolve)
    except (TypeError, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


def answer(connection: socket.socket, robot_class: Callable[..., Any]) -> None:
    """Call a robot's methods for a client, until it leaves. `load` makes or replaces the robot."""
    robot = None
    try:
        while True:
            request = receive(connection.recv_into)
            method, arguments = request["method"], request["arguments"]
            try:
                if method == "load":
                    previous, robot = robot, None
                    _close(previous)
                    del previous
                    gc.collect()  # A simulator is large, and full of cycles.
                    robot = robot_class(**arguments)
                    can_restore = hasattr(robot, "restore")
                    result = {"protocol": PROTOCOL, "spec": robot.spec, "can_restore": can_restore}
                elif method.startswith("_"):
                    raise AttributeError(f"{method} is private")
                else:
                    result = getattr(robot, method)(**arguments)
                send(connection, {"result": result})
            except Exception as error:  # The robot's own code, whose failure the client reports.
                traceback.print_exc()
                send(connection, {"error": str(error), "kind": type(error).__name__})
    except (EOFError, OSError):
        pass
    finally:
        _close(robot)


def _close(robot: Any) -> None:
    if hasattr(robot, "close"):
        robot.close()


def listen(port: int, token: str, robot_class: Callable[..., Any], *, stay: bool) -> None:
    """Serve clients that show a token, on a loopback port.

    Args:
        port: The port, or 0 for any that is free.
        token: What a client's first message must hold.
        robot_class: Makes a robot for each client that asks for one.
        stay: Whether to go on once the last client has left.
    """
    clients: set[socket.socket] = set()
    all_left = threading.Event()

    def serve(connection: socket.socket) -> None:
        with connection, contextlib.suppress(EOFError, OSError, ValueError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(_GREETING_TIMEOUT_S)
            shown = receive(connection.recv_into, _MAX_GREETING_BYTES)
            if not hmac.compare_digest(ascii(shown), ascii(token)):
                send(connection, {"error": "the token is wrong", "kind": "PermissionError"})
                return
            connection.settimeout(None)
            clients.add(connection)
            try:
                send(connection, {"result": None})
                answer(connection, robot_class)
            finally:
                clients.remove(connection)
                if not (clients or stay):
                    all_left.set()

    def accept() -> None:
        while True:
            threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()

    listener = socket.create_server(("127.0.0.1", port))
    print(f"Listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    threading.Thread(target=accept, daemon=True).start()
    all_left.wait()


def die_with_parent(lifeline: int) -> None:
    """End this process and its children once a pipe closes, to which only the parent can write."""
    import fcntl

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    # On Linux, the signal ends even a process that is stuck in C code, where no thread can run.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=watch, daemon=True).start()


def find_class(name: str) -> Callable[..., Any]:
    """Return a function that imports `file.py:Class` or `module:Class`, and calls it."""
    source, _, attribute = name.rpartition(":")
    sys.path[0] = str(Path(source).resolve().parent if source.endswith(".py") else Path.cwd())
    module = Path(source).stem if source.endswith(".py") else source
    return lambda **settings: getattr(importlib.import_module(module), attribute)(**settings)


def main() -> None:
    """Serve the robot that the command line names."""
    parser = argparse.ArgumentParser(description="Serve a robot to rpent-nb.")
    parser.add_argument("robot", help="file.py:Class, or module:Class.")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--port", type=int, help=f"On 127.0.0.1. The token is ${TOKEN_VARIABLE}.")
    where.add_argument("--pipes", type=int, nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--stay", action="store_true", help="Outlive the last client's kernel.")
    arguments = parser.parse_args()
    robot_class = find_class(arguments.robot)
    if arguments.pipes:
        channel, lifeline = arguments.pipes
        die_with_parent(lifeline)
        os.set_inheritable(channel, False)
        answer(socket.socket(fileno=channel), robot_class)
        return
    if not (token := os.environ.get(TOKEN_VARIABLE)):
        token = secrets.token_urlsafe()
        print(f"Set {TOKEN_VARIABLE}={token} for the client.")
    listen(arguments.port, token, robot_class, stay=arguments.stay)


if __name__ == "__main__":
    main()
