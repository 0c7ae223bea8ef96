"""Keep two episodes from driving one server, which has one world and can't tell clients apart."""

import contextlib
import fcntl
import threading
import weakref
from typing import IO, Self
from urllib.parse import urlsplit

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.errors import UsageError

_claims: "weakref.WeakValueDictionary[str, ServerClaim]" = weakref.WeakValueDictionary()
_claiming = threading.Lock()


class ServerClaim:
    """The right to drive a server: a lock on a file in the cache, which ends with the process.

    Within one process the newest claim wins, so that a notebook's cell can be run again.

    Attributes:
        is_held: False once it has been released, or a newer claim has taken its place.
    """

    def __init__(self, file: IO[bytes] | None) -> None:
        self.is_held = True
        self._release = weakref.finalize(self, file.close if file else lambda: None)
        self._file = file

    @classmethod
    def take(cls, url: str, label: str) -> Self:
        """Claim the server at an address.

        Args:
            url: The address.
            label: Names the server, for the error.

        Raises:
            UsageError: If another process of this user drives it.
        """
        parts = urlsplit(url)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
        key = content_hash(f"{host}:{parts.port}{parts.path}")
        with _claiming:
            if (old := _claims.get(key)) and old.is_held:
                old.is_held = False
                old._release.detach()
                file = old._file
            else:
                file = _locked_file(key, label)
            _claims[key] = claim = cls(file)
            return claim

    def release(self) -> None:
        """Give the server up. It goes on running."""
        with _claiming:
            self.is_held = False
            self._release()


def _locked_file(key: str, label: str) -> IO[bytes] | None:
    """Lock a server's file. Where the cache can't be written or has no locks, nothing is locked."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
        folder = DiskCache().folder
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = on_failure.enter_context((folder / f"{key}.server").open("ab"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"{label} is driven by a session in another process. Close that one, or start "
                "another server."
            ) from None
        on_failure.pop_all()
        return file
    return None
