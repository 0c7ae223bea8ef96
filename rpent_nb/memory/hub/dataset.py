"""Read a robot's folder of a Hugging Face dataset, and check it against the dataset's manifest.

`huggingface_hub` does the caching, the offline mode and the authentication.
"""

import contextlib
import glob
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors
from pydantic import BaseModel, ValidationError

from rpent_nb._util import files, redaction
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.errors import SetupError, UsageError, format_error, short_repr

MAX_BYTES = 2**28  # As much as a sweep sends to its workers.
MAX_FILES = 20_000

_MANIFEST = "manifest.json"
_MANIFEST_VERSION = 1
_MAX_MANIFEST_BYTES = 2**24
_COMMIT = re.compile(r"[0-9a-f]{40}", re.IGNORECASE)


class _ManifestVersion(BaseModel):
    files: dict[str, str]


class _HubManifest(BaseModel):
    """Each version's files, with their SHA-256. Further keys are ignored."""

    versions: dict[str, _ManifestVersion]


class HubDataset:
    """A robot's folder in one commit of a dataset.

    Args:
        repo: The dataset's id.
        revision: A branch, a tag or a commit.
        robot: The robot's name.

    Attributes:
        commit: The revision's commit.
        sizes: The size in bytes of each file in the folder, by its path in the dataset.

    Raises:
        UsageError: If there is no such dataset or revision, or a path leaves the folder.
        SetupError: If the Hub can't be reached, and its cache lacks the revision.
    """

    def __init__(self, repo: str, revision: str, robot: str) -> None:
        self._api, self._repo, self._robot = huggingface_hub.HfApi(), repo, robot
        self.commit = revision.lower() if _COMMIT.fullmatch(revision) else revision
        with self._explained():
            self.commit = self._api.resolve_revision(repo, **self._where()).resolved
            self.sizes = {
                entry.path: entry.size
                for entry in self._entries()
                if isinstance(entry, huggingface_hub.RepoFile)
                and entry.path.startswith(f"{robot}/")
            }
        self._require_inside(self.sizes)

    def __str__(self) -> str:
        return f"{self._repo}@{self.commit}"

    def download(self, version: str, folder: str) -> dict[str, bytes]:
        """Return the checked contents of one version's files, by their paths within its folder.

        Args:
            version: The version's name in the manifest.
            folder: Its folder in the dataset.

        Raises:
            UsageError: If the files are too many, too large, or not as the manifest says.
            SetupError: If the Hub can't be reached, and its cache lacks a file.
        """
        prefix = f"{folder}/"
        sizes = {p.removeprefix(prefix): n for p, n in self.sizes.items() if p.startswith(prefix)}
        if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
            raise UsageError(
                f"{prefix} in {self} has {len(sizes):,} files and {sum(sizes.values()):,} bytes; "
                f"the limits are {MAX_FILES:,} and {MAX_BYTES:,}."
            )
        with self._explained():
            # A manifest lists versions, so it says nothing of a memory that has none.
            checksums = {} if folder == self._robot else self._checksums(version, sizes)
            pattern = f"{glob.escape(prefix)}*"
            self._api.snapshot_download(self._repo, allow_patterns=pattern, **self._where())
            return {name: self._read(prefix + name, checksums.get(name)) for name in sizes}

    def _where(self) -> dict[str, Any]:
        return {"repo_type": "dataset", "revision": self.commit}

    def _entries(self) -> Iterable[object]:
        with contextlib.suppress(errors.CachedRepoTreeNotFoundError):
            return huggingface_hub.get_cached_repo_tree(self._repo, **self._where())
        try:
            found = self._api.list_repo_tree(
                self._repo, self._robot, recursive=True, **self._where()
            )
            return list(found)
        except errors.RemoteEntryNotFoundError:
            return []

    def _file(self, path: str, *, afresh: bool = False) -> Path:
        found = self._api.hf_hub_download(self._repo, path, force_download=afresh, **self._where())
        return Path(str(found))

    def _read(self, path: str, checksum: str | None) -> bytes:
        """Return a file's content. A wrong one is fetched again, in case the cache is at fault."""
        for afresh in (False, True):
            content = self._file(path, afresh=afresh).read_bytes()
            found = hashlib.sha256(content).hexdigest()
            if len(content) == self.sizes[path] and (checksum is None or checksum.lower() == found):
                return content
        raise UsageError(
            f"{short_repr(path, 200)} in {self} is damaged: it does not have the "
            f"{'size that the Hub' if checksum is None else 'checksum that the manifest'} gives."
        )

    def _checksums(self, version: str, names: Iterable[str]) -> dict[str, str]:
        """Return the manifest's checksums of a version's files, or none if there is no manifest."""
        path = f"{self._robot}/{_MANIFEST}"
        if path not in self.sizes:
            return {}
        shown = f"{path} in {self}"
        if self.sizes[path] > _MAX_MANIFEST_BYTES:
            raise UsageError(f"{shown} has over {_MAX_MANIFEST_BYTES:,} bytes.")
        text = files.read_text(self._file(path), _MAX_MANIFEST_BYTES, shown)
        content = files.parse_versioned(text, shown, None)
        try:
            listed = _HubManifest.model_validate(content).versions.get(version)
        except ValidationError as error:
            # RPent's own client ignores the number, so it only serves to explain a failure.
            if "schema_version" in content:
                files.parse_versioned(text, shown, _MANIFEST_VERSION)
            raise UsageError(f"{shown} is damaged: {format_validation_error(error)}") from None
        if listed is None:
            raise UsageError(f"{shown} does not list {version}, so that can't be checked.")
        self._require_inside(listed.files)
        if odd := sorted(listed.files.keys() ^ set(names)):
            problem = "is missing" if odd[0] in listed.files else "is not listed"
            raise UsageError(
                f"{shown} does not fit {version}: {short_repr(odd[0], 200)} {problem}."
            )
        return listed.files

    def _require_inside(self, paths: Iterable[str]) -> None:
        for path in paths:
            if {"", ".", ".."} & set(path.split("/")) or re.search(r"[\\\x00-\x1f]", path):
                raise UsageError(f"{self} has a path that leaves its folder: {short_repr(path)}.")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Raise the client's errors as ours, each on one line."""
        try:
            yield
        except errors.RevisionNotFoundError as error:
            raise UsageError(
                f"The dataset {self._repo} has no revision {short_repr(self.commit)}. Give a "
                "branch, a tag or a commit after the @."
            ) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise UsageError(
                f"No dataset {self._repo} is open to you. Check --memory-repo. For a private or "
                "gated one, run hf auth login or set HF_TOKEN."
            ) from error
        except (OSError, httpx2.HTTPError, errors.RevisionResolutionError) as error:
            cause: BaseException = error
            if isinstance(error, errors.RevisionResolutionError | errors.LocalEntryNotFoundError):
                cause = error.__cause__ or error
            reason = redaction.redact(
                format_error(cause), redaction.credentials_in(self._api.endpoint)
            )
            if isinstance(cause, errors.OfflineModeIsEnabled):
                reason = "HF_HUB_OFFLINE is set"
            raise SetupError(
                f"Can't fetch the memory of {self}, and it is not in the cache: "
                f"{reason.rstrip('.')}. Fetch it elsewhere with rpent memory sync --output-dir "
                "DIR, and give --memory-dir DIR."
            ) from error
