"""The commands that PyRUA-Lean has, under its names. A command's docstring is its help text."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb import cli
from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.config.options import CATALOG, ENDPOINTS, TERMINAL_ONLY, Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar
    from rpent_nb.run_list.metrics import EpisodeMetrics

_COMMANDS_WITH_ROBO = ("play", "generate", "run", "card", "api", "prompt", "sweep")
_CARD_OPTIONS = ("max_episode_steps", "image_size", "no_images", "robo_api", "cuda_device")
_API_OPTIONS = (
    *("robot", "suite", "robo_api", "primitives", "tools", "toolset", "disabled_tools"),
    *("hide_success", "perception", "vla", *ENDPOINTS),
)
# The figures in the table of `summarize`, by their headings.
_COLUMNS = {
    "Turns": "turns",
    "Calls": "calls",
    "Steps": "env_steps",
    "Seconds": "wall_time_s",
    "Tokens in": "input_tokens",
    "Cached": "cached_input_tokens",
    "Tokens out": "output_tokens",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run `rpent-pyrua`, which is `rpent` with `--robo-api pyrua`, and return its exit status.

    Args:
        argv: The arguments after the program's name. By default, `sys.argv[1:]`.
    """
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0].startswith("--") and words[0] not in ("--help", "--version"):
        words.insert(0, "run")
    if words and words[0] in _COMMANDS_WITH_ROBO:
        words[1:1] = ["--robo-api", "pyrua"]  # The line's own flag comes later, and wins.
    return cli.main(words)


def add_commands(grammar: "Grammar") -> None:
    """Add `card`, `api`, `prompt`, `summarize` and `compare`."""
    from rpent_nb.cli.parser import add_options  # That module imports this one.

    shared = [name for name in CATALOG if Options.flag(name).scope != "planner"]
    of_robots = [name for name in shared if CATALOG[name].group]
    of_episode = [name for name in shared if Options.flag(name).scope == "episode"]
    of_card = dict.fromkeys([*of_episode, *of_robots, *_CARD_OPTIONS])
    add_options(grammar.add("card", card), of_card, {"output_dir": "runs/card"})
    add_options(grammar.add("api", api), [*_API_OPTIONS, *of_robots])
    parser = grammar.add("prompt", prompt)
    parser.add_argument("--system-only", action="store_true", help="Leave out the first message.")
    names = [name for name in shared if name not in ("planner", "output_dir", *TERMINAL_ONLY)]
    add_options(parser, names, {"policy_mode": "generate"})

    parser = grammar.add("summarize", summarize)
    _add_paths(parser)
    parser.add_argument("--json", dest="as_json", action="store_true", help="Add totals as JSON.")
    parser = grammar.add("compare", compare)
    _add_paths(parser)
    for side, place in (("left", "first"), ("right", "second")):
        text = f"A system, as summarize names it. Default: the {place} of two systems or paths."
        parser.add_argument(f"--{side}-system", metavar="NAME", help=text)
    parser.add_argument("--output", type=typed_path, metavar="FILE", help="Also write it here.")


def _add_paths(parser: argparse.ArgumentParser) -> None:
    text = "A run, a sweep, a folder of them, or RPent's or PyRUA-Lean's results."
    parser.add_argument("paths", nargs="+", type=typed_path, metavar="PATH", help=text)


def card(**keywords: Any) -> int:
    """Save a task card, for `generate --card`."""
    from rpent_nb.session.task_cards import save_card

    print(files.relative_to_cwd(save_card(**keywords)))
    return 0


def api(**keywords: Any) -> int:
    """Print the reference of `robo` that a model reads."""
    from rpent_nb.code_mode import api_reference
    from rpent_nb.env.registry import robot_registry
    from rpent_nb.env.task_lookup import find_suite
    from rpent_nb.episode.tool_table import listed, tool_table

    options = Options.build(**{"policy_mode": "code"} | Options.given(keywords))
    robot = robot_registry.make(options.robot)
    if options.suite:  # A robot's arms, and so its tools, may depend on the suite.
        find_suite(robot, options.suite)
    print(api_reference.for_run(listed(tool_table(robot, options)), options))
    return 0


def prompt(system_only: bool = False, **keywords: Any) -> int:
    """Print the prompt that `generate` sends."""
    from rpent_nb.session.task_cards import generation_prompts

    prompts = generation_prompts(**keywords)
    has_task = Options.given(keywords).keys() & {"suite", "bddl"}
    print(prompts if has_task and not system_only else prompts.system)
    return 0


def summarize(paths: list[Path], as_json: bool = False) -> int:
    """Print a row for each episode of some runs or sweeps."""
    from rpent_nb.cli.tables import print_table
    from rpent_nb.run_list.metrics import read_metrics
    from rpent_nb.run_list.totals import totals

    episodes = [episode for some in read_metrics(paths).values() for episode in some]
    print_table([_row(episode) for episode in episodes])
    if as_json:
        print(json.dumps(totals(episodes), indent=2))
    return 0


def _row(episode: "EpisodeMetrics") -> dict[str, str]:
    from rpent_nb.run_list.entry import one_line

    cells = {
        "System": episode.system,
        "Task": episode.task,
        "Seed": episode.seed,
        "Solved": {True: "yes", False: "no", None: None}[episode.environment_success],
        "Status": episode.status,
        **{heading: getattr(episode, name) for heading, name in _COLUMNS.items()},
        "Notes": ", ".join(episode.notes),
    }
    if episode.wall_time_s is not None:
        cells["Seconds"] = f"{episode.wall_time_s:.1f}"
    return {name: "-" if value is None else one_line(str(value)) for name, value in cells.items()}


def compare(
    paths: list[Path],
    left_system: str | None = None,
    right_system: str | None = None,
    output: Path | None = None,
) -> int:
    """Compare two systems episode by episode, as JSON."""
    from rpent_nb.run_list.metrics import read_metrics
    from rpent_nb.run_list.totals import choose_sides, comparison

    report = comparison(choose_sides(read_metrics(paths), left_system, right_system))
    text = json.dumps(report, indent=2)
    if output:
        _write_report(output, f"{text}\n")
    print(text)
    pairing = report["pairing"]
    if pairing["valid"]:
        return 0
    print(
        f"rpent: The pairing is not valid. Pairs: {pairing['matched_episodes']}. Episodes on one "
        f"side only: {len(pairing['unmatched_keys'])}. Repeated: {len(pairing['duplicate_keys'])}.",
        file=sys.stderr,
    )
    return 2


def _write_report(path: Path, text: str) -> None:
    """Write a comparison's report. Only an earlier report is replaced, and never a result."""
    name = printable(files.relative_to_cwd(path.absolute()))
    try:
        if path.exists() and b'\n  "pairing": {' not in path.read_bytes():
            raise UsageError(f"{name} exists, and is no earlier report. Choose another --output.")
        files.make_parent(path)
        files.write_atomically(path, text.encode())
    except OSError as error:
        raise UsageError(f"Can't write {name}: {error.strerror}.") from error
