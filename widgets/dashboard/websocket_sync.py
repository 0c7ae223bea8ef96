"""Synchronise a tree of widgets with one page, over a WebSocket. The page runs `front/page.js`."""

import asyncio
import contextlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from rpent_nb.widgets._base.factory import Widget

_WRITABLE_TRAITS = ("value", "index")
"""The only traits that a page may set."""

_HEARTBEAT_S = 2.0
"""The longest silence. It lets the page notice a connection that has died without closing."""

_GOODBYE = {"stopped": True}

Guard = Callable[[], contextlib.AbstractContextManager[None]]
_Packet = tuple[Mapping[str, Any], Sequence[bytes]]


class WidgetSync:
    """Sends widgets' state and messages to a page, and applies what a person does there.

    Widgets change on any thread. Everything else here happens on the server's event loop.

    Args:
        root: The outermost widget.
        guard: Makes the context manager that each message from the page is handled in.
        connection: The page's socket, already accepted.

    Attributes:
        ended: Set once nothing more will be sent to the page.
    """

    def __init__(self, root: Widget, guard: Guard, connection: WebSocket) -> None:
        self._root, self._guard, self._connection = root, guard, connection
        self.ended = threading.Event()
        self._loop = asyncio.get_running_loop()
        self._outbox = asyncio.Queue[_Packet]()
        self._widgets: dict[str, Widget] = {}
        self._cleanups: dict[str, contextlib.ExitStack] = {}
        self._open = True
        self._applying: dict[str, dict[str, Any]] = {}  # The state that the page is setting now.
        self._greeted: dict[str, Widget] = {}  # The widgets whose views have said hello.

    async def run(self) -> None:
        """Serve the page until it disconnects."""
        with contextlib.suppress(WebSocketDisconnect):
            self._add(self._root)
            self._put({"root": self._root.model_id})
            sender = asyncio.create_task(self._send())
            try:
                while True:
                    text = await self._connection.receive_text()
                    with self._guard():
                        self._receive(**json.loads(text))
            finally:
                self._open = False
                sender.cancel()
                self._leave()
                for cleanup in self._cleanups.values():
                    cleanup.close()
                self.ended.set()

    def say_goodbye(self) -> None:
        """Tell the page that the server is stopping. Any other thread may call it."""
        self._leave()  # At once, or a closed session's panel would load the scene again for it.
        self._on_loop(lambda: self._put(_GOODBYE))

    def _leave(self) -> None:
        """Tell the widgets that this page no longer looks at them. Any thread may call it."""
        greeted, self._greeted = self._greeted, {}
        for widget in list(greeted.values()):
            widget._handle_custom_msg({"type": "bye"}, [])

    def _add(self, widget: Widget) -> None:
        """Send a widget to the page, and follow its changes from now on."""
        if widget.comm is None or (name := widget.model_id) in self._widgets:
            return
        self._widgets[name] = widget

        def changed(change: Mapping[str, Any]) -> None:
            if change["name"] == "comm":
                self._on_loop(lambda: self._forget(name))
            elif change["name"] in widget.keys and not self._is_echo(name, change):
                self._on_loop(lambda: self._update(name, change["name"]))

        def posted(content: Mapping[str, Any], buffers: Sequence[bytes]) -> None:
            self._on_loop(lambda: self._put({"id": name, "content": content}, buffers))

        self._cleanups[name] = cleanup = contextlib.ExitStack()
        widget.observe(changed)
        cleanup.callback(widget.unobserve, changed)
        if hasattr(widget, "listeners"):
            widget.listeners.append(posted)
            cleanup.callback(widget.listeners.remove, posted)
        self._update(name, None)

    def _forget(self, name: str) -> None:
        """Stop following a widget, so that it can be freed, and have the page drop it."""
        if self._widgets.pop(name, None):
            self._greeted.pop(name, None)
            self._cleanups.pop(name).close()
            self._put({"id": name, "closed": True})

    def _update(self, name: str, key: str | None) -> None:
        """Send one trait of a widget, or all of them if `key` is None."""
        if not (widget := self._widgets.get(name)):
            return
        keys = [key] if key else [key for key in widget.keys if key not in ("layout", "style")]
        state = widget.get_state([key for key in keys if key != "children"])
        if "children" in keys:
            children = widget.children
            for child in children:
                self._add(child)
            state["children"] = [child.model_id for child in children if child.comm]
        self._put({"id": name, "state": state})

    def _receive(
        self,
        id: str,
        state: Mapping[str, Any] | None = None,
        content: Mapping[str, Any] | None = None,
    ) -> None:
        if not (widget := self._widgets.get(id)):  # It closed while the message was on its way.
            return
        if state is None:
            if content == {"type": "hello"}:
                self._greeted[id] = widget
            widget._handle_custom_msg(content, [])
        elif not getattr(widget, "disabled", True):
            self._applying = {id: {key: state[key] for key in _WRITABLE_TRAITS if key in state}}
            try:
                widget.set_state(self._applying[id])
            finally:
                self._applying = {}

    def _is_echo(self, name: str, change: Mapping[str, Any]) -> bool:
        """Return whether this page made a change. Sent back late, it would undo newer typing."""
        return (change["name"], change["new"]) in self._applying.get(name, {}).items()

    def _on_loop(self, job: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(lambda: job() if self._open else None)

    def _put(self, message: Mapping[str, Any], buffers: Sequence[bytes] = ()) -> None:
        self._outbox.put_nowait((message, buffers))

    async def _send(self) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # The page has gone.
            while not self.ended.is_set():
                message, buffers = await self._next_packet()
                for buffer in buffers:
                    await self._connection.send_bytes(buffer)
                await self._connection.send_text(json.dumps(message))
                if message is _GOODBYE:
                    self.ended.set()

    async def _next_packet(self) -> _Packet:
        try:
            async with asyncio.timeout(_HEARTBEAT_S):
                return await self._outbox.get()
        except TimeoutError:
            return {}, ()
