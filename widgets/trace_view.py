"""The `TraceView` widget: a card for each call. Its view is `front/trace.js`.

Cards are sent a page at a time, so that a long trace costs no more than a short one.
"""

import io
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image

from rpent_nb._util.images import jpeg
from rpent_nb.env.cell_images import CellImages
from rpent_nb.env.frame import CameraImages
from rpent_nb.errors import pluralize
from rpent_nb.record.trace import CallRecord, Trace
from rpent_nb.record.transcript import Message
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.tile_images import THUMBNAIL
from rpent_nb.widgets.state import call_cards, planner_choice
from rpent_nb.widgets.state.anywidget_view import AnyWidgetView
from rpent_nb.widgets.state.notes import Note, TraceNotes
from rpent_nb.widgets.state.transcript_index import TranscriptIndex
from rpent_nb.widgets.state.types import Cursor
from rpent_nb.widgets.state.view_model import Subject

PAGE = 25
"""The number of calls on a page."""

_THUMBNAIL_DELAY_S = 0.15  # Lets the cameras draw first.
# One trace draws at a time. Saved runs that alternated would reload their scenes at each switch.
_thumbnail_lock = threading.Lock()


class TraceView(AnyWidgetView):
    """The calls of a branch, or of two side by side, with what the model said and saw.

    It offers to rewind, fork and check out only while the session is open, and only if the robot
    can restore its state. A diagnosis shows on the card of the call that it blames.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.

    Attributes:
        open_copy: What "Fork before this" calls when there is no session, with a number of calls
            and a branch. A `Panel` sets it. Without it, the card gives only the line of code.
    """

    _esm, _css = load_script("trace.js"), styles("trace.css")

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._episode = self._view_model.episode
        self._transcript = TranscriptIndex()
        self._episode_count = 0  # Part of each card's key, because call ids start again at a reset.
        self._end: int | None = None  # The number of the page's last call. None follows the end.
        self._cursor = Cursor()
        self._page: dict[str, Any] = {}
        self._card_versions: dict[str, tuple[object, ...]] = {}
        self._undrawn: dict[str, tuple[EpisodeView, CallRecord, Message | None]] = {}
        self._resend_all = False
        self.open_copy: Callable[[int, str], object] | None = None
        self._opening = False
        self._underway: set[tuple[object, ...]] = (
            set()
        )  # The rewinds and forks that were asked for.
        self._thumbnail_worker = CoalescingWorker(self._send_thumbnails)
        self._image_jobs = JobQueue()
        self._view_model.attach(self)

    def refresh(self) -> None:
        """Send the page of calls if it has changed, with only the cards that have changed."""
        view_model = self._view_model
        if view_model.episode != self._episode:
            self._episode = view_model.episode
            self._transcript = TranscriptIndex()
            self._episode_count += 1
            self._end = None
        if self._resend_all:
            self._resend_all = False
            self._page = {}
            self._card_versions = {}
        transcript, tree = self._transcript, self._episode.tree
        transcript.follow(self._episode.messages, tree.calls)
        notes = TraceNotes(transcript, tree, view_model.result, view_model.status)
        endings = self._endings(notes)
        page, calls = self._lay_out()
        shows_tail = view_model.cursor.branch is None and page["end"] == page["total"]
        page |= {"opening": endings.get(None, []), "tail": notes.tail() if shows_tail else []}
        changed_cards = {}
        versions = {
            key: call_cards.card_version(call, transcript, endings.get(call.id, []))
            for key, (_, call) in calls.items()
        }
        for key, (n, call) in calls.items():
            if versions[key] != self._card_versions.get(key):
                before, after = notes.before(call), endings.get(call.id, [])
                changed_cards[key] = call_cards.card(n, call, transcript, before, after)
                if call.result.images:
                    self._undrawn[key] = self._episode, call, transcript.answer.get(call.id)
        for key in self._card_versions.keys() - versions.keys():
            self._undrawn.pop(key, None)
        self._card_versions = versions
        if changed_cards or page != self._page:
            self._page = page
            self._post({"type": "page", **page, "cards": changed_cards})
        if self._undrawn and self._may_draw:
            self._thumbnail_worker.wake()

    def _endings(self, notes: TraceNotes) -> dict[int | None, list[Note]]:
        """Return the notes that follow each call. A call of two branches has the first one's."""
        view_model = self._view_model
        endings = notes.endings(view_model.branch, view_model.branch_index.calls)
        if other := view_model.cursor.other:
            for head, theirs in notes.endings(other, view_model.other_index.calls).items():
                endings[head] = endings.get(head) or theirs
        return endings

    def _lay_out(self) -> tuple[dict[str, Any], dict[str, tuple[int, CallRecord]]]:
        """Return the page's message, and its calls with their numbers, by each card's key."""
        view_model = self._view_model
        cursor, storage = view_model.cursor, view_model.result.storage
        indices = [view_model.branch_index]
        if cursor.other:
            indices.append(view_model.other_index)
        total = max(len(branch_index.calls) for branch_index in indices)
        chosen = cursor.n
        if chosen is None and cursor.position is not None:
            chosen = max(branch_index.locate(cursor.position)[0] for branch_index in indices)
        end = min(self._end or total, total)
        if cursor != self._cursor:
            went_live = cursor.jumps != self._cursor.jumps and chosen is None
            self._cursor = cursor
            sought = chosen
            if cursor.other and chosen is None and not went_live:  # Go to where they diverge.
                pairs = zip(
                    view_model.branch_index.calls, view_model.other_index.calls, strict=False
                )
                sought = sum(left.id == right.id for left, right in pairs) + 1
            if sought is None or not end - PAGE < max(sought, 1) <= end:
                end = total if sought is None else min(max(sought + PAGE // 2, PAGE), total)
        self._end = None if end == total else end
        first = max(end - PAGE, 0)
        calls, rows = {}, []
        for n, row in enumerate(
            itertools.zip_longest(*(s.calls[first:end] for s in indices)), first
        ):
            keys = [self._key(call) if call else "" for call in row]
            calls.update({key: (n + 1, call) for key, call in zip(keys, row, strict=True) if call})
            rows.append(list(dict.fromkeys(keys)))
        page = {
            "rows": rows,
            "first": first,
            "end": end,
            "total": total,
            "chosen": chosen,
            "jumps": cursor.jumps,
            "busy": bool(self._underway),
            "branches": [[name, self._summarize(head)] for name, head in storage.branches.items()],
            "shown": [view_model.branch, cursor.other],
            "current": storage.branch,
            "can_restore": view_model.open and self._episode.has("restorable"),
            "fault": self._describe_fault(),
        }
        return page, calls

    def _describe_fault(self) -> dict[str, Any] | None:
        """Return what the page shows of a diagnosis that blames a call, if there is one."""
        view_model = self._view_model
        shown = view_model.diagnosis.shown
        if shown.fault is None or (n := shown.fault.call) is None:
            return None
        fork = code = None
        if self._episode.has("restorable") and view_model.open:
            fork = "run"
        elif self._episode.has("restorable"):
            directory = str(view_model.directory)
            code = f"rp.load({directory!r}).session(step={n - 1}, branch={view_model.branch!r})"
            if self.open_copy:
                fork = "opening" if self._opening else "copy"
        return {
            "n": n,
            "key": self._key(view_model.branch_index.calls[n - 1]),
            "title": shown.title,
            "summary": shown.fault.summary,
            "final": shown.is_final,
            "fork": fork,
            "code": code,
        }

    def _key(self, call: CallRecord) -> str:
        return f"{self._episode_count}:{call.id}"

    def _summarize(self, head: int | None) -> str:
        """Describe a branch in a few words, for the list of branches."""
        tree = self._episode.tree
        solved = head is not None and tree.calls[head].steps_to_success is not None
        calls = pluralize(tree.depth(head), "call")
        return f"{calls}, solved" if solved else calls

    def _send_thumbnails(self) -> None:
        """Send the missing thumbnails, newest first, while the robot is at rest."""
        time.sleep(_THUMBNAIL_DELAY_S)
        with self._drawing(), _thumbnail_lock:
            while self._may_draw and not self._episode.moving:
                try:
                    key, (episode, call, answer) = self._undrawn.popitem()
                except KeyError:
                    return
                if sent := episode.sent_images(answer) if answer else []:
                    images = {image.camera: _shrink(image.data) for image in sent}
                else:
                    frame = self._frame_of(episode, call)
                    images = {name: jpeg(frame.render(name, THUMBNAIL, "draft")) for name in frame}
                fields = {"key": key, "cameras": list(images), "sent": bool(sent)}
                self._post({"type": "thumbnails", **fields}, list(images.values()))

    def _frame_of(self, episode: EpisodeView, call: CallRecord) -> CameraImages:
        """Return a call's images, with any labels that its tool drew, and any pictures it gave."""
        images = call.result.images
        frame = self._frame(episode, getattr(images, "state_index", 0))
        if isinstance(images, CameraImages) and images.labels:
            frame = replace(frame, cameras=images.cameras, size=images.size, labels=images.labels)
        if isinstance(images, CellImages):
            return CellImages.of(replace(frame, cameras=images.cameras), images.pictures)
        return frame

    def _repr_mimebundle_(self, **settings: Any) -> Any:
        self._view_model.refresh()
        trace = Trace(self._view_model.branch_index.calls)
        data, metadata = super()._repr_mimebundle_(**settings) or ({}, {})
        return {**data, "text/plain": "<TraceView>", "text/html": render.to_html(trace)}, metadata

    def _on_hello(self) -> None:
        self._resend_all = True
        super()._on_hello()

    def _on_page(self, by: int) -> None:
        self._end = max(self._page["end"] + PAGE * int(by), PAGE)
        self._view_model.wake()

    def _on_choose(self, n: int, column: int) -> None:
        branch_index = self._view_model.other_index if column else self._view_model.branch_index
        self._view_model.move_cursor(
            position=branch_index.ends[min(n, len(branch_index.calls))], n=n
        )

    def _on_show(self, branch: str) -> None:
        self._view_model.move_cursor(branch=branch, position=None, n=None)

    def _on_compare(self, branch: str | None) -> None:
        self._view_model.move_cursor(other=branch)

    def _on_images(self, message: int) -> None:
        def job() -> None:
            with self._view_model.guard(self):
                sent = self._episode.sent_images(self._episode.messages[message])
                fields = {"message": message, "cameras": [image.camera for image in sent]}
                self._post({"type": "images", **fields}, [image.data for image in sent])

        self._image_jobs.add(job)

    def _on_labelled(self, call: int) -> None:
        def job() -> None:
            with self._drawing():
                frame = self._frame_of(self._episode, self._episode.tree.calls[call])
                fields = {"message": f"call-{call}", "cameras": list(frame)}
                self._post({"type": "images", **fields}, [jpeg(frame[name]) for name in frame])

        self._image_jobs.add(job)

    def _on_full_text(self, call: int, name: str) -> None:
        text = call_cards.full_texts(self._episode.tree.calls[call], self._transcript)[name]
        self._post({"type": "full_text", "call": call, "name": name, "text": text})

    def _go(self, request: tuple[object, ...], change: Callable[[Session], object]) -> None:
        """Change branch in the background and then follow the robot, unless it is under way."""

        def job(session: Session) -> None:
            try:
                change(session)
                self._view_model.follow()
            finally:
                self._underway.discard(request)

        if request not in self._underway:
            self._underway.add(request)
            self._view_model.wake()
            self._view_model.act(self, job)

    def _on_checkout(self, branch: str) -> None:
        self._go(("checkout", branch), lambda session: session.checkout(branch))

    def _on_rewind(self, branch: str, n: int) -> None:
        self._go(("rewind", branch, n), lambda session: session.rewind(n, branch))

    def _on_fork(self, branch: str, n: int) -> None:
        view_model = self._view_model

        def job(session: Session) -> None:
            with view_model.take_message() as message:
                changes = planner_choice.changes(session, view_model.picked_options)
                session.fork(n, branch=branch, say=message, paused=True, **changes)

        self._go(("fork", branch, n), job)

    def _on_fork_before(self, branch: str, n: int) -> None:
        view_model, open_copy = self._view_model, self.open_copy
        if view_model.open or open_copy is None:
            self._on_fork(branch, n - 1)
            return

        def job() -> None:
            with view_model.guard(self):
                open_copy(n - 1, branch)
            self._opening = False
            view_model.wake()

        if not self._opening:
            self._opening = True
            self.complain("")
            view_model.wake()
            JobQueue().add(job)


def _shrink(data: bytes) -> bytes:
    image = PIL.Image.open(io.BytesIO(data))
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return jpeg(np.asarray(image))
