"""A sweep's tables in a terminal."""

from rpent_nb.sweeps import formatting
from rpent_nb.sweeps.results import Sweep, describe_damage


def print_results(sweep: Sweep) -> None:
    """Print a sweep's success by suite, any comparisons of configurations, and any damage.

    Lines are never cut to the terminal's width, because marks such as `privileged` come last.
    """
    for rows in filter(None, (formatting.summary(sweep, "suite"), formatting.comparisons(sweep))):
        lines = [list(rows[0]), *(list(row.values()) for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print()
        for line in lines:
            print("  ".join(map(str.ljust, line, widths)).rstrip())
    if damage := describe_damage(sweep):
        print(f"\n{damage}")
