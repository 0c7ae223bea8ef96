"""Load the scripts and style sheets in `front/`, and detect what the kernel can display."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import comm
import ipywidgets
from IPython.core.getipython import get_ipython

_FOLDER = Path(__file__).parents[1] / "front"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


@functools.cache
def load_script(name: str) -> str:
    """Return a module of `front/` with its imports inlined, because anywidget takes only one."""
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
    """Return the CSS of `theme.css`, followed by that of the named sheets in `front/`."""
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in ("theme.css", *names))


def in_a_terminal() -> bool:
    """Return whether IPython is running somewhere that can't show HTML."""
    shell: Any = get_ipython()
    return bool(shell) and "text/html" not in shell.display_formatter.active_types


def in_a_batch_run() -> bool:
    """Return whether the cell is run by a program such as nbconvert or Voilà, not by a person."""
    kernel: Any = getattr(get_ipython(), "kernel", None)
    return bool(kernel) and not kernel.get_parent().get("content", {}).get("allow_stdin", True)


def batch_run_keywords() -> dict[str, Any]:
    """Return constructor keywords that keep a widget's state out of a notebook run in batch.

    nbconvert would show a saved widget, which is dead without its kernel, in place of the static
    HTML. It saves only widgets that announce themselves, so in a batch run these keywords skip the
    announcement. Voilà is the exception, because its page goes on to use the widgets.
    """
    if not in_a_batch_run() or os.environ.get("SERVER_SOFTWARE", "").startswith("voila"):
        return {}
    unannounced = comm.create_comm(target_name="jupyter.widget", primary=False)
    # A layout that was left to be made on demand would break the kernel's list of all widgets.
    return {"comm": unannounced, "layout": ipywidgets.Layout()}
