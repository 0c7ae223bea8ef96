"""A searchable list of runs and sweeps. A click on a row opens it in the list's place."""

import threading
from pathlib import Path
from typing import Any

import traitlets

from rpent_nb.errors import UsageError, short_repr
from rpent_nb.run_list import ListedRun, RunList, runs
from rpent_nb.run_list.entry import one_line
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis.episodes import UNDIAGNOSED
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets._base.background import JobQueue
from rpent_nb.widgets._base.messenger import Messenger
from rpent_nb.widgets.drilldown import Drilldown, Opened
from rpent_nb.widgets.html import render
from rpent_nb.widgets.panel import Panel
from rpent_nb.widgets.run_browser.previews import Previews
from rpent_nb.widgets.sweep.grid import Grid

_MOST_IN_VIEW = 40  # The most rows that one view may ask for at once.


class _Rows(Messenger):
    """The list. Its rows go as messages, so a page gets only those in view, and a notebook none."""

    _esm, _css = load_script("runs.js"), styles("runs.css")

    # `version` changes whenever the rows do. With it go their `count`, `heading` and `query`.
    listing = traitlets.Dict().tag(sync=True)
    reading = traitlets.Bool().tag(sync=True)


class RunBrowser(Drilldown):
    """A searchable list of runs and sweeps. Displaying `rp.runs()` shows this.

    An entry opens in the list's place, and `back` returns to the list. Missing thumbnails and
    causes are worked out in the background, for the rows in view.

    Args:
        run_list: What `rp.runs` returns.

    Attributes:
        shown: The entries that match the search.

    Raises:
        UsageError: If `run_list` is anything else.
    """

    def __init__(self, run_list: RunList) -> None:
        if not isinstance(run_list, RunList):
            raise UsageError(f"Give what rp.runs() returns, not {short_repr(run_list)}.")
        self._all = self.shown = run_list
        self._query, self._version = "", 0
        self._ranges: dict[str, range] = {}  # The rows that each view has in sight.
        self._listing = threading.RLock()
        self._previews = Previews(self._post_change)
        handlers = {
            "view": self._on_view,
            "search": self.search,
            "reload": self._on_reload,
            "open": self._on_open,
        }
        self._rows = _Rows(handlers)
        super().__init__(self._rows, "All runs")
        self._publish(run_list)

    @property
    def grid(self) -> Grid | None:
        """The `Grid` of the sweep that is open, or None."""
        opened = self._opened
        return opened.widget if opened and not opened.saved else None

    def search(self, query: str) -> None:
        """Show only the entries that match, as typing in the search box does.

        Args:
            query: As for `RunList.search`. An empty one shows every entry.

        Raises:
            UsageError: If the query is not text.
        """
        with self._listing:
            latest = [self._previews.latest(entry) for entry in self._all]
            found = RunList(self._all.folder, latest, self._all.query).search(query)
            self._query = query
            self._publish(found)

    def reload(self) -> None:
        """Read the folder again, as the Reload button does. The search stays.

        Raises:
            UsageError: If the folder has gone.
        """
        fresh = runs(self._all.folder).search(self._all.query)
        with self._listing:
            self._all = fresh
            self._previews.forget_problems()
            self.search(self._query)

    def show(self, entry: int | str) -> None:
        """Open an entry in the list's place, as a click on its row does.

        Args:
            entry: Its name, or its number in `shown`.

        Raises:
            UsageError: If there is no such entry, or it is too damaged to open.
        """
        found = self.shown[entry]
        self._show(found.name, _open(found))

    def close(self) -> None:
        """Remove the browser from the page, with whatever is open in it."""
        if hasattr(self, "_previews"):  # `__del__` calls this even if `__init__` failed.
            self._previews.follow([])
        super().close()

    def _publish(self, shown: RunList) -> None:
        self.shown, self._version = shown, self._version + 1
        self._ranges.clear()
        self._previews.follow([])
        self._rows.listing = {
            "version": self._version,
            "count": len(shown),
            "heading": shown.heading,
            "query": self._query,
        }

    def _on_view(self, view: str, version: int, first: int, end: int, missing: list[int]) -> None:
        """Note which rows a view has in sight, and send it those that it lacks."""
        with self._listing:
            if version != self._version:
                return
            in_sight = range(len(self.shown))[first:end][:_MOST_IN_VIEW]
            self._ranges[view] = in_sight
            if not in_sight:
                del self._ranges[view]
            self._post_rows([index for index in in_sight if index in missing])
            self._previews.follow([self.shown[index] for index in self._in_view()])

    def _on_reload(self) -> None:
        def job() -> None:
            try:
                self.reload()
            except Exception as error:
                self._rows.complain(error)
            finally:
                self._rows.reading = False

        if not self._rows.reading:
            self._rows.reading, self._rows.error = True, ""
            JobQueue().add(job)

    def _on_open(self, version: int, index: int) -> None:
        with self._listing:
            if version != self._version:
                return
            entry = self.shown[index]
        self._show_soon(entry.name, "Opening…", lambda: _open(entry))

    def _in_view(self) -> list[int]:
        return sorted({index for in_sight in self._ranges.values() for index in in_sight})

    def _post_change(self, directory: Path) -> None:
        with self._listing:
            indices = [n for n in self._in_view() if self.shown[n].directory == directory]
            self._post_rows(indices)

    def _post_rows(self, indices: list[int]) -> None:
        rows, thumbnails = [], list[bytes]()
        for index in indices:
            entry = self._previews.latest(self.shown[index])
            row = {"index": index, **_row(entry, self._previews.problem(entry))}
            if thumbnail := self._previews.thumbnail(entry):
                row["thumbnail"], row["drawing"] = len(thumbnails), False
                thumbnails.append(thumbnail)
            rows.append(row)
        if rows:
            self._rows.post({"type": "rows", "version": self._version, "rows": rows}, thumbnails)

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        data = super()._repr_mimebundle_(**settings)
        return {**data, "text/html": render.to_html(self.shown), "text/plain": repr(self.shown)}

    def __repr__(self) -> str:
        return f"<RunBrowser of {self.shown.heading}>"


def _open(entry: ListedRun) -> Opened:
    if entry.kind == "sweep":
        return Opened(Grid(Sweep(entry.directory)))  # The grid itself names damaged episodes.
    saved = SavedRun(entry.directory)
    return Opened(Panel(saved), saved)


def _row(entry: ListedRun, problem: str) -> dict[str, Any]:
    """Return the text of an entry's row."""
    cells = entry.cells()
    cause, why = "", entry.damage or entry.diagnosis or entry.planner_error or ""
    if entry.kind == "run" and entry.cause == UNDIAGNOSED:
        why = f"No diagnosis: {problem}" if problem else "Working out the cause…"
    elif entry.kind == "run" and entry.cause:
        cause = entry.cause.replace("_", " ")
    return {
        **{name.lower(): cells[name] for name in ("Name", "Date", "Model", "Cost", "Verdict")},
        "kind": entry.kind,
        "outcome": entry.outcome,
        "episode": cells["Task"],
        "instruction": one_line(entry.instruction or ""),
        "cause": cause,
        "why": one_line(why),
        "drawing": entry._pictured is not None and not problem,
        "problem": one_line(problem),
    }
