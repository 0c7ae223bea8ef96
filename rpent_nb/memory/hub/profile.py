"""Turn `memory_profile`, `memory_repo` and `memory_version` into a memory folder."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError
from rpent_nb.memory.hub import copies
from rpent_nb.memory.hub.copies import Publication
from rpent_nb.memory.hub.versions import AUTO, choose_version, folders_of_versions

DEFAULT_REPO = "RLinf/RPent-memory"
REPO_VARIABLE = "RPENT_MEMORY_HF_REPO"

_OWN_OPTIONS = ("memory_profile", "memory_repo", "memory_version")
_OTHER_OPTIONS = ("robot", "memory_dir", "memory_access")


def with_published_memory(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Fetch the memory that some keywords ask for, and return keywords that name it exactly.

    Given its own result, it uses no network, even if the folder has since been copied elsewhere.

    Args:
        keywords: Options by main name. `model`, `planner` and `reasoning_effort` choose the version
            if none is named.

    Returns:
        A copy. For a published memory, `memory_dir` is a folder of plain files, `memory_access` is
        `read`, `memory_repo` is `id@commit`, and `memory_version` is a version's name. For the
        profile `local`, `memory_dir` and `memory_access` have their defaults; if those name a
        missing folder to read, the profile is left out, with a warning. Otherwise nothing is
        changed.

    Raises:
        UsageError: If the options conflict, or the dataset is missing, damaged or too large.
        SetupError: If the Hub can't be reached, and the memory is not in its cache.
    """
    if all(keywords.get(name) is None for name in _OWN_OPTIONS):
        return dict(keywords)
    names = (*_OWN_OPTIONS, *_OTHER_OPTIONS)
    options = Options.build(**{name: keywords[name] for name in names if name in keywords})
    version = (options.memory_version or AUTO).strip()
    is_named = version.lower() != AUTO
    explores = bool(keywords.get("explore"))
    has_access = "memory_access" in options.model_fields_set
    folder = options.memory_dir
    if folder and copies.is_in_cache(folder):  # An earlier result, whose options may have changed.
        folder = None

    if options.memory_profile == "local":
        if options.memory_repo or is_named:
            flag = "--memory-repo" if options.memory_repo else "--memory-version"
            raise UsageError(f"{flag} is for --memory-profile hf, and not for local.")
        access = {} if explores or has_access else {"memory_access": "read"}
        folder = options.memory_dir or Path("memory", options.robot).absolute()
        if access and not options.memory_dir and not folder.exists():
            message = f"There is no memory/{options.robot} yet, so this run has no memory."
            warnings.warn(message, stacklevel=1)
            return {name: value for name, value in keywords.items() if name != "memory_profile"}
        return {**keywords, **access, "memory_dir": folder}
    if options.memory_profile:
        flag = "--memory-profile hf"
    elif options.memory_repo:
        flag = "--memory-repo"
    elif is_named or (options.memory_version and not (folder or explores)):
        flag = "--memory-version"
    else:
        return dict(keywords)

    if explores or (has_access and options.memory_access == "write"):
        writer = "--explore" if explores else "--memory-access write"
        raise UsageError(
            f"{flag} gives a read-only memory, and {writer} needs one to write to. Make a copy "
            "with rpent memory sync --output-dir DIR, and give --memory-dir DIR."
        )
    repo, _, revision = (options.memory_repo or default_repo()).partition("@")
    wanted = Publication(repo=repo, commit=revision, robot=options.robot, version=version)
    if folder is None:
        wanted, folder = _fetch(wanted, keywords)
    elif not copies.holds(folder, wanted):
        raise UsageError(
            f"Give {flag} or --memory-dir, not both. For that folder, give --memory-profile local."
        )
    return {
        **keywords,
        "memory_profile": "hf",
        "memory_repo": f"{wanted.repo}@{wanted.commit}",
        "memory_version": wanted.version,
        "memory_dir": folder,
        "memory_access": "read",
    }


def default_repo() -> str:
    """Return the dataset that `REPO_VARIABLE` names, or else RPent's."""
    return Options.build([("memory_repo", REPO_VARIABLE)]).memory_repo or DEFAULT_REPO


def _fetch(wanted: Publication, keywords: Mapping[str, Any]) -> tuple[Publication, Path]:
    """Resolve a publication's revision and version, and return it with its folder in the cache."""
    if copies.holds(folder := copies.place_of(wanted), wanted):
        return wanted, folder
    from rpent_nb.memory.hub.dataset import HubDataset  # The client is slow to import.

    dataset = HubDataset(wanted.repo, wanted.commit or "main", wanted.robot)
    folders = folders_of_versions(dataset.sizes, wanted.robot, str(dataset))
    version = choose_version(wanted.version, list(folders), keywords)
    found = wanted.model_copy(update={"commit": dataset.commit, "version": version})
    if not copies.holds(folder := copies.place_of(found), found):
        copies.put(found, dataset.download(version, folders[version]))
    return found, folder
