"""Tell a person who waits for a scene what is being done. A cached scene has nothing to report."""

from rpent_nb.env.loading.display import shown
from rpent_nb.env.loading.reports import LOADING, report, reported_to

__all__ = ["LOADING", "report", "reported_to", "shown"]
