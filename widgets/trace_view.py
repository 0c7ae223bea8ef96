"""The trace: a card for each call, a page at a time, so that a long one costs no more."""

import io
import itertools
import threading
import time
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image

from rpent_nb._util.images import jpeg
from rpent_nb.env.frame import CameraImages
from rpent_nb.errors import pluralize
from rpent_nb.record.trace import CallRecord, Trace
from rpent_nb.record.transcript import Message
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.assets import script, styles
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.tile_images import THUMBNAIL
from rpent_nb.widgets.state import call_cards, planner_choice
from rpent_nb.widgets.state.anywidget_view import AnyWidgetView
from rpent_nb.widgets.state.view_model import Subject

PAGE = 25

_CAMERAS_S = 0.15
_one_at_a_time = threading.Lock()  # Saved runs that took turns would reload their scenes each time.


class TraceView(AnyWidgetView):
    """The calls of a branch, or of two side by side, with what the model said and saw.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
    """

    _esm, _css = script("trace.js"), styles("trace.css")

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._recording, self._story = self._viewer.recording, call_cards.TranscriptIndex()
        self._episodes = 0
        self._end: int | None = None
        self._cursor = self._viewer.cursor
        self._page: dict[str, Any] = {}
        self._stamps: dict[str, tuple[object, ...]] = {}
        self._undrawn: dict[str, tuple[EpisodeView, CallRecord, Message | None]] = {}
        self._forget = False
        self._painter, self._errands = CoalescingWorker(self._paint), JobQueue()
        self._viewer.attach(self)

    def refresh(self) -> None:
        """Send the page if it has changed, with those of its cards that have."""
        viewer = self._viewer
        if viewer.recording != self._recording:
            self._recording, self._story = viewer.recording, call_cards.TranscriptIndex()
            self._episodes, self._end = self._episodes + 1, None
        if self._forget:
            self._forget, self._page, self._stamps = False, {}, {}
        self._story.follow(self._recording.messages)
        page, calls = self._lay_out()
        story, running, fresh = self._story, viewer.status.active, {}
        stamps = {
            key: call_cards.stamp(call, story, running=running) for key, (_, call) in calls.items()
        }
        for key, (n, call) in calls.items():
            if stamps[key] != self._stamps.get(key):
                fresh[key] = call_cards.card(n, call, story, running=running)
                if call.result.images:
                    self._undrawn[key] = self._recording, call, story.answer.get(call.id)
        for key in self._stamps.keys() - stamps.keys():
            self._undrawn.pop(key, None)
        self._stamps = stamps
        if fresh or page != self._page:
            self._page = page
            self._post({"type": "page", **page, "cards": fresh})
        if self._undrawn and self._may_draw:
            self._painter.wake()

    def _lay_out(self) -> tuple[dict[str, Any], dict[str, tuple[int, CallRecord]]]:
        viewer, story = self._viewer, self._story
        cursor, storage = viewer.cursor, viewer.result.storage
        lines = [viewer.line, *([viewer.other_line] if cursor.other else [])]
        total, chosen = max(len(line.calls) for line in lines), cursor.n
        if chosen is None and cursor.position is not None:
            chosen = max(line.locate(cursor.position)[0] for line in lines)
        end = min(self._end or total, total)
        if cursor != self._cursor:
            self._cursor, sought = cursor, chosen
            if cursor.other and chosen is None:  # Where the two part.
                pairs = zip(viewer.line.calls, viewer.other_line.calls, strict=False)
                sought = sum(one.id == other.id for one, other in pairs) + 1
            if sought is None or not end - PAGE < max(sought, 1) <= end:
                end = total if sought is None else min(max(sought + PAGE // 2, PAGE), total)
        self._end, first = None if end == total else end, max(end - PAGE, 0)
        calls, rows = {}, []
        for n, row in enumerate(itertools.zip_longest(*(s.calls[first:end] for s in lines)), first):
            keys = [f"{self._episodes}:{call.id}" if call else "" for call in row]
            calls.update({key: (n + 1, call) for key, call in zip(keys, row, strict=True) if call})
            rows.append(list(dict.fromkeys(keys)))
        ongoing = viewer.status.active or story.last is None
        shows_tail = ongoing and cursor.branch is None and end == total
        page = {
            "rows": rows,
            "first": first,
            "end": end,
            "total": total,
            "chosen": chosen,
            "tail": [call_cards.note(message) for message in story.tail] if shows_tail else [],
            "branches": [[name, self._sum_up(head)] for name, head in storage.branches.items()],
            "shown": [viewer.branch, cursor.other],
            "current": storage.branch,
            "open": viewer.open,
        }
        return page, calls

    def _sum_up(self, head: int | None) -> str:
        tree = self._recording.tree
        solved = head is not None and tree.calls[head].steps_to_success is not None
        return pluralize(tree.depth(head), "call") + ", solved" * solved

    def _paint(self) -> None:
        """Send thumbnails, newest first. The cameras come first."""
        time.sleep(_CAMERAS_S)
        with self._drawing(), _one_at_a_time:
            while self._may_draw and not self._recording.moving:
                try:
                    key, (recording, call, answer) = self._undrawn.popitem()
                except KeyError:
                    return
                if sent := recording.sent(answer) if answer else []:
                    images = {image.camera: _shrink(image.data) for image in sent}
                else:
                    frame = self._frame_of(recording, call)
                    images = {name: jpeg(frame.render(name, THUMBNAIL, "draft")) for name in frame}
                facts = {"key": key, "cameras": list(images), "sent": bool(sent)}
                self._post({"type": "thumbnails", **facts}, list(images.values()))

    def _frame_of(self, recording: EpisodeView, call: CallRecord) -> CameraImages:
        own = call.result.images
        frame = self._frame(recording, getattr(own, "state_index", 0))
        if isinstance(own, CameraImages) and own.labels:
            return replace(frame, cameras=own.cameras, size=own.size, labels=own.labels)
        return frame

    def _repr_mimebundle_(self, **settings: Any) -> Any:
        self._viewer.refresh()
        trace = Trace(self._viewer.line.calls)
        data, metadata = super()._repr_mimebundle_(**settings) or ({}, {})
        return {**data, "text/plain": "<TraceView>", "text/html": render.to_html(trace)}, metadata

    def _on_hello(self) -> None:
        self._forget = True
        super()._on_hello()

    def _on_turn(self, by: int) -> None:
        self._end = max(self._page["end"] + PAGE * int(by), PAGE)
        self._viewer.wake()

    def _on_choose(self, n: int, column: int) -> None:
        line = self._viewer.other_line if column else self._viewer.line
        self._viewer.look(position=line.ends[min(n, len(line.calls))], n=n)

    def _on_show(self, branch: str) -> None:
        self._viewer.look(branch=branch, position=None, n=None)

    def _on_compare(self, branch: str | None) -> None:
        self._viewer.look(other=branch)

    def _on_images(self, message: int) -> None:
        def job() -> None:
            with self._viewer.guard(self):
                sent = self._recording.sent(self._recording.messages[message])
                facts = {"message": message, "cameras": [image.camera for image in sent]}
                self._post({"type": "images", **facts}, [image.data for image in sent])

        self._errands.add(job)

    def _on_tagged(self, call: int) -> None:
        def job() -> None:
            with self._drawing():
                frame = self._frame_of(self._recording, self._recording.tree.calls[call])
                facts = {"message": f"call-{call}", "cameras": list(frame)}
                self._post({"type": "images", **facts}, [jpeg(frame[name]) for name in frame])

        self._errands.add(job)

    def _on_checkout(self, branch: str) -> None:
        self._viewer.follow()
        self._viewer.act(self, lambda session: session.checkout(branch))

    def _on_rewind(self, branch: str, n: int) -> None:
        def job(session: Session) -> None:
            session.rewind(n, branch)
            self._viewer.follow()

        self._viewer.act(self, job)

    def _on_fork(self, branch: str, n: int) -> None:
        viewer = self._viewer

        def job(session: Session) -> None:
            with viewer.words() as words:
                changes = planner_choice.changes(session, viewer.picks)
                session.fork(n, branch=branch, say=words, paused=True, **changes)
            viewer.follow()

        viewer.act(self, job)


def _shrink(data: bytes) -> bytes:
    image = PIL.Image.open(io.BytesIO(data))
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return jpeg(np.asarray(image))
