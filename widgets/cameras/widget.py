"""The `Cameras` widget: the camera tiles and the timeline. Its view is `front/cameras.js`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import traitlets

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import Orbit
from rpent_nb.env.sim_thread import require_capability
from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.cameras.call_marks import MarkFinder
from rpent_nb.widgets.cameras.event_marks import EventMarks
from rpent_nb.widgets.cameras.frame_streamer import FREE, FrameRequest, FrameStreamer, Tile
from rpent_nb.widgets.cameras.scrub_interpolator import ScrubInterpolator
from rpent_nb.widgets.html import render, tile_images
from rpent_nb.widgets.state.anywidget_view import AnyWidgetView
from rpent_nb.widgets.state.types import ClickedPoint
from rpent_nb.widgets.state.view_model import Subject

_MOST_TICKS = 150  # With more calls than this, the timeline has no tick marks.


class Cameras(AnyWidgetView):
    """Live cameras, with a timeline through every simulator step, and marks for its events.

    For a robot that can't redraw its states, it shows the images stored after each call, and has
    no free camera.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
        cameras: One or two, each a name, `"free"` or an `Orbit`. By default, the robot's first two.
        depth: Begin with depth in place of colour, on cameras that have it.

    Raises:
        UsageError: If the robot lacks a camera, or more than two are given.
    """

    _esm, _css = load_script("cameras.js"), styles("cameras.css")
    posters = traitlets.List(traitlets.Unicode()).tag(sync=True)
    """Data URLs of the images when it was displayed. A page shows them until the kernel answers.

    A reset empties it.
    """

    def __init__(
        self,
        subject: Subject,
        cameras: str | Orbit | Sequence[str | Orbit] | None = None,
        *,
        depth: bool = False,
    ) -> None:
        super().__init__(subject)
        self._use_episode(self._view_model.episode)
        given = [cameras] if isinstance(cameras, str | Orbit) else cameras or self._names[:2]
        if len(given) > 2:
            raise UsageError(f"Give one or two cameras, not {short_repr(given)}.")
        self._tiles = [Tile(self._camera(camera), depth) for camera in given]
        self._enlarged: int | None = None  # The tile that has been enlarged to fill the widget.
        self._hover: tuple[int, float, float] | None = None
        self._streamer = FrameStreamer(
            self._frame, self._post, self._drawing, self._view_model.diagnosis.picture_sent
        )
        self._call_marks = MarkFinder(self._view_model)
        self._event_marks = EventMarks(self._post)
        self._prober = CoalescingWorker(self._probe)
        self._clicks = JobQueue()
        self._scrubber = ScrubInterpolator(self._view_model)
        self._depth = functools.lru_cache(2)(self._read_depth)
        self._view_model.attach(self, every_step=True)

    @property
    def last_pictures(self) -> dict[str, bytes]:
        """The JPEG that was last sent for each camera on show, by name. This draws nothing.

        It is empty until the first picture of the episode in view.
        """
        return dict(self._streamer.last_pictures)

    def refresh(self) -> None:
        """Work out what should be in view, and have it drawn on another thread."""
        view_model = self._view_model
        if view_model.episode != self._episode:
            self._change_episode(view_model.episode)
        cursor, branch_index, storage = (
            view_model.cursor,
            view_model.branch_index,
            view_model.result.storage,
        )
        length = branch_index.ends[-1]
        if cursor.other:
            length = max(length, view_model.other_index.ends[-1])
        position = length if cursor.position is None else min(cursor.position, length)
        n, state_index, steps = branch_index.locate(position)
        if cursor.n is not None:  # Calls that moved nothing share a position.
            chosen = min(cursor.n, len(branch_index.calls))
            if cursor.other or position == branch_index.ends[chosen]:
                n = chosen
        if view_model.following:
            n = len(branch_index.calls)
            # Stored images are captured only when a call ends, so they can't follow each step.
            if view_model.episode.has("redrawable"):
                state_index = view_model.state_index
            marks = self._call_marks.of_next_call()
        else:
            marks = self._call_marks.of_call(n)
        tiles = [
            dataclasses.replace(tile, state_index=state_index, marks=marks) for tile in self._tiles
        ]
        if cursor.other and tiles:
            first = dataclasses.replace(tiles[0], caption=view_model.branch)
            beside = view_model.other_index.locate(position)[1]
            tiles = [first, Tile(first.camera, first.depth, beside, cursor.other)]
        elif self._enlarged is not None:
            tiles = [tiles[self._enlarged]]
        timeline = {
            "position": position,
            "length": length,
            "ticks": branch_index.ends[1:] if len(branch_index.calls) <= _MOST_TICKS else [],
            "label": f"call {n} · step {steps}",
            "following": view_model.following,
            "jumps": cursor.jumps,
            "live": view_model.open,
            "rate": storage.steps_per_second,
        }
        if self._may_draw:
            extra = {"cameras": self._names, "no_depth": self._no_depth, "timeline": timeline}
            tiles = [
                dataclasses.replace(tile, depth=False) if tile.camera in self._no_depth else tile
                for tile in tiles
            ]
            self._streamer.request(
                FrameRequest(view_model.episode, tuple(tiles), extra, view_model.following)
            )
        self._event_marks.show(view_model.diagnosis.shown)

    def set_placeholders(self) -> None:
        """Draw the state that is in view into `posters`."""
        view_model = self._view_model
        view_model.refresh()  # It may not have seen a reset yet.
        with view_model.guard(self):
            episode, position = view_model.episode, view_model.wanted.position
            state_index = episode.state_index
            if position is not None:
                state_index = view_model.branch_index.locate(position)[1]
            frame = episode.frame(state_index, tile_images.SIDE)
            self.posters = [tile_images.data_url(frame.render(tile.camera)) for tile in self._tiles]

    hang_posters = set_placeholders  # The first release's name.

    def _repr_mimebundle_(self, **settings: Any) -> Any:
        self.set_placeholders()
        data, metadata = super()._repr_mimebundle_(**settings) or ({}, {})
        html = render.cameras(self.posters, [tile.name for tile in self._tiles])
        return {**data, "text/plain": "<Cameras>", "text/html": html}, metadata

    def _use_episode(self, episode: EpisodeView) -> None:
        """Read which cameras an episode has, and which of them have no depth."""
        cameras = episode.result.storage.cameras
        self._episode = episode
        self._names = (*cameras, FREE) if episode.has("redrawable") else cameras
        self._no_depth = [name for name in cameras if not episode.has_depth(name)]

    def _change_episode(self, episode: EpisodeView) -> None:
        """Follow a reset. If the new task lacks a camera that is on show, go to the defaults."""
        self._use_episode(episode)
        self.posters = []
        if any(tile.name not in self._names for tile in self._tiles):
            self._tiles = [Tile(self._camera(name), depth=False) for name in self._names[:2]]
            self._enlarged = None

    def _camera(self, camera: str | Orbit) -> str | Orbit:
        """Check a camera, and turn the name of the free one into an `Orbit`."""
        if isinstance(camera, Orbit) or camera == FREE:
            capabilities = self._episode.result.storage.capabilities
            require_capability(capabilities, "redrawable", "use the free camera")
        elif camera not in self._names:
            raise UsageError(unknown_name_message("camera", camera, self._names))
        return Orbit() if camera == FREE else camera

    def _read_depth(
        self, episode: EpisodeView, state_index: int, camera: str | Orbit, size: int
    ) -> Floats:
        return self._frame(episode, state_index).depth(camera, size)

    def _locate(self, index: int, x: float, y: float) -> ClickedPoint | None:
        """Find the pixel and the point at fractions `x` and `y` of a tile, like `back_project`."""
        if (request := self._streamer.shown) is None or index >= len(request.tiles):
            return None
        tile = request.tiles[index]
        size = request.episode.image_size
        calibration = self._frame(request.episode, tile.state_index).calibration(tile.camera, size)
        height, width = calibration.shape
        row = int(np.clip(y * height, 0, height - 1))
        col = int(np.clip(x * width, 0, width - 1))
        name = tile.camera if isinstance(tile.camera, str) else None
        if name in self._no_depth:
            return ClickedPoint(name, row, col, None, tile.state_index)
        depth = self._depth(request.episode, tile.state_index, tile.camera, size)
        point = calibration.back_project(row, col, depth).round(4) + 0.0  # Turns -0.0 into 0.0.
        return ClickedPoint(name, row, col, tuple(point.tolist()), tile.state_index)

    def _probe(self) -> None:
        with self._drawing():
            if hover := self._hover:
                self._post(
                    {"type": "probe", "index": hover[0], "text": _readout(self._locate(*hover))}
                )

    def _slot(self, index: int) -> int:
        """Return the index in `_tiles` of the tile that the page shows at an index."""
        if self._view_model.cursor.other:
            return 0
        return index if self._enlarged is None else self._enlarged

    def _change(self, index: int, **changes: Any) -> None:
        slot = self._slot(index)
        self._tiles[slot] = dataclasses.replace(self._tiles[slot], **changes)
        self._view_model.wake()

    def _on_hello(self) -> None:
        self._streamer.start_over()
        self._event_marks.start_over()
        super()._on_hello()

    def _on_taken(self, number: int) -> None:
        self._streamer.acknowledge(number)

    def _on_seek(self, position: int, seconds: float = 0, taken: int = 0) -> None:
        self._streamer.acknowledge(taken)
        self._scrubber.move_to(max(int(position), 0), seconds)

    def _on_follow(self) -> None:
        # It is a jump even if the cursor is there already: the trace may be on another page.
        jumps = self._view_model.wanted.jumps + 1
        self._view_model.move_cursor(branch=None, position=None, n=None, jumps=jumps)

    def _on_camera(self, index: int, name: str) -> None:
        self._change(index, camera=self._camera(name))

    def _on_depth(self, index: int, on: bool) -> None:
        self._change(index, depth=bool(on))

    def _on_enlarge(self, index: int) -> None:
        self._enlarged = self._slot(index) if self._enlarged is None else None
        self._view_model.wake()

    def _on_orbit(self, index: int, pan: float, tilt: float, zoom: float) -> None:
        if isinstance(old := self._tiles[self._slot(index)].camera, Orbit):
            elevation = float(np.clip(old.elevation + tilt, -89, 5))
            distance = float(np.clip(old.distance * np.exp(zoom), 0.1, 4))
            self._change(index, camera=Orbit(old.azimuth + pan, elevation, distance, old.target))

    def _on_hover(self, index: int, x: float, y: float) -> None:
        self._hover = index, x, y
        self._prober.wake()

    def _on_click(self, index: int, x: float, y: float, centre: bool) -> None:
        def job() -> None:
            with self._drawing():
                clicked = self._locate(index, x, y)
                camera = self._tiles[self._slot(index)].camera
                if clicked is None or (clicked.xyz is not None and np.isnan(clicked.xyz).any()):
                    return
                if centre and isinstance(camera, Orbit):
                    self._change(index, camera=dataclasses.replace(camera, target=clicked.xyz))
                else:
                    for listener in self._view_model.click_listeners:
                        listener(clicked)

        self._clicks.add(job)


def _readout(clicked: ClickedPoint | None) -> str:
    """Return the readout for the pixel under the pointer."""
    if clicked is None:
        return ""
    pixel = f"row {clicked.row}  col {clicked.col}"
    if clicked.xyz is None:
        return pixel
    if np.isnan(clicked.xyz).any():
        return f"{pixel}\nempty space"
    x, y, z = clicked.xyz
    return f"{pixel}\nx {x:.3f}  y {y:.3f}  z {z:.3f}"
