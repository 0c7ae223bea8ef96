"""Remember runs' causes and thumbnails in the user's cache, so that their folders never change."""

import contextlib
from pathlib import Path

from pydantic import BaseModel

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.diagnosis import stored
from rpent_nb.diagnosis.findings import Cause, Diagnosis
from rpent_nb.run_list.checks import read_small_file

_VERSION = "run list 1"  # Change it when what is kept changes.
_not_cached: dict[str, bytes] = {}  # What the cache would not take, as it is off or read-only.


class KnownCause(BaseModel, frozen=True):
    """The part of a `Diagnosis` that a list shows. `state` is the one to draw."""

    cause: Cause | None
    summary: str
    state: int | None = None


def key_of(directory: str, written_ns: int) -> str:
    """Return what a run is remembered by. It changes whenever the run goes on."""
    return f"{directory!a} {written_ns}"


class Memo:
    """The causes and thumbnails that are at hand: in a run's directory, or else in the cache."""

    def __init__(self) -> None:
        self._cache = DiskCache()

    def cause(self, directory: str, key: str) -> KnownCause | None:
        """Return a run's cause, or None if it has not been worked out."""
        try:
            content, _ = read_small_file(f"{directory}/{stored.DIAGNOSIS}")
            return KnownCause.model_validate_json(content)
        except (OSError, ValueError):
            kept = self._get("cause", key)
            return None if kept is None else KnownCause.model_validate_json(kept)

    def thumbnail(self, directory: Path, key: str) -> bytes | None:
        """Return a run's JPEG, or None if it has not been drawn."""
        kept = self._get("thumbnail", key)
        with contextlib.suppress(Exception):  # Pillow refuses a bad file in many ways.
            return kept or stored.picture(directory)
        return None

    def keep_cause(self, key: str, diagnosis: Diagnosis) -> KnownCause:
        """Remember a run's diagnosis, and return the part that is kept."""
        summary = replace_surrogates(diagnosis.summary)
        known = KnownCause(cause=diagnosis.cause, summary=summary, state=diagnosis.state)
        self._put("cause", key, known.model_dump_json().encode())
        return known

    def keep_thumbnail(self, key: str, jpeg: bytes) -> None:
        """Remember a run's JPEG."""
        self._put("thumbnail", key, jpeg)

    def _get(self, kind: str, key: str) -> bytes | None:
        kept = self._cache.get(name := content_hash(_VERSION, kind, key))
        return _not_cached.get(name) if kept is None else bytes(kept)

    def _put(self, kind: str, key: str, content: bytes) -> None:
        self._cache.put([(name := content_hash(_VERSION, kind, key), content)])
        if self._cache.get(name) is None:
            _not_cached[name] = content
