"""The ways to install the project, each from a copy of the tracked files into a new environment."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.helpers import ROOT

# Installers need the real home and proxy, which each test replaces. Nothing may lead them, or what
# they install, back to the environment or the `make` that runs the tests.
OURS = ("PYTHONPATH", "VIRTUAL_ENV", "MAKEFLAGS", "MAKELEVEL")
AMBIENT = {name: value for name, value in os.environ.items() if name not in OURS}
IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]


@dataclass(frozen=True)
class Installation:
    """An environment, and the folder that its `rpent_nb` must come from."""

    prefix: Path
    code: Path

    def program(self, name):
        return self.prefix / "bin" / name


def sh(*words, cwd=ROOT):
    """What a command prints. It must succeed."""
    done = subprocess.run(
        [str(word) for word in words],
        cwd=cwd,
        env=AMBIENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, f"{done.args}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def find(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"This check needs {names[0]}."
    return found


def uv():
    return find("uv", ROOT / ".uv/bin/uv")


def tracked():
    names = sh("git", "ls-files", "-z").split("\0")[:-1]
    return [name for name in names if os.path.lexists(ROOT / name)]


def clean_copy(folder):
    for name in tracked():
        (copy := folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy, follow_symlinks=False)
    return folder / "source"


def build_wheel(source):
    """uv makes the sdist, and then the wheel from that."""
    sh(uv(), "build", "--python", sys.executable, cwd=source)
    (wheel,) = (source / "dist").glob("*.whl")
    return wheel


def from_wheel(folder, wheel):
    """With the lock's versions, but only the dependencies that the wheel declares."""
    prefix, lock = folder / "env", ROOT / "requirements.lock"
    sh(uv(), "venv", "--python", sys.executable, prefix, cwd=folder)
    sh(uv(), "pip", "install", "--python", prefix, "--constraints", lock, wheel, cwd=folder)
    return Installation(prefix, code=prefix)


def from_git(folder):
    """With plain pip, and the newest versions that are allowed."""
    prefix, source = folder / "env", clean_copy(folder)
    for words in (["init"], ["add", "--force", "."], ["commit", "--no-gpg-sign", "-nm", "Copy"]):
        sh("git", *IDENTITY, *words, cwd=source)
    sh(sys.executable, "-m", "venv", prefix, cwd=folder)
    sh(prefix / "bin/pip", "install", f"git+{source.as_uri()}", cwd=folder)
    return Installation(prefix, code=prefix)


def from_conda(folder):
    prefix, source = folder / "env", clean_copy(folder)
    words = ["env", "create", "--yes", "--file", "environment.yml", "--prefix", prefix]
    sh(find("micromamba"), *words, cwd=source)
    return Installation(prefix, code=source)


def from_make(folder):
    source = clean_copy(folder)
    sh("make", "demo", cwd=source)
    return Installation(source / ".venv", code=source)
