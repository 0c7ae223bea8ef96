"""`rpent runs`: find runs and sweeps, and print the list or one of them."""

import shlex
from pathlib import Path

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.sanitize import printable
from rpent_nb.errors import UsageError
from rpent_nb.run_list import ListedRun, RunList, runs
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.results import Sweep


def find(
    folder: Path,
    search: list[str] | None = None,
    limit: int | None = None,
    diagnose: bool = False,
    entry: str | None = None,
    csv: Path | None = None,
) -> RunList | ListedRun:
    """Do what the flags of `rpent runs` say, apart from showing the answer.

    Returns:
        The entry that `--open` names, or else the list.

    Raises:
        UsageError: If the folder or the entry does not exist, or the limit is less than 1.
    """
    if limit is not None and limit < 1:
        raise UsageError(f"Can't show {limit} entries: give --limit 1 or more.")
    found = runs(folder).search(" ".join(search or ()))
    if entry is None:
        found = found[:limit]
    else:
        is_number = entry.isascii() and entry.isdecimal() and len(entry) < 10
        found = RunList(found.folder, [found[int(entry) if is_number else entry]])
    if diagnose:
        found.diagnose()
    if csv:
        print(f"Wrote {printable(relative_to_cwd(found.to_csv(csv)))}")
    return found if entry is None else found[0]


def print_list(found: RunList, limit: int) -> None:
    """Print the first entries of a list, and what to do next."""
    print(found.heading)
    if not found:
        return
    print(f"\n{found.table(limit)}\n")
    print("Add --open N to see an entry, --search WORDS to find one, or --limit N to list more.")
    if any(entry._missing_causes for entry in found[:limit]):
        print("Add --diagnose to work out the undiagnosed causes. That loads their scenes.")


def print_entry(entry: ListedRun) -> None:
    """Print a run's verdict, cause and calls, or a sweep's tables, and how to open it in code.

    Raises:
        UsageError: If a file that is needed is damaged.
    """
    directory = relative_to_cwd(entry.directory)
    if entry.kind == "sweep":
        from rpent_nb.cli.tables import print_results  # It imports pandas, which is slow.

        print(printable(f"{directory}: {entry.verdict}"))
        print_results(Sweep(entry.directory))
        print(f"\nIn Python: rp.load_sweep({directory!r})")
        return
    saved = SavedRun(entry.directory)
    lines = [f"{directory}: {entry.verdict}", saved.result.instruction, saved.result.byline]
    if entry.diagnosis:
        lines.append(f"{entry.cause}: {entry.diagnosis}")
    elif entry.cause:
        lines.append(f"For the cause: rpent diagnose {shlex.quote(directory)}")
    lines += filter(None, [entry.planner_error, entry.damage])
    print(*map(printable, lines), "", sep="\n")
    for line in saved.trace.lines():
        print(printable(line))
    print(f"\nIn Python: rp.load({directory!r}), and its .session() to go on.")
