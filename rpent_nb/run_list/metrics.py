"""One row of figures for each episode, from our runs and sweeps or from the peers' results.

The names of the figures are PyRUA-Lean's, so that a script which reads its JSON reads ours.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from rpent_nb._util import files
from rpent_nb._util.sanitize import format_validation_error, printable
from rpent_nb.errors import UsageError
from rpent_nb.record.result import Result
from rpent_nb.record.writer import RESULT, SWEEP
from rpent_nb.run_list.peer_results import RPENT_TRANSCRIPT, is_pyrua_result, read_pyrua, read_rpent
from rpent_nb.run_list.reading import read_folder
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.results import Sweep

# As in a sweep, an error counts as unsolved. Any other outcome is in no rate.
_SUCCESS = {"solved": True, "failed": False, "error": False, "killed": False}
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class EpisodeMetrics(BaseModel, frozen=True, allow_inf_nan=False):
    """The outcome and the effort of one episode. A figure that is not known is None.

    Attributes:
        system: What was run: a configuration's name, or else `planner:model:policy_mode`.
        backend: The robot's name.
        task: `suite:task`, or for RoboCasa `split:name`.
        seed: The seed that chose the initial state.
        environment_success: The simulator's verdict. An error or a kill counts as False. It is None
            if the episode is damaged, has not ended or not been run, or has no verdict.
        status: How the run ended, or why there is no verdict.
        calls: How many tools or `robo` methods were called, without `finish`.
        stateful_calls: How many of those moved the robot.
        env_steps: Simulator steps.
        turns: The model's replies. PyRUA-Lean counts cells.
        wall_time_s: The run's seconds, without loading.
        input_tokens: All input tokens.
        cached_input_tokens: Those that were read from the provider's cache.
        output_tokens: Output tokens.
        reasoning_output_tokens: Those that were reasoning. Only the peers record them.
        total_tokens: Input and output together.
        cost_usd: US dollars. It is not read from the peers' results.
        source: The run's directory, or the file that lists it.
        notes: The help that it had, its conditions, or what is wrong with its files.
    """

    system: str = "unknown"
    backend: str
    task: str
    seed: int | None = None
    environment_success: bool | None = None
    status: str | None = None
    calls: _Count | None = None
    stateful_calls: _Count | None = None
    env_steps: _Count | None = None
    turns: _Count | None = None
    wall_time_s: float | None = None
    input_tokens: _Count | None = None
    cached_input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    reasoning_output_tokens: _Count | None = None
    total_tokens: _Count | None = None
    cost_usd: float | None = None
    source: str | None = None
    notes: tuple[str, ...] = ()


def read_metrics(paths: Iterable[Path]) -> dict[str, list[EpisodeMetrics]]:
    """Read the episodes under some paths. It loads no scene.

    Args:
        paths: Runs (ours, RPent's or PyRUA-Lean's), sweeps, folders of them, `result.json` files,
            RPent's transcripts, or PyRUA-Lean's lists of metrics.

    Returns:
        The episodes by each path's name. One that an earlier path has too is left out.

    Raises:
        UsageError: If a path is missing or holds no episode, or a file is of no known format.
    """
    found: dict[str, list[EpisodeMetrics]] = {}
    seen: set[str | None] = set()
    for path in paths:
        name = printable(files.relative_to_cwd(path.absolute()))
        if not path.exists():
            raise UsageError(f"No file or folder {name}.")
        if not (episodes := list(_read_path(path.resolve()))):
            raise UsageError(f"{name} holds no run or sweep: none has a {RESULT} or a {SWEEP}.")
        found.setdefault(name, [episode for episode in episodes if episode.source not in seen])
        seen |= {episode.source for episode in episodes}
    return found


def _read_path(path: Path) -> Iterator[EpisodeMetrics]:
    if not path.is_dir() and path.name not in (RESULT, SWEEP):
        yield from _read_peer_file(path)
        return
    folder = path if path.is_dir() else path.parent
    entries = sorted(read_folder(folder), key=lambda entry: entry.directory)
    directories = {entry.directory for entry in entries}
    # A file in a run's own folders, such as its workspace, is no episode.
    found = sorted(folder.rglob(RPENT_TRANSCRIPT))
    transcripts = [file for file in found if directories.isdisjoint(file.parent.parents)]
    of_rpent = {file.parent for file in transcripts}
    for entry in entries:
        if entry.damage and entry.robot is None:  # It has no result or manifest of our format.
            if entry.directory not in of_rpent:
                yield from _read_or_report(entry.directory / RESULT, entry.damage)
        elif entry.kind == "sweep":
            yield from _read_sweep(Sweep(entry.directory))
        else:
            yield _of_run(entry.directory, entry.outcome, entry.damage)
    for file in transcripts:
        yield from _read_or_report(file)


def _read_or_report(path: Path, damage: str | None = None) -> list[EpisodeMetrics]:
    """Return the episode in a peer's file, or else one that says what is wrong with the file.

    Args:
        path: The file.
        damage: What is wrong with it as a result of ours, if it may be one.
    """
    try:
        return _read_peer_file(path)
    except UsageError as error:
        notes = (damage if damage and not is_pyrua_result(path) else str(error),)
    name, source = path.parent.name, str(path)
    return [
        EpisodeMetrics(backend="unknown", task=name, status="damaged", source=source, notes=notes)
    ]


def _read_sweep(sweep: Sweep) -> Iterator[EpisodeMetrics]:
    for record in sweep.records:
        entry = record.entry
        options = sweep.manifest.configs[entry.config].options
        system = entry.config if len(sweep.configs) > 1 else _system(options)
        if record.result:
            metrics = _of_run(record.directory, record.outcome, record.damage)
            yield metrics.model_copy(update={"system": system})
        else:
            yield EpisodeMetrics(
                system=system,
                backend=sweep.manifest.robot,
                task=_task(entry.suite, entry.task, options),
                seed=entry.seed,
                status=record.outcome,
                source=str(record.directory),
                notes=(record.damage,) if record.damage else (),
            )


def _system(options: Mapping[str, Any]) -> str:
    parts = (options.get(name) for name in ("planner", "model", "policy_mode"))
    return ":".join(str(part) for part in parts if part)


def _task(suite: str, task: int, options: Mapping[str, Any]) -> str:
    return f"{options['split']}:{suite}" if options.get("split") else f"{suite}:{task}"


def _of_run(directory: Path, outcome: str, damage: str | None) -> EpisodeMetrics:
    """Return the row of one of our runs, whose result can be read."""
    saved = SavedRun(directory)
    result = saved.result
    if result.options.get("policy_mode") == "generate" and outcome == "failed":
        outcome = "generated"  # The program was written, and not run.
    is_judged = outcome in ("solved", "failed")
    return EpisodeMetrics(
        system=_system(result.options) if result.planner else "by hand",
        backend=result.robot,
        task=_task(result.suite, result.task, result.options),
        seed=result.seed,
        environment_success=_SUCCESS.get(outcome),
        status=result.termination_reason if is_judged else outcome,
        source=str(directory),
        notes=(damage,) if damage else (*result.marks, *result.conditions),
        **({} if damage else _calls(saved) | _effort(result)),
    )


def _calls(saved: SavedRun) -> dict[str, Any]:
    calls = [call for call in saved.trace if not call.is_cell and call.tool != "finish"]
    return {"calls": len(calls), "stateful_calls": sum(call.moved for call in calls)}


def _effort(result: Result) -> dict[str, Any]:
    effort = {
        "env_steps": result.steps,
        "wall_time_s": result.elapsed_s,
        "cost_usd": result.total_cost,
    }
    if not (result.planner and result.planner.model):
        return effort
    tokens = result.planner.tokens
    return effort | {
        "turns": result.planner.turns,
        "input_tokens": tokens.input,
        "cached_input_tokens": tokens.cache_read,
        "output_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
    }


def _read_peer_file(path: Path) -> list[EpisodeMetrics]:
    """Read one of RPent's transcripts, or PyRUA-Lean's result or list of metrics."""
    is_rpent = path.match(RPENT_TRANSCRIPT)
    try:
        return [
            EpisodeMetrics.model_validate(fields).model_copy(update={"source": str(path)})
            for fields in ([read_rpent(path)] if is_rpent else read_pyrua(path))
        ]
    except ValidationError as error:
        name, peer = printable(files.relative_to_cwd(path)), "RPent" if is_rpent else "PyRUA-Lean"
        problem = format_validation_error(error)
        raise UsageError(f"{name} holds no results of {peer}: {problem}") from None
