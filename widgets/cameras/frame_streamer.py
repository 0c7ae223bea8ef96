"""Draw the newest view and send it, at the pace of the page. Frames are dropped, never queued."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from rpent_nb.env.camera import Orbit
from rpent_nb.env.frame import CameraImages
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.background import CoalescingWorker
from rpent_nb.widgets.html import tile_images
from rpent_nb.widgets.html.tile_images import Marks
from rpent_nb.widgets.state.anywidget_view import Listener

FREE = "free"

_IN_FLIGHT = 8  # What a quick page has not told of yet. See glide.py for why it tells so seldom.
_PATIENCE_S = 1.0  # For a page that answers.
_LIVE_S = 0.1  # Between frames while the robot moves, or while a cell blocks the page's answers.
_SETTLE_S = 0.15  # How long a view stands still before its draft is replaced.


@dataclass(frozen=True)
class Tile:
    """What one camera shows."""

    camera: str | Orbit
    depth: bool
    row: int = 0
    caption: str = ""
    marks: Marks | None = None

    @property
    def name(self) -> str:
        """The camera's."""
        return FREE if isinstance(self.camera, Orbit) else self.camera


@dataclass(frozen=True)
class FrameRequest:
    """The tiles, and the `facts` that go to the page with them. It is `live` if it is of now."""

    recording: EpisodeView
    tiles: tuple[Tile, ...]
    facts: dict[str, Any]
    live: bool


class FrameStreamer:
    """A view that changes is sent as a draft, and again in full once it stands still.

    Args:
        frame: Gives a state's images.
        post: Sends a frame.
        guard: What it draws inside.

    Attributes:
        shown: What was last sent.
    """

    def __init__(
        self,
        frame: Callable[[EpisodeView, int], CameraImages],
        post: Listener,
        guard: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.shown: FrameRequest | None = None
        self._frame, self._post, self._guard, self._chore = (
            frame,
            post,
            guard,
            CoalescingWorker(self._paint),
        )
        self._wanted: FrameRequest | None = None
        self._pictures: dict[object, tuple[bytes, str, bool]] = {}
        self._changed = threading.Condition()
        self._sent = self._taken = 0
        self._heard = self._posted = self._drew = -_PATIENCE_S

    def want(self, shot: FrameRequest) -> None:
        """Ask for a view, in place of any that has not been drawn yet."""
        with self._changed:
            self._wanted = shot
            self._changed.notify_all()
        if shot != self.shown:
            self._chore.wake()

    def note_taken(self, number: int) -> None:
        """Hear that a page has the frames up to this one."""
        with self._changed:
            self._taken, self._heard = max(self._taken, number), time.monotonic()
            self._changed.notify_all()

    def start_over(self) -> None:
        """Send the view again, for a new page."""
        self.shown = None
        self.note_taken(self._sent)

    def _paint(self) -> None:
        self._wait_for_page()
        if self._follows_motion():
            time.sleep(max(self._drew + _LIVE_S - time.monotonic(), 0))
        if (shot := self._wanted) is None:
            return
        before, self.shown = self.shown, shot
        with self._guard():
            if shot != before:
                self._send(shot, draft=before is not None)
            if any(draft for *_, draft in self._pictures.values()):
                with self._changed:
                    moved_on = self._changed.wait_for(lambda: self._wanted != shot, _SETTLE_S)
                if not moved_on:
                    self._send(shot, draft=False)

    def _follows_motion(self) -> bool:
        old, new = self.shown, self._wanted
        return bool(old and new and old.live and new.live and old.tiles[0].row != new.tiles[0].row)

    def _wait_for_page(self) -> None:
        with self._changed:
            patience = _PATIENCE_S if time.monotonic() - self._heard < _PATIENCE_S else _LIVE_S
            left = self._posted + patience - time.monotonic()
            self._changed.wait_for(lambda: self._sent - self._taken < _IN_FLIGHT, left)

    def _send(self, shot: FrameRequest, *, draft: bool) -> None:
        tiles, buffers, drawn = [], [], dict[object, tuple[bytes, str, bool]]()
        for tile in shot.tiles:
            frame = self._frame(shot.recording, tile.row)
            key = (shot.recording, tile.row, tile.camera, tile.depth)
            kept = self._pictures.get(key)
            if kept is None or kept[2] > draft:
                if kept and self._wanted != shot:  # A new view matters more than a finer one.
                    return
                self._drew = time.monotonic() if draft else self._drew
                kept = (*tile_images.draw(frame, tile.camera, depth=tile.depth, draft=draft), draft)
            picture, legend, _ = drawn[key] = kept
            marks = tile_images.place(frame, tile.camera, tile.marks) if tile.marks else {}
            shows = {"camera": tile.name, "depth": tile.depth, "state": tile.row}
            tiles.append({**shows, "legend": legend, "caption": tile.caption, "marks": marks})
            buffers.append(picture)
        self._pictures, self._sent, self._posted = drawn, self._sent + 1, time.monotonic()
        fine = not any(draft for *_, draft in drawn.values())
        message = {"type": "frame", "number": self._sent, "tiles": tiles, "fine": fine}
        self._post({**message, **shot.facts}, buffers)
