"""`rpent flywheel`, also `rpent-flywheel`: `rpent export` with RPent's flags and folder layout."""

import argparse
import datetime
import json
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.plugins import load_hook
from rpent_nb.cli import commands
from rpent_nb.config.options import Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import RPentError, UsageError, short_repr
from rpent_nb.export.training_set import ExportSettings, export_training_set

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar

_SHARED = ("include", "exclude", "skip_damaged", "size", "quality", "quiet")
_DATA_ROOT = Path("datacollection")
_REPO_ID = "rpent/vla-sft"
_HORIZON = 10


def add_commands(grammar: "Grammar") -> list[tuple[argparse.ArgumentParser, tuple[str, ...]]]:
    """Add the command and its subcommands, with RPent's flags.

    Returns:
        The parsers that export, each with the settings of `rpent export` that it takes too.
    """
    parser = grammar.add("flywheel", flywheel)
    add, kind = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--input-root", type=typed_path, help="A run, a sweep, or a folder of them.")
    add("--output-dir", type=typed_path, help="A new folder.")
    kind("--vla", action="store_true", help="The default: a VLA's own steps, for LeRobot.")
    kind("--vlm", action="store_true", help="A sample for each reply of a model.")
    add("--include-unsuccessful", action="store_true", help="For --vlm: unsolved episodes too.")
    add("--image-writer-threads", type=int, help="Episodes at a time. 0 is one for each core.")
    add("--repo-id", help=f"The dataset's name in the report. Default: {_REPO_ID}.")
    add("--horizon", type=int, help=f"Frames in the report's windows. Default: {_HORIZON}.")

    group = parser.add_subparsers(title="For runs of --collect-flywheel-data")
    add = grammar.add("validate", validate, group).add_argument
    add("episode", type=typed_path, help="A run directory.")
    lerobot = grammar.add("export-lerobot", export_lerobot, group)
    add = lerobot.add_argument
    add("--data-root", type=typed_path, help=f"The runs' --flywheel-root. Default: {_DATA_ROOT}.")
    add("--suite", required=True, help="The suite.")
    add("--task", type=int, required=True, help="The task's number.")
    add("--dataset-id", help="The name of the dataset's folder. Default: the time.")
    add("--output-root", type=typed_path, help="Where it goes. Default: in --data-root.")
    return [(parser, ("pattern", *_SHARED)), (lerobot, _SHARED)]


def add_collection_flags(run: argparse.ArgumentParser) -> None:
    """Add the flags of `collect` to `rpent run`."""
    add = run.add_argument
    add("--collect-flywheel-data", action="store_true", help="File the run under --flywheel-root.")
    add("--flywheel-root", type=typed_path, metavar="DIR", help=f"Default: {_DATA_ROOT}.")


def flywheel(
    input_root: Path | None = None,
    output_dir: Path | None = None,
    *,
    vla: bool = False,
    vlm: bool = False,
    include_unsuccessful: bool = False,
    image_writer_threads: int = 0,
    repo_id: str = _REPO_ID,
    horizon: int = _HORIZON,
    **keywords: Any,
) -> int:
    """Export solved runs as RPent does: a VLA's own steps, or a sample for each reply."""
    if input_root is None or output_dir is None:
        raise UsageError("Give --input-root and --output-dir. See rpent flywheel --help.")
    if horizon < 1:
        raise UsageError(f"--horizon is {horizon}. Give 1 or more.")
    if image_writer_threads < 0:
        raise UsageError(f"--image-writer-threads is {image_writer_threads}. Give 0 or more.")
    if include_unsuccessful:
        if not vlm:
            raise UsageError("--include-unsuccessful is for --vlm.")
        keywords["include"] = [*keywords.get("include", []), "unsolved"]
    keywords["workers"] = image_writer_threads or None
    if vlm:
        if for_vla := sorted(keywords.keys() & {"size", "quality"}):
            raise UsageError(f"--{for_vla[0]} is for --vla.")
        settings = ExportSettings.of(Path("samples.jsonl"), keywords)
    else:
        settings = ExportSettings.of(Path(), keywords | {"format": "lerobot", "vla_only": True})
    written = load_hook("training_sets").write_flywheel_set(
        input_root.absolute(), output_dir.absolute(), settings, repo_id, horizon
    )
    print(written)
    if not written.episodes:
        advice = "" if vlm else " For every tool's steps, use rpent export --format lerobot."
        warnings.warn(f"There was nothing to export.{advice}", stacklevel=1)
    return 0


