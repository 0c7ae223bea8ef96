"""Find an installed RoboCasa and its assets, quickly and without changing anything."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from rpent_nb._util.disk_cache import content_hash
from rpent_nb.errors import SetupError, UsageError, short_repr
from rpent_nb.robots.robocasa.install import folders
from rpent_nb.robots.robocasa.install.programs import run_program
from rpent_nb.robots.robocasa.options import RoboCasaOptions

DESCRIBE_LIMIT_S = 30.0
# A part of each download that a kitchen needs, and the layouts that come with the package.
_OFFICIAL_PARTS = (
    "scenes",
    "textures",
    "generative_textures",
    "fixtures/sinks",
    "objects/objaverse",
    "objects/lightwheel",
)
_OLDEST = {"robocasa": (1, 0), "robosuite": (1, 5, 2)}


@dataclass(frozen=True)
class RoboCasaInstall:
    """A RoboCasa that is ready to run.

    Attributes:
        python: Its interpreter.
        environ: The environment variables that its process needs.
        stand_ins: Whether its assets are stand-ins.
        versions: Those of its `python`, `robocasa`, `robosuite`, `mujoco` and `numpy`.
        fingerprint: A hash of the versions, the kind of assets, and our code that makes a scene.
            It is the same on every machine with the same install.
    """

    python: Path
    environ: Mapping[str, str]
    stand_ins: bool
    versions: Mapping[str, str]
    fingerprint: str


@dataclass(frozen=True)
class RoboCasaPackage:
    """RoboCasa's code in some Python environment, with or without assets.

    Attributes:
        python: The interpreter.
        folder: The `robocasa` package.
        versions: As in `RoboCasaInstall`.
    """

    python: Path
    folder: Path
    versions: dict[str, str]

    @property
    def bundled_assets(self) -> Path:
        """The package's own assets: the layouts, the styles and the cabinets, at least."""
        return self.folder / "models" / "assets"


def find_install(env_python: str | os.PathLike[str] | None, assets: str) -> RoboCasaInstall:
    """Return the RoboCasa that these options choose.

    Args:
        env_python: The Python of the user's own install, or None for the one from `rpent setup`.
        assets: `official` or `stand-in`.

    Raises:
        UsageError: If an argument is malformed.
        SetupError: If the environment or the assets are missing. It gives the command to run.
    """
    options = check_options(env_python, assets)
    stand_ins = options.assets == "stand-in"
    package = describe(options.env_python) if options.env_python else find_managed_package()
    if package is None:
        raise SetupError(f"RoboCasa is not set up. Run: {setup_command(options)}{_hint(options)}")
    folder = find_assets(package, stand_ins)
    if folder is None:
        raise SetupError(
            f"RoboCasa's {options.assets} assets are missing. "
            f"Run: {setup_command(options)}{_hint(options)}"
        )
    return install_of(package, folder, stand_ins)


def check_options(env_python: str | os.PathLike[str] | None, assets: str) -> RoboCasaOptions:
    """Return the arguments as options, or raise `UsageError`."""
    try:
        return RoboCasaOptions.model_validate({"env_python": env_python, "assets": assets})
    except ValidationError as error:
        first = error.errors()[0]
        flag = f"--{first['loc'][0]}".replace("_", "-")
        reason = first["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise UsageError(f"{flag} is {short_repr(str(first['input']), 200)}: {reason}.") from None


def setup_command(options: RoboCasaOptions) -> str:
    """Return the command that sets up what these options choose."""
    words = ["rpent", "setup", "robocasa"]
    if options.assets == "stand-in":
        words += ["--assets", "stand-in"]
    if options.env_python:
        words += ["--env-python", str(options.env_python)]
    return shlex.join(words)


def _hint(options: RoboCasaOptions) -> str:
    if options.assets == "stand-in":
        return ""
    return " (a 10 GB download), or give --assets stand-in to both commands."


def find_managed_package() -> RoboCasaPackage | None:
    """Return the environment that `rpent setup` built, or None if it is missing or unfinished."""
    folder = folders.environment_folder()
    python = folder / "bin" / "python"
    try:
        facts = json.loads((folder / folders.READY).read_text(encoding="utf-8"))
        package = RoboCasaPackage(python, folder / facts["package"], facts["versions"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return package if python.exists() and package.bundled_assets.is_dir() else None


def describe(python: Path) -> RoboCasaPackage:
    """Ask a Python about its RoboCasa.

    Raises:
        SetupError: If it is no Python, or has no RoboCasa365, or does not answer in 30 s.
    """
    command = python, folders.SCRIPTS / "describe.py"
    output = run_program("look for RoboCasa", command, timeout_s=DESCRIBE_LIMIT_S)
    try:
        facts = json.loads(output.splitlines()[-1])
        missing, versions = facts["missing"], facts["versions"]
    except (ValueError, LookupError, TypeError):
        raise SetupError(f"{python} is not a Python interpreter.") from None
    advice = "Install RoboCasa365 there, or leave out --env-python."
    if missing:
        raise SetupError(f"{python} has no {', '.join(missing)}. {advice}")
    for name, oldest in _OLDEST.items():
        numbers = tuple(map(int, re.findall(r"\d+", versions[name])))
        if numbers and numbers < oldest:
            needed = ".".join(map(str, oldest))
            raise SetupError(f"{python} has {name} {versions[name]}, older than {needed}. {advice}")
    return RoboCasaPackage(python, Path(facts["package"]), versions)


def find_assets(package: RoboCasaPackage, stand_ins: bool) -> Path | None:
    """Return the folder of the assets, or None if they are missing.

    Official assets may be in `ROBOCASA_ASSETS_PATH`, in the package, or where `rpent setup` puts
    them, in that order.

    Raises:
        SetupError: If that variable names a folder that lacks them.
    """
    if not stand_ins:
        if named := os.environ.get(folders.ASSETS_VARIABLE, "").strip():
            folder = Path(named).expanduser().absolute()
            if missing := missing_official_parts(folder):
                raise SetupError(
                    f"{folders.ASSETS_VARIABLE} is {folder}, which lacks RoboCasa's "
                    f"{', '.join(missing)}. Name a complete download, or unset it."
                )
            return folder
        if not missing_official_parts(package.bundled_assets):
            return package.bundled_assets
    folder = folders.assets_folder(stand_ins, package.versions["robocasa"])
    return folder if (folder / folders.READY).exists() else None


def missing_official_parts(folder: Path) -> list[str]:
    """Return the parts of the official assets that a folder lacks."""
    return [part for part in _OFFICIAL_PARTS if not (folder / part).is_dir()]


def install_of(package: RoboCasaPackage, assets: Path, stand_ins: bool) -> RoboCasaInstall:
    """Return the install that runs a package on a folder of assets."""
    code = folders.hash_files(folders.SERVER / f for f in ("make_env.py", "robosuite_shim.py"))
    # Python's own version changes no scene.
    versions = {name: version for name, version in package.versions.items() if name != "python"}
    kind = assets.name if stand_ins else "official"
    fingerprint = content_hash(json.dumps(versions, sort_keys=True), kind, code)[:16]
    environ = {folders.ASSETS_VARIABLE: str(assets), "PYTHONHASHSEED": "0"}
    return RoboCasaInstall(package.python, environ, stand_ins, package.versions, fingerprint)
