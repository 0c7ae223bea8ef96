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
    """Run a command line. Returns 0, or 1 for a failure, 2 for bad usage, 130 when stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A model's words may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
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
        signal.signal(signal.SIGTERM, terminate)


def check_main() -> int:
    """The `rpent-check-llm` command, which is `rpent check`."""
    return main(["check", *sys.argv[1:]])
