"""Keep IPython's output history from holding simulators open.

IPython keeps the value of every cell in `Out`, `_` and `_7`. A cell that makes a session and shows
it would therefore leak a simulator each time it ran. So every session but the one last shown is
removed from that history.
"""

import re
from typing import Any

from IPython.core.getipython import get_ipython

from rpent_nb._util.threads import on_background_thread
from rpent_nb.session.run import Run
from rpent_nb.session.session import Session

_HISTORY_NAME = re.compile(r"_{1,3}|_\d+")

_held: list[Session] = []
"""The session that was last shown, if no variable holds it. This keeps its panel working."""


def note_shown(session: Session) -> None:
    """Note that a cell displayed a session. When the cell ends, others leave the output history.

    A session that a panel opens in the background does not count. The panel holds that one itself,
    and must be able to let it go.
    """
    if (shell := get_ipython()) and not on_background_thread():
        _held[:] = [session]
        if _clean_history not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _clean_history)


def _session_of(value: object) -> Session | None:
    """Return the session that a value is or belongs to, if any."""
    if type(value) is Run:
        return value.session
    return value if issubclass(type(value), Session) else None  # type: ignore[return-value]


def _clean_history(_: object) -> None:
    shell: Any = get_ipython()
    shell.events.unregister("post_run_cell", _clean_history)
    variables = dict(shell.user_ns)
    named = [_session_of(v) for name, v in variables.items() if not _HISTORY_NAME.fullmatch(name)]

    def stale(value: object) -> bool:
        return _session_of(value) not in (None, *_held)

    outputs = shell.user_ns.get("_oh", {})
    for number in [number for number, value in outputs.items() if stale(value)]:
        del outputs[number]
    for name in ("_", "__", "___"):
        if stale(value := getattr(shell.displayhook, name)):
            setattr(shell.displayhook, name, "")
            if variables.get(name) is value:
                shell.push({name: ""}, interactive=False)
    for name, value in variables.items():
        if re.fullmatch(r"_\d+", name) and stale(value):
            del shell.user_ns[name]
            shell.user_ns_hidden.pop(name, None)
    _held[:] = [session for session in _held if session not in named]
