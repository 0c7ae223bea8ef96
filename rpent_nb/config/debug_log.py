"""The log of `--verbose`. Keys are masked in it, whichever handler it goes to."""

import logging
import sys
from collections.abc import Iterable

from rpent_nb._util.redaction import redact
from rpent_nb._util.sanitize import printable

_MAX_LINE_CHARS = 4000

log = logging.getLogger("rpent_nb.debug")
"""Takes messages at the level DEBUG."""
# httpx2 has a line for each request at INFO. Libraries' DEBUG lines, with headers, are never shown.
_LEVELS = {log: logging.DEBUG, logging.getLogger("httpx2"): logging.INFO}
_keys: set[str] = set()
_earlier_levels: dict[logging.Logger, int] = {}


class _StandardErrorHandler(logging.Handler):
    """Writes to whatever `sys.stderr` is now: a progress display or a notebook may replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except (OSError, ValueError):  # The terminal may have closed.
            self.handleError(record)


def _mask(record: logging.LogRecord) -> bool:
    record.msg = printable(redact(record.getMessage(), _keys.copy()))[:_MAX_LINE_CHARS]
    record.args = ()
    return True


_handler = _StandardErrorHandler()
_handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
log.addFilter(_mask)


def set_verbose(verbose: bool, keys: Iterable[str]) -> None:
    """Switch the log to standard error on or off, for the whole process.

    Args:
        verbose: Whether to show it.
        keys: More secrets to mask, beside those in the environment's variables.
    """
    _keys.update(keys)
    for logger, level in _LEVELS.items():
        if verbose and logger not in _earlier_levels:
            _earlier_levels[logger] = logger.level
            logger.setLevel(level)
            logger.addFilter(_mask)
            logger.addHandler(_handler)
        elif not verbose and logger in _earlier_levels:
            logger.setLevel(_earlier_levels.pop(logger))
            logger.removeHandler(_handler)
