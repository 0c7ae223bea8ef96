"""Find the runs and sweeps under a folder, and read an entry for each."""

import collections
import contextlib
import datetime
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rpent_nb._util import heap
from rpent_nb._util.files import relative_to_cwd
from rpent_nb.episode.presence import is_open
from rpent_nb.errors import UsageError, format_error
from rpent_nb.record.result import MARKS, PRIVILEGED_PLAN, Result
from rpent_nb.record.run_record import COST_DECIMALS
from rpent_nb.record.writer import (
    ATTEMPT,
    FRAMES,
    IMAGES,
    MEMORY_COPY,
    RESULT,
    SCRATCH,
    SWEEP,
    TRACE,
    WORKSPACE,
)
from rpent_nb.run_list.checks import find_damage, find_non_file, glance
from rpent_nb.run_list.entry import Kind, ListedOutcome, ListedRun
from rpent_nb.run_list.memo import Memo, key_of
from rpent_nb.session.output_location import EPISODES
from rpent_nb.sweeps import store
from rpent_nb.sweeps.analysis.episodes import UNDIAGNOSED
from rpent_nb.sweeps.manifest import Entry, Manifest

# The folders that belong to a run or a sweep. Its other folders may hold further runs.
_OWN_FOLDERS = {
    "run": {FRAMES, IMAGES, SCRATCH, WORKSPACE, MEMORY_COPY},
    "sweep": {EPISODES, MEMORY_COPY},
}
_RUN_FILES = frozenset({RESULT, ATTEMPT, TRACE})
_LATEST_S = 2.5e11  # A file's date may be anything, and a `datetime` ends with the year 9999.
_SUCCESS: dict[bool | None, ListedOutcome] = {True: "solved", False: "failed", None: "unknown"}
_STILL_GOING = "still going"
_NOT_ENDED = {"running": _STILL_GOING, "killed": "killed"}
_DAMAGED = {"outcome": "damaged", "verdict": "damaged"}


def read_folder(root: Path) -> list[ListedRun]:
    """Return an entry for each run and sweep under a folder, newest first."""
    memo, top = Memo(), str(root)
    dated = []
    with heap.gc_paused():
        for directory, kind in list(_find(top)):
            name = directory[len(top) :].lstrip("/") or root.name
            dated.append(_read_entry(directory, name, kind, memo))
    # A timestamp, unlike a local time, still increases when the clocks go back.
    dated.sort(key=lambda pair: (pair[0], pair[1].name), reverse=True)
    return [entry for _, entry in dated]


def read_again(entry: ListedRun) -> ListedRun:
    """Return an entry as it is on disk now."""
    return _read_entry(str(entry.directory), entry.name, entry.kind, Memo())[1]


def _find(root: str) -> Iterator[tuple[str, Kind]]:
    """Yield each run or sweep once, by a path without links if it has one."""
    seen = set()
    folders, links = [(root, os.path.realpath(root))], list[tuple[str, str]]()
    while folders or links:
        folder, real = (folders or links).pop()
        if real in seen:
            continue
        seen.add(real)
        try:
            children = {child.name: child for child in os.scandir(folder)}
        except OSError:  # Gone meanwhile, or another user's.
            continue
        kind: Kind | None = None
        if SWEEP in children or (
            EPISODES in children and children.keys() & {store.LOCK, store.TABLE}
        ):
            kind = "sweep"
        elif not _RUN_FILES.isdisjoint(children):
            kind = "run"
        if kind:
            yield folder, kind
        for name, child in children.items():
            try:
                if not child.is_dir() or name[0] == "." or (kind and name in _OWN_FOLDERS[kind]):
                    continue
                if child.is_symlink():
                    links.append((child.path, os.path.realpath(child.path)))
                else:
                    folders.append((child.path, f"{real}/{name}"))
            except OSError:
                continue


def _read_entry(directory: str, name: str, kind: Kind, memo: Memo) -> tuple[int, ListedRun]:
    """Return when a run or a sweep was last written, in nanoseconds, and its entry."""
    path = Path(directory)
    if kind == "run":
        written_ns, fields = _read_run(directory, path, memo)
    else:
        written_ns, fields = _read_sweep(path, memo)
    written_ns = written_ns or _written_ns(directory)
    modified = datetime.datetime.fromtimestamp(min(max(written_ns / 1e9, 0), _LATEST_S))
    return written_ns, ListedRun(name=name, kind=kind, modified=modified, directory=path, **fields)


def _read_run(directory: str, path: Path, memo: Memo) -> tuple[int, dict[str, Any]]:
    result, written_ns, looks_whole = glance(directory)
    damage = None if looks_whole else find_damage(path)
    if result is None:
        if damage is None:  # It was being begun, and has its result by now.
            result, written_ns, _ = glance(directory)
        if result is None:
            return written_ns, {**_DAMAGED, "damage": damage or f"Can't read its {RESULT}."}
    planner = result.planner
    fields: dict[str, Any] = {
        "robot": result.robot,
        "suite": result.suite,
        "task": result.task,
        "seed": result.seed,
        "instruction": result.instruction,
        "planner": planner and planner.name,
        "model": planner and planner.model,
        "episodes": 1,
        "cost_usd": result.total_cost,
    }
    if damage:
        return written_ns, {**fields, **_DAMAGED, "damage": damage}
    outcome, key = _outcome_of(directory, result), key_of(directory, written_ns)
    fields["outcome"], fields["verdict"] = outcome, result.headline
    fields["solved"] = int(bool(result.environment_success))
    fields["planner_error"] = result.planner_error
    if outcome in _NOT_ENDED:
        # The first release did not show that a session was open.
        words = _NOT_ENDED[outcome] if result.schema_version > 1 else f"killed or {_STILL_GOING}"
        fields["verdict"] = f"{words}, {result.headline}"
    # A diagnosis is ground truth, so none is given to a person who may still be driving.
    is_unsolved = outcome in ("failed", "killed") and not result.environment_success
    if is_unsolved and not (result.intervened and is_open(directory)):
        known = memo.cause(directory, key)
        fields["cause"] = known.cause if known else UNDIAGNOSED
        fields["diagnosis"] = known and known.summary
    fields["_pictured"], fields["_key"] = path if result.storage.state_size else None, key
    return written_ns, fields


