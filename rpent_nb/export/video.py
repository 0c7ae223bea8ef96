"""Render a saved run's states as an MP4 video."""

import os
from pathlib import Path

import av
import numpy as np

from rpent_nb._util.arrays import Image
from rpent_nb._util.files import make_parent
from rpent_nb.config.types import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.interface import Quality
from rpent_nb.errors import StorageError, UsageError
from rpent_nb.record.reader import RunReader
from rpent_nb.record.write_queue import is_disk_fault
from rpent_nb.record.writer import VIDEO


def write_video(
    saved: RunReader, path: Path | None = None, size: int | None = None, quality: Quality = "fast"
) -> Path:
    """Write a real-time video of the current branch, with the cameras side by side.

    Where a robot's cameras failed, it shows a notice.

    Args:
        saved: The run.
        path: The file to write, whose folder is made if need be. By default, `episode.mp4` in the
            run directory.
        size: Each camera's longer side in pixels. By default, the run's `image_size`.
        quality: `exact` gives the reference simulator's pixels, more slowly.

    Returns:
        The video's path.

    Raises:
        UsageError: If the size is out of range, or the file can't be written.
        StorageError: If the disk is full.
    """
    path = Path(os.path.expanduser(path or saved.output_dir / VIDEO))
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder. Name a file, such as {path / VIDEO}.")
    size = saved.result.options["image_size"] if size is None else size
    if not MIN_IMAGE_SIZE <= size <= MAX_IMAGE_SIZE:
        raise UsageError(f"No video size {size}: choose from {MIN_IMAGE_SIZE}-{MAX_IMAGE_SIZE}.")
    size -= size % 2  # H.264 needs even sides.
    frames = [saved.frame(row, size).for_display(saved.spec) for row in (0, *saved.trace.rows())]
    height, width, _ = _side_by_side(frames[0], size, quality).shape
    partial = path.with_name(f".{path.name}.partial")
    try:
        make_parent(path)
        with partial.open("wb") as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream(
                "libx264",
                rate=saved.result.storage.steps_per_second,
                options={"preset": "veryfast"},
                width=width,
                height=height,
                pix_fmt="yuv420p",
            )
            for frame in frames:
                image = _side_by_side(frame, size, quality)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            container.mux(stream.encode())
        partial.replace(path)
    except OSError as error:
        kind = StorageError if is_disk_fault(error) else UsageError
        raise kind(f"Can't write {path}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()
    return path


def _side_by_side(frame: CameraImages, size: int, quality: Quality) -> Image:
    """Join the cameras' images in a row, padded with black to one height and to even sides."""
    images = [frame.render(camera, size, quality) for camera in frame]
    height = max(len(image) + len(image) % 2 for image in images)
    padded = [
        np.pad(image, [(0, height - len(image)), (0, image.shape[1] % 2), (0, 0)])
        for image in images
    ]
    return np.hstack(padded)
