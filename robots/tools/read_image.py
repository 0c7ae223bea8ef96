"""RPent's `read_image`, which shows one camera's image by the name of its file there."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field, PrivateAttr

from rpent_nb._util.arrays import Image
from rpent_nb.errors import ToolError, unknown_name_message
from rpent_nb.robots.tools.base import Step
from rpent_nb.robots.tools.camera import SIDES_PX, CameraToolBase
from rpent_nb.robots.tools.policy_observation import policy_image
from rpent_nb.tools.definition import ToolOutput, tool_method

_SUFFIXES = ("", "_high", "_policy")


class ShownImage(ToolOutput):
    """The output of `read_image`. `size` is the image's longer side, in pixels."""

    artifact: str
    step: int
    size: int
    _image: Image = PrivateAttr()

    def pictured_step(self) -> int:
        return self.step

    def pictures(self) -> dict[str, Image]:
        return {PurePosixPath(self.artifact).stem: self._image}


class ImageFileTools(CameraToolBase):
    """The tool that stands in for RPent's saved images. Here they are drawn when they are read."""

    @tool_method(listed=False)
    def read_image(
        self, name: Annotated[str, Field(max_length=250)], step: Step = -1
    ) -> ShownImage:
        """Show one camera's image, at low or high resolution. Nothing moves.

        Args:
            name: A camera's name, and .png for 256 pixels, _high.png for 1,024, or _policy.png for
                the mirrored image that a learned policy gets.
            step: The image from after this many calls; -1 is now.
        """
        options, episode = self.context.options, self.context.episode
        if options.no_images:
            raise ToolError("This run has no images.")
        files = {
            f"{camera}{suffix}.png".lower(): (camera, suffix)
            for camera in episode.spec.cameras
            for suffix in _SUFFIXES
        }
        if (artifact := name.lower()) not in files:
            raise ToolError(unknown_name_message("image", name, files))
        camera, suffix = files[artifact]
        side = SIDES_PX["high" if suffix == "_high" else "low"]
        images = self.images(step, min(side, options.image_max_side or side))
        shown = ShownImage(artifact=artifact, step=episode.count(step), size=images.size)
        shown._image = policy_image(images, camera) if suffix == "_policy" else images[camera]
        return shown
