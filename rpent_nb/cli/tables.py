"""A sweep's tables in a terminal."""

from rpent_nb.sweeps import formatting
from rpent_nb.sweeps.results import Sweep, describe_damage
from rpent_nb.sweeps.rollouts import formatting as rollout_formatting
from rpent_nb.sweeps.rollouts.results import Rollouts
from rpent_nb.sweeps.vary.series import main_axes


def print_results(sweep: Sweep) -> None:
    """Print a sweep's success rates, and any causes of failure, comparisons and damage."""
    if isinstance(sweep, Rollouts):
        print(f"\n{rollout_formatting.heading(sweep)}")
        print_table(rollout_formatting.summary(sweep))
        print_table(rollout_formatting.comparisons(sweep))
        print("", *rollout_formatting.notes(sweep), sep="\n")
    else:
        print_table(formatting.summary(sweep, "suite"))
        print_table(formatting.causes(sweep))
        print_table(formatting.comparisons(sweep))
        print_table(formatting.success_by_attempt(sweep))
        for name in main_axes(sweep.manifest):
            print_table(formatting.success_against(sweep, name))
    if damage := describe_damage(sweep):
        print(f"\n{damage}")


def print_failures(sweep: Sweep) -> None:
    """Print a sweep's outcomes and, if anything went wrong, the table of `Sweep.failures`."""
    if isinstance(sweep, Rollouts):
        print(rollout_formatting.heading(sweep))
    print(formatting.verdict(sweep.diagnose().to_dataframe()))
    print_table(formatting.causes(sweep))


def print_table(rows: formatting.Rows) -> None:
    """Print a table, if it has rows. Lines are never cut, since the marks come last."""
    if not rows:
        return
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