def _outcome_of(directory: str, result: Result) -> ListedOutcome:
    if result.termination_reason is None:
        return "running" if is_open(directory) else "killed"
    if result.termination_reason == "error" or result.provider_fault:
        return "error"
    return _SUCCESS[result.environment_success]


def _read_sweep(path: Path, memo: Memo) -> tuple[int, dict[str, Any]]:
    written_ns = max(_written_ns(f"{path}/{name}") for name in (SWEEP, store.TABLE))
    try:
        manifest = Manifest.read(path)
        if not (entries := manifest.entries()):
            raise UsageError(f"{relative_to_cwd(path)} is damaged: it lists no episode.")
        sweep = store.Store(path)
        places = {sweep.place(entry): entry for entry in entries}
        attempts = store.attempts_in({place.parent for place in places})
        dated = [_read_episode(entry, at, attempts.get(at, [])) for at, entry in places.items()]
        fields = _sweep_fields(manifest, dated, memo)
        if any(is_open(str(attempt)) for some in attempts.values() for attempt in some):
            fields |= {"outcome": "running", "verdict": f"{_STILL_GOING}, {fields['verdict']}"}
    except Exception as error:  # One odd directory must not hide all the others.
        damage = str(error) if isinstance(error, UsageError) else format_error(error)
        return written_ns, {**_DAMAGED, "damage": damage}
    return max(written_ns, *(episode_ns for _, episode_ns in dated)), fields


def _read_episode(entry: Entry, place: Path, attempts: list[Path]) -> tuple[store.Record, int]:
    """Return an episode's record as `Store.records` gives it, and when it was written."""
    result, written_ns, looks_whole = glance(str(place))
    damage = None if looks_whole else find_non_file(place)
    if not damage and not (looks_whole and store.is_finished(result)):
        result, damage = store.read_episode(place)
    retried = tuple(store.read_attempt(attempt, entry) for attempt in attempts)
    earlier = () if result and result.attempt in (None, 1) else store.read_earlier(place)
    return store.Record(entry, place, result, retried, damage, earlier), written_ns


def _sweep_fields(
    manifest: Manifest, dated: list[tuple[store.Record, int]], memo: Memo
) -> dict[str, Any]:
    records = [record for record, _ in dated]
    outcomes = collections.Counter[str](record.outcome for record in records)
    whole = [
        (record, key_of(str(record.directory), written_ns))
        for record, written_ns in dated
        if record.outcome not in ("damaged", "not_run")
    ]
    results = [record.result for record, _ in whole if record.result]
    failed = [(record.directory, key) for record, key in whole if record.outcome == "failed"]
    known = [memo.cause(str(directory), key) for directory, key in failed]
    causes = collections.Counter((one and one.cause) or UNDIAGNOSED for one in known).most_common()
    costs = [store.cost_of(run) for record in records for run in record.runs]
    planners = [result.planner for result in results if result.planner]
    source = manifest.rollouts and manifest.rollouts.source
    verdict = _sweep_verdict(outcomes, results)
    pictured, key = next(iter(failed or [(r.directory, key) for r, key in whole]), (None, ""))
    return {
        "outcome": "unfinished" if outcomes.keys() - set(store.FINISHED) else "finished",
        "verdict": f"rollouts of one episode: {verdict}" if source else verdict,
        **(source.model_dump(include={"task", "seed", "instruction"}) if source else {}),
        "robot": manifest.robot,
        "suite": _distinct(record.entry.suite for record in records),
        "planner": _distinct(planner.name for planner in planners),
        "model": _distinct(planner.model for planner in planners),
        "episodes": len(records),
        "solved": outcomes["solved"],
        "cost_usd": None if None in costs else round(sum(filter(None, costs), 0.0), COST_DECIMALS),
        "cause": causes[0][0] if causes else None,
        "diagnosis": ", ".join(f"{count} {cause}" for cause, count in causes) or None,
        "damage": next((record.damage for record in records if record.damage), None),
        "_pictured": pictured,
        "_key": key,
        "_undiagnosed": tuple(one for one, cause in zip(failed, known, strict=True) if not cause),
    }


def _sweep_verdict(outcomes: Mapping[str, int], results: list[Result]) -> str:
    """Word a sweep's counts as its own tables do, without the time that importing pandas takes."""
    parts = [f"{outcomes['solved']} of {sum(outcomes.values())} solved"]
    parts += [
        f"{outcomes[name]} {words}"
        for name, words in store.OUTCOME_LABELS.items()
        if outcomes[name]
    ]
    for mark, words in (MARKS | {"privileged_plan": f"with a {PRIVILEGED_PLAN}"}).items():
        if count := sum(getattr(result, mark) for result in results):
            parts.append(f"{count} {words}")
    if conditions := dict.fromkeys(word for result in results for word in result.conditions):
        parts.append(f"under {', '.join(conditions)}")
    return ", ".join(parts)


def _distinct(names: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, names))) or None


def _written_ns(path: str) -> int:
    """Return when a file was last written, or 0 if it is missing."""
    with contextlib.suppress(OSError):
        return os.stat(path).st_mtime_ns
    return 0
