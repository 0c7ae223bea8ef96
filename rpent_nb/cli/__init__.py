"""The `rpent` command."""

import contextlib
import io
import sys
import warnings
from collections.abc import Sequence

from rpent_nb._util.signals import flush_or_discard_output, stop_on_signals
from rpent_nb.errors import RPentError, UsageError

__all__ = ["check_main", "main"]

_STOPPED = 130  # The exit status, whichever signal stopped the command.


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # The terminal may have closed, or the log's disk be full.
        print(f"rpent: {message}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _say(f"warning: {message}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run an `rpent` command line. SIGTERM and SIGHUP stop it as Ctrl-C does.

    Args:
        argv: The arguments after the program's name. By default, `sys.argv[1:]`.

    Returns:
        The exit status: 0 for success, 1 for a failure, 2 for bad usage, or 130 after Ctrl-C.

    Raises:
        SystemExit: With 130, after SIGTERM or SIGHUP.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may not encode a model's text.
        sys.stdout.reconfigure(errors="backslashreplace")
    with stop_on_signals(_STOPPED):
        try:
            return _run_command(sys.argv[1:] if argv is None else argv)
        except KeyboardInterrupt:
            _say("stopped")
            return _STOPPED
        finally:
            flush_or_discard_output()


def _run_command(argv: Sequence[str]) -> int:
    from rpent_nb._util.sanitize import printable
    from rpent_nb.cli.parser import parse

    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command, arguments = parse(argv)
            status: int = command(**arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # As in `rpent tasks | head`.
        return 1
    except (RPentError, OSError) as error:
        _say(printable(str(error)))
        return 2 if isinstance(error, UsageError) else 1


def check_main() -> int:
    """Run `rpent-check-llm`, which is another name for `rpent check`, and return its status."""
    return main(["check", *sys.argv[1:]])
