"""`rpent flywheel`, also `rpent-flywheel`: `rpent export` with RPent's flags and folder layout."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.plugins import load_hook
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError
from rpent_nb.export.training_set import ExportSettings

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar

_SHARED = ("pattern", "include", "exclude", "skip_damaged", "size", "quality", "quiet")
EXPORT_SETTINGS = {name: ExportSettings.model_fields[name] for name in _SHARED}
"""The settings of `rpent export` that this command takes too."""

_REPO_ID = "rpent/vla-sft"
_HORIZON = 10


def add_command(grammar: "Grammar") -> argparse.ArgumentParser:
    """Add the command with RPent's flags, and return its parser."""
    parser = grammar.add("flywheel", flywheel)
    add, kind = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--input-root", type=typed_path, required=True, help="A run, a sweep, or a folder of them.")
    add("--output-dir", type=typed_path, required=True, help="A new folder.")
    kind("--vla", action="store_true", help="The default: a VLA's own steps, for LeRobot.")
    kind("--vlm", action="store_true", help="A sample for each reply of a model.")
    add("--include-unsuccessful", action="store_true", help="For --vlm: unsolved episodes too.")
    add("--image-writer-threads", type=int, help="Episodes at a time. 0 is one for each core.")
    add("--repo-id", help=f"The dataset's name in the report. Default: {_REPO_ID}.")
    add("--horizon", type=int, help=f"Frames in the report's windows. Default: {_HORIZON}.")
    return parser


def flywheel(
    input_root: Path,
    output_dir: Path,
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


def main() -> int:
    """Run `rpent-flywheel`, which is another name for `rpent flywheel`, and return its status."""
    from rpent_nb import cli

    return cli.main(["flywheel", *sys.argv[1:]])
