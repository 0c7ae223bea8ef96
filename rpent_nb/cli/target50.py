"""`rpent validate-target50`, with the arguments of RPent's validator of RoboCasa results."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import pluralize

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar

_MAX_BYTES = 2**20  # For a manifest. RPent's has 5 kB.


def add_command(grammar: "Grammar") -> None:
    """Add the command."""
    add = grammar.add("validate-target50", validate_target50).add_argument
    add("results_root", type=typed_path, help="A sweep, or a folder of runs and sweeps.")
    add("--manifest", type=typed_path, metavar="FILE", help="Another set, in RPent's format.")


def validate_target50(results_root: Path, manifest: Path | None = None) -> int:
    """Check RoboCasa results against the Target50 set, and print their rates as JSON."""
    from rpent_nb.run_list.target50 import Target50Manifest, score

    if manifest is None:
        expected = Target50Manifest.standard()
    else:
        expected = files.read_model(Target50Manifest, manifest, _MAX_BYTES, None, "no manifest")
    summary, problems = score(results_root, expected)
    print(json.dumps(summary, indent=2))
    if problems:
        heading = f"rpent: This is no score, because of {pluralize(len(problems), 'problem')}:"
        print(heading, *map(printable, problems), sep="\n- ", file=sys.stderr)
    return 1 if problems else 0
