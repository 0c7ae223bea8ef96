"""The cameras and the timeline."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import traitlets

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import Orbit
from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.assets import script, styles
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.cameras.frame_streamer import FREE, FrameRequest, FrameStreamer, Tile
from rpent_nb.widgets.cameras.scrub_interpolator import ScrubInterpolator
from rpent_nb.widgets.html import render, tile_images
from rpent_nb.widgets.html.tile_images import Marks
from rpent_nb.widgets.state.anywidget_view import AnyWidgetView
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall
from rpent_nb.widgets.state.view_model import Subject

_MOST_TICKS = 150


class Cameras(AnyWidgetView):
    """Live cameras, with a timeline through every simulator step.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
        cameras: One or two, each a name, `"free"` or an `Orbit`. By default, the robot's first two.
        depth: Begin with depth in place of colour.
    """

    _esm, _css = script("cameras.js"), styles("cameras.css")
    posters = traitlets.List(traitlets.Unicode()).tag(sync=True)
    """The pictures from when it was displayed, which a page shows until the kernel answers."""

    def __init__(
        self,
        subject: Subject,
        cameras: str | Orbit | Sequence[str | Orbit] | None = None,
        *,
        depth: bool = False,
    ) -> None:
        super().__init__(subject)
        self._names = (*self._viewer.result.storage.cameras, FREE)
        given = [cameras] if isinstance(cameras, str | Orbit) else cameras or self._names[:2]
        if len(given) > 2:
            raise UsageError(f"Give one or two cameras, not {short_repr(given)}.")
        self._tiles = [Tile(self._camera(camera), depth) for camera in given]
        self._alone: int | None = None
        self._hover: tuple[int, float, float] | None = None
        self._painter = FrameStreamer(self._frame, self._post, self._drawing)
        self._prober, self._clicks = CoalescingWorker(self._probe), JobQueue()
        self._glide = ScrubInterpolator(self._viewer)
        self._depth = functools.lru_cache(2)(self._measure)
        self._viewer.attach(self, every_step=True)

    def refresh(self) -> None:
        """Work out what should be in view. Another thread draws it."""
        viewer = self._viewer
        cursor, line, storage = viewer.cursor, viewer.line, viewer.result.storage
        lines = {viewer.branch: line, **({cursor.other: viewer.other_line} if cursor.other else {})}
        length = max(one.ends[-1] for one in lines.values())
        position = length if cursor.position is None else min(cursor.position, length)
        n, row, steps = line.locate(position)
        n = n if cursor.n is None else min(cursor.n, len(line.calls))
        marks = None
        if viewer.following:
            n, row = len(line.calls), viewer.row
            marks = (
                Marks(viewer.aim, viewer.way.path, viewer.recording.side) if viewer.aim else None
            )
        elif n and (call := line.calls[n - 1]).image_side:
            marks = Marks(DraftCall(call.tool, call.arguments), (), call.image_side)
        tiles = [dataclasses.replace(tile, row=row, marks=marks) for tile in self._tiles]
        if cursor.other:
            first = dataclasses.replace(tiles[0], caption=viewer.branch)
            beside = viewer.other_line.locate(position)[1]
            tiles = [first, Tile(first.camera, first.depth, beside, cursor.other)]
        elif self._alone is not None:
            tiles = [tiles[self._alone]]
        timeline = {
            "position": position,
            "length": length,
            "ticks": line.ends[1:] if len(line.calls) <= _MOST_TICKS else [],
            "label": f"call {n} · step {steps}",
            "following": viewer.following,
            "live": viewer.open,
            "rate": storage.steps_per_second,
        }
        if self._may_draw:
            facts = {"cameras": self._names, "timeline": timeline}
            self._painter.want(
                FrameRequest(viewer.recording, tuple(tiles), facts, viewer.following)
            )

    def hang_posters(self) -> None:
        """Fill `posters`."""
        with self._viewer.guard(self):
            recording = self._viewer.recording
            frame = recording.frame(recording.row, tile_images.SIDE)
            self.posters = [tile_images.data_url(frame.render(tile.camera)) for tile in self._tiles]

    def _repr_mimebundle_(self, **settings: Any) -> Any:
        self.hang_posters()
        data, metadata = super()._repr_mimebundle_(**settings) or ({}, {})
        html = render.cameras(self.posters, [tile.name for tile in self._tiles])
        return {**data, "text/plain": "<Cameras>", "text/html": html}, metadata

    def _camera(self, camera: str | Orbit) -> str | Orbit:
        if not isinstance(camera, Orbit) and camera not in self._names:
            raise UsageError(unknown_name_message("camera", camera, self._names))
        return Orbit() if camera == FREE else camera

    def _measure(self, recording: EpisodeView, row: int, camera: str | Orbit, size: int) -> Floats:
        return self._frame(recording, row).depth(camera, size)

    def _locate(self, index: int, x: float, y: float) -> ClickedPoint | None:
        """What a place on a tile shows, found just as `back_project` would."""
        if (shot := self._painter.shown) is None or index >= len(shot.tiles):
            return None
        tile, side = shot.tiles[index], shot.recording.side
        row, col = (int(np.clip(fraction * side, 0, side - 1)) for fraction in (y, x))
        depth = self._depth(shot.recording, tile.row, tile.camera, side)
        calibration = self._frame(shot.recording, tile.row).calibration(tile.camera, side)
        point = calibration.back_project(row, col, depth).round(4) + 0.0
        name = tile.camera if isinstance(tile.camera, str) else None
        return ClickedPoint(name, row, col, tuple(point.tolist()))

    def _probe(self) -> None:
        with self._drawing():
            if hover := self._hover:
                self._post({"type": "probe", "index": hover[0], "text": _say(self._locate(*hover))})

    def _slot(self, index: int) -> int:
        """Which of the chosen cameras a tile on the page has."""
        if self._viewer.cursor.other:
            return 0
        return index if self._alone is None else self._alone

    def _change(self, index: int, **changes: Any) -> None:
        slot = self._slot(index)
        self._tiles[slot] = dataclasses.replace(self._tiles[slot], **changes)
        self._viewer.wake()

    def _on_hello(self) -> None:
        self._painter.start_over()
        super()._on_hello()

    def _on_taken(self, number: int) -> None:
        self._painter.note_taken(number)

    def _on_seek(self, position: int, seconds: float = 0, taken: int = 0) -> None:
        self._painter.note_taken(taken)
        self._glide.to(max(int(position), 0), seconds)

    def _on_follow(self) -> None:
        self._viewer.follow()

    def _on_camera(self, index: int, name: str) -> None:
        self._change(index, camera=self._camera(name))

    def _on_depth(self, index: int, on: bool) -> None:
        self._change(index, depth=bool(on))

    def _on_enlarge(self, index: int) -> None:
        self._alone = self._slot(index) if self._alone is None else None
        self._viewer.wake()

    def _on_orbit(self, index: int, turn: float, tilt: float, zoom: float) -> None:
        if isinstance(old := self._tiles[self._slot(index)].camera, Orbit):
            elevation = float(np.clip(old.elevation + tilt, -89, 5))
            distance = float(np.clip(old.distance * np.exp(zoom), 0.1, 4))
            self._change(index, camera=Orbit(old.azimuth + turn, elevation, distance, old.target))

    def _on_hover(self, index: int, x: float, y: float) -> None:
        self._hover = index, x, y
        self._prober.wake()

    def _on_click(self, index: int, x: float, y: float, centre: bool) -> None:
        def job() -> None:
            with self._drawing():
                pick, camera = self._locate(index, x, y), self._tiles[self._slot(index)].camera
                if pick is None or np.isnan(pick.xyz).any():
                    return
                if centre and isinstance(camera, Orbit):
                    self._change(index, camera=dataclasses.replace(camera, target=pick.xyz))
                else:
                    for listener in self._viewer.on_pick:
                        listener(pick)

        self._clicks.add(job)


def _say(pick: ClickedPoint | None) -> str:
    if pick is None:
        return ""
    point = "x {:.3f}  y {:.3f}  z {:.3f}".format(*pick.xyz)
    return f"row {pick.row}  col {pick.col}\n{'empty space' if np.isnan(pick.xyz).any() else point}"
