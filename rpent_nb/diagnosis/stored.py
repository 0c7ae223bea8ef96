"""The files in which an ended episode keeps its diagnosis, so that reading it needs no scene."""

import contextlib
from pathlib import Path

from pydantic import ValidationError

from rpent_nb._util import files
from rpent_nb._util.images import jpeg, read_picture
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.env.frame import CameraImages

DIAGNOSIS = "diagnosis.json"
PICTURE = "diagnosis.jpg"
PICTURE_SIZE = 256
"""The picture's longer side, in pixels."""

_PICTURE_QUALITY = 75


def write(directory: Path, diagnosis: Diagnosis) -> None:
    """Save a diagnosis in a run directory."""
    printable = diagnosis.model_copy(update={"summary": replace_surrogates(diagnosis.summary)})
    files.write_atomically(directory / DIAGNOSIS, printable.model_dump_json().encode())


def read(directory: Path) -> Diagnosis | None:
    """Return the diagnosis in a run directory, or None if it has none that can be read."""
    with contextlib.suppress(OSError, ValidationError):
        return Diagnosis.model_validate_json((directory / DIAGNOSIS).read_bytes())
    return None


def draw(frame: CameraImages) -> bytes:
    """Return a small JPEG of what the first camera sees."""
    return jpeg(frame.render(next(iter(frame)), PICTURE_SIZE), _PICTURE_QUALITY)


def write_picture(directory: Path, frame: CameraImages) -> None:
    """Save a picture of the moment at which an episode went wrong."""
    files.write_atomically(directory / PICTURE, draw(frame))


def picture(directory: Path) -> bytes | None:
    """Return that picture as JPEG, or None if the run directory has none."""
    with contextlib.suppress(OSError):
        return read_picture(directory / PICTURE, "JPEG")
    return None
