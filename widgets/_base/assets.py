"""Load the scripts and style sheets in `front/`, and detect what the kernel can display."""

import functools
import re
from pathlib import Path
from typing import Any

import comm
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


def batch_run_keywords() -> dict[str, Any]:
    """Return constructor keywords that keep a widget's state out of a notebook run in batch.

    nbconvert would show a saved widget, which is dead without its kernel, in place of the static
    HTML. It saves only widgets that announce themselves, so in a batch run these keywords skip the
    announcement. A page that connects later still gets the widget, because it asks for them all.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel is None or kernel.get_parent().get("content", {}).get("allow_stdin", True):
        return {}
    return {"comm": comm.create_comm(target_name="jupyter.widget", primary=False)}
