"""`rp.runs`, which lists the runs and sweeps under a folder."""

from rpent_nb.run_list.entry import ListedRun
from rpent_nb.run_list.listing import SHOWN_ROWS, RunList, runs

__all__ = ["SHOWN_ROWS", "ListedRun", "RunList", "runs"]
