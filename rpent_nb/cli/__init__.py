"""The `rpent` command."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from rpent_nb.errors import RPentError, UsageError

__all__ = ["check_main", "main"]


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"rpent: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run an `rpent` command line. SIGTERM stops it as Ctrl-C does.

    Args:
        argv: The arguments after the program's name. By default, `sys.argv[1:]`.

    Returns:
        The exit status: 0 for success, 1 for a failure, 2 for bad usage, or 130 if interrupted.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may not encode a model's text.
        sys.stdout.reconfigure(errors="backslashreplace")
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from rpent_nb._util.sanitize import printable
        from rpent_nb.cli.parser import parse

        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                command, arguments = parse(sys.argv[1:] if argv is None else argv)
                status = command(**arguments)
            sys.stdout.flush()
            return status
        except BrokenPipeError:  # As in `rpent tasks | head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (RPentError, OSError) as error:
            print(f"rpent: {printable(str(error))}", file=sys.stderr)
            return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("rpent: stopped", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def check_main() -> int:
    """Run `rpent-check-llm`, which is another name for `rpent check`, and return its status."""
    return main(["check", *sys.argv[1:]])