def collect(
    collect_flywheel_data: bool = False, flywheel_root: Path = _DATA_ROOT, **keywords: Any
) -> int:
    """Run an episode in its task's folder under a root, or link its `output_dir` from there."""
    from rpent_nb.env.task_lookup import find_task

    if not collect_flywheel_data:
        raise UsageError("--flywheel-root is for --collect-flywheel-data.")
    options = Options.build(**keywords)
    if options.explore or options.dashboard:
        raise UsageError(
            "--collect-flywheel-data is for one episode, so not for --explore or --dashboard. "
            "Every run is recorded anyway, for rpent export."
        )
    _, task = find_task(options)
    folder = flywheel_root / "raw" / options.robot / _task_folder(task.suite, task.index)
    place = folder / f"seed_{options.seed:03d}" / f"episode_{_now()}"
    if options.output_dir is None:
        return commands.run(**keywords, output_dir=place)
    status = commands.run(**keywords)
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(options.output_dir, target_is_directory=True)
    return status


def validate(episode: Path, **others: Any) -> int:
    """Read every file of a run, and print its facts as JSON if it is whole and has ended."""
    from rpent_nb.run_list.checks import find_damage
    from rpent_nb.session.saved_run import SavedRun

    if others:
        raise UsageError("rpent flywheel validate takes only a run directory.")
    result = SavedRun(episode).result
    if result.termination_reason is None:
        raise RPentError(f"{relative_to_cwd(episode)} was killed, or is still going.")
    if damage := find_damage(episode):
        raise RPentError(damage)
    facts = {
        "suite": result.suite,
        "task_id": result.task,
        "seed": result.seed,
        "task_language": result.instruction,
        "is_success": result.environment_success,
        "step_count": result.steps,
        "marks": result.marks,
    }
    print(json.dumps(facts, indent=2))
    return 0


def export_lerobot(
    suite: str,
    task: int,
    data_root: Path = _DATA_ROOT,
    dataset_id: str | None = None,
    output_root: Path | None = None,
    **keywords: Any,
) -> int:
    """Export one task's solved runs as a LeRobot dataset, with every tool's steps."""
    name, wanted = dataset_id or _now(), _task_folder(suite, task)
    if Path(name).name != name:
        raise UsageError(f"--dataset-id {short_repr(name)} is a path. Give that as --output-root.")
    tasks = {Path(*path.parts[-2:]): path for path in sorted(data_root.glob("raw/*/*/task_*"))}
    if wanted not in tasks:
        raise UsageError(
            f"No runs of {wanted} were collected in {relative_to_cwd(data_root)}. "
            f"It has: {', '.join(map(str, tasks)) or 'none'}."
        )
    target = (output_root or data_root / "datasets/lerobot" / wanted) / name
    print(export_training_set(tasks[wanted].absolute(), target, keywords | {"format": "lerobot"}))
    return 0


def _task_folder(suite: str, task: int) -> Path:
    from rpent_nb.env.task_lookup import canonical_suite

    return Path(canonical_suite(suite), f"task_{task:02d}")


def _now() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S%fZ}"


def main() -> int:
    """Run `rpent-flywheel`, which is another name for `rpent flywheel`, and return its status."""
    from rpent_nb import cli

    return cli.main(["flywheel", *sys.argv[1:]])
