"""Read a Markdown page as the steps that a reader would take."""

import re
import subprocess
import textwrap
from dataclasses import dataclass
from typing import Literal

from tests.helpers import ROOT

_FENCE = re.compile(r"^( *)(`{3,}) *(\w*)[^\n]*\n(.*?)^\1\2 *$", re.M | re.S)
_FILE_NAME = re.compile(r"(?:#|//|;;) ((?:\w[\w.-]*/)*[\w.-]+\.[a-z]+)\n")


@dataclass(frozen=True)
class Step:
    """A cell, one shell command, or a file to save under `name`."""

    kind: Literal["python", "sh", "file"]
    line: int
    text: str
    name: str = ""


def pages():
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def steps(markdown):
    for fence in _FENCE.finditer(markdown):
        language, text = fence[3], textwrap.dedent(fence[4])
        line = markdown.count("\n", 0, fence.start(4)) + 1
        if named := _FILE_NAME.match(text):
            content = text[named.end() :] if language == "json" else text  # JSON has no comments.
            yield Step("file", line, content, named[1])
        elif language in ("python", "py", "ipython") or text.startswith("%"):
            yield Step("python", line, text)
        elif language in ("sh", "bash", "shell"):
            yield from _commands(text, line)


def _commands(text, first_line):
    command, lines = "", text.splitlines(keepends=True)
    for count, line in enumerate(lines, 1):
        if command or line.strip()[:1] not in ("", "#"):
            command += line
        if command and (count == len(lines) or _is_whole(command)):
            yield Step("sh", first_line + count - command.count("\n"), command)
            command = ""


def _is_whole(command):
    parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
    return not (parsed.stderr or command.endswith("\\\n"))
