"""The front end's files, and what kind of front end the kernel has."""

import functools
import re
from pathlib import Path
from typing import Any

import comm
from IPython.core.getipython import get_ipython

_FOLDER = Path(__file__).parents[1] / "front"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


@functools.cache
def script(name: str) -> str:
    """A module with those that it imports put before it, because a widget can carry only one."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        text = (_FOLDER / name).read_text(encoding="utf-8")
        for imported in _IMPORT.findall(text):
            add(imported)
        sources[name] = _IMPORT.sub("", text)

    add(name)
    return "\n".join(sources.values())


@functools.cache
def styles(*names: str) -> str:
    """The theme, and then these sheets."""
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in ("theme.css", *names))


def in_a_terminal() -> bool:
    """Whether IPython runs where no HTML can be shown."""
    shell: Any = get_ipython()
    return bool(shell) and "text/html" not in shell.display_formatter.active_types


def unrecorded() -> dict[str, Any]:
    """Keywords for a widget that keep it out of the state which a batch run of a notebook saves.

    nbconvert would show a saved widget, which is dead without its kernel, in place of the static
    form. It saves only those that announce themselves. A page that connects later asks for all.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel is None or kernel.get_parent().get("content", {}).get("allow_stdin", True):
        return {}
    return {"comm": comm.create_comm(target_name="jupyter.widget", primary=False)}
