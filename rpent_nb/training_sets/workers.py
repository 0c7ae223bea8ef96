"""Run an export's jobs on several processes, with a progress bar."""

import contextlib
import json
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rpent_nb._util.redaction import redact
from rpent_nb._util.threads import cores
from rpent_nb.errors import SimulatorError
from rpent_nb.sweeps.local_backend import default_worker_count
from rpent_nb.training_sets.jobs import ExportedPart, ExportJob, Facts
from rpent_nb.training_sets.selection import Selection

_BAR_FORMAT = "{n_fmt}/{total_fmt} {unit} |{bar:20}| {remaining} left"
_LIVE_REFRESH_S = 0.5  # In a terminal or a notebook.
_LOG_REFRESH_S = 30  # When the output goes to a file or a pipe.
_CHECK_SIGNALS_S = 0.2
_LAST_WORDS_CHARS = 300  # How much of a dead worker's last line goes into the error.

_Event = tuple[int, Facts | None]
"""A job's index, with its facts if it has ended, or None for a unit of progress."""


def run_jobs(jobs: Sequence[ExportJob], scratch: Path, selection: Selection) -> list[ExportedPart]:
    """Run the jobs, and return those that succeeded, in the order that they were given.

    Args:
        jobs: The jobs.
        scratch: Where each job gets a folder.
        selection: Gives the settings, and is told of each job that leaves its episode out.

    Raises:
        UsageError: If an episode is damaged, and the settings don't skip it.
    """
    settings = selection.settings
    for_workers = {index: job for index, job in enumerate(jobs) if not job.stays_here}
    count = min(settings.workers or default_worker_count(), len(for_workers))
    if count == 1:
        for_workers = {}
    reports: dict[int, Facts] = {}
    left = [job.size for job in jobs]
    unit = "frames" if settings.format == "lerobot" else "lines"
    with _progress_bar(sum(left), unit, quiet=settings.quiet) as bar:

        def note(index: int, facts: Facts | None) -> None:
            units = 1 if facts is None else left[index]
            left[index] -= units
            bar.update(units)
            if facts is not None:
                reports[index] = facts
                if "damage" in facts and not settings.skip_damaged:
                    selection.note_damage(jobs[index].name, facts["damage"])

        for index, job in enumerate(jobs):
            if index not in for_workers:
                note(index, job.run(scratch / str(index), lambda i=index: note(i, None)))  # type: ignore[misc]
        if for_workers:
            with contextlib.closing(_on_workers(for_workers, count, scratch)) as events:
                for event in events:
                    note(*event)
    parts = []
    for index, facts in sorted(reports.items()):
        if "damage" in facts:
            selection.note_damage(jobs[index].name, facts["damage"])
        elif "unusable" in facts:
            selection.leave_out(jobs[index].name, facts["unusable"])
        else:
            parts.append(ExportedPart(scratch / str(index), facts))
    return parts


def _progress_bar(total: int, unit: str, *, quiet: bool) -> Any:
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr  # Jupyter shows stderr red.
    refresh_s = _LIVE_REFRESH_S if stream is sys.stdout or stream.isatty() else _LOG_REFRESH_S
    return tqdm(
        total=total,
        unit=unit,
        bar_format=_BAR_FORMAT,
        file=stream,
        smoothing=0,
        miniters=1,
        mininterval=refresh_s,
        disable=quiet,
    )


class _WorkerLink:
    """A child process that runs one job at a time. It dies with this one, and gets no Ctrl-C.

    Args:
        threads: How many threads it may use for software rendering.

    Attributes:
        connection: Where its messages arrive.
        index: The index of its latest job.
        job: That job, or None before the first.
    """

    def __init__(self, threads: int) -> None:
        self.index = -1
        self.job: ExportJob | None = None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.connection, child_end = multiprocessing.Pipe()
        # With 0, Mesa draws on the calling thread.
        limits = {"LP_NUM_THREADS": str(threads if threads > 1 else 0), "OPENBLAS_NUM_THREADS": "1"}
        with child_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(child_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                env={**limits, **os.environ},
                pass_fds=[child_end.fileno()],
                start_new_session=True,
            )

    def start(self, index: int, job: ExportJob, folder: Path) -> None:
        """Give it a job, and the folder for that job's files."""
        self.index, self.job = index, job
        with contextlib.suppress(ConnectionError):  # `receive` says why it died.
            self.connection.send_bytes(pickle.dumps((sys.path, job, folder)))

    def receive(self) -> Facts | None:
        """Return the facts of its job, or None for a unit of progress. Raise if the job failed."""
        assert self.job
        try:
            message = json.loads(self.connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise SimulatorError(
                f"A worker died while it exported {self.job.name}. {self._describe_end()}"
            ) from None
        if "errno" in message:
            raise OSError(message["errno"], os.strerror(message["errno"]))
        if "error" in message:
            raise SimulatorError(f"Can't export {self.job.name}. {message['error']}")
        facts: Facts | None = message["facts"]
        return facts

    def close(self) -> None:
        """End the process and any that it started, and wait for it."""
        self._kill()
        self.connection.close()
        self._output.close()

    def _kill(self) -> int:
        if self._process.returncode is None:  # Once it is reaped, its pid may be reused.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()

    def _describe_end(self) -> str:
        code = self._kill()
        self._output.seek(0)
        lines = redact(self._output.read().decode(errors="replace")).strip().splitlines()
        how = f"Signal {-code} ended it" if code < 0 else f"Its exit status was {code}"
        last_words = "".join(lines[-1:])[:_LAST_WORDS_CHARS]
        return f"{how}. If memory ran out, give fewer --workers. {last_words}".strip()


def _on_workers(
    jobs: Mapping[int, ExportJob], count: int, scratch: Path
) -> Generator[_Event, None, None]:
    """Run jobs on `count` new processes, and yield their events."""
    waiting = dict(jobs)
    busy: dict[Any, _WorkerLink] = {}

    def give_next(worker: _WorkerLink) -> None:
        # Loading a scene takes seconds. So a worker keeps to its own, or else takes one that no
        # other has.
        own = worker.job and worker.job.scene
        taken = {other.job.scene for other in busy.values() if other.job}
        index = min(waiting, key=lambda i: (waiting[i].scene != own, waiting[i].scene in taken))
        worker.start(index, waiting.pop(index), scratch / str(index))
        busy[worker.connection] = worker

    with contextlib.ExitStack() as stack:
        for _ in range(count):
            give_next(stack.enter_context(contextlib.closing(_WorkerLink(cores() // count))))
        while busy:
            for connection in multiprocessing.connection.wait(list(busy), _CHECK_SIGNALS_S):
                worker = busy[connection]
                facts = worker.receive()
                yield worker.index, facts
                if facts is not None:
                    del busy[connection]
                    if waiting:
                        give_next(worker)
