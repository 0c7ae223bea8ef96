"""`max_turns` under PyRUA-Lean's API, where it counts cells and not the model's replies."""

from rpent_nb.config.options import Options

# Replies that run no cell are free, up to one for each cell and this many more.
_SPARE_REPLIES = 10


def max_cells(options: Options) -> int | None:
    """Return the most cells or programs that a model may run, or None if replies are counted."""
    return options.max_turns if options.robo_api == "pyrua" and options.runs_code else None


def max_replies(options: Options) -> int:
    """Return the most replies that a model may give in a run."""
    cells = max_cells(options)
    return options.max_turns if cells is None else 2 * cells + _SPARE_REPLIES
