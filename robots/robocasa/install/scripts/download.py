"""Fetch the official assets into the folder that is the argument, with RoboCasa's downloader.

That downloader writes into its own package, waits for a silent server for ever, and returns as
usual when it has failed. So each archive is unpacked in a scratch folder, and then moved into place
and noted as done.
"""

import os
import shutil
import socket
import sys
from pathlib import Path

_SILENCE_LIMIT_S = 60


def _move_into(source: Path, target: Path) -> None:
    """Move a folder's content into another, keeping what else is there."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        if entry.is_dir() and (target / entry.name).is_dir():
            _move_into(entry, target / entry.name)
        else:
            os.replace(entry, target / entry.name)


def main() -> None:
    """Fetch each archive that is not there yet. Exit with a message at the first that fails."""
    import robocasa
    from robocasa.scripts import download_kitchen_assets as downloader

    assets = Path(sys.argv[1])
    scratch = assets / ".download"
    socket.setdefaulttimeout(_SILENCE_LIMIT_S)
    for name, archive in downloader.DOWNLOAD_ASSET_REGISTRY.items():
        done = assets / f".{name}.done"
        if done.exists():
            continue
        place = Path(archive["folder"]).relative_to(Path(robocasa.__path__[0], "models", "assets"))
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            downloader.download_and_extract_zip(**archive | {"folder": str(scratch / place.name)})
            if not (scratch / place.name).is_dir():
                sys.exit(f"{archive['url']} did not give the folder {place.name}.")
            _move_into(scratch, assets / place.parent)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        done.touch()


if __name__ == "__main__":
    main()
