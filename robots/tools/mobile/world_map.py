"""Tools that look round a room: the robot's own place in it, and what depth shows there."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from rpent_nb.errors import ToolError
from rpent_nb.robots.tools.base import CameraName, Pair, Step
from rpent_nb.robots.tools.camera import CameraToolBase, CameraTools, EnvState, Resolution
from rpent_nb.robots.tools.mobile.base import MobileToolBase
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

Span = Annotated[list[float], Field(min_length=2, max_length=2)]

_MAX_PIXELS = 50
_MAX_CLUSTERS = 20
_LINK_M = 0.02  # Points in neighbouring cubes of this side belong to one cluster.
_MAP_SIDE_PX = 256  # The size at which depth is read for a query, and `min_cluster_size` counts.
_RANGE_M = 10.0  # Further points are outside any kitchen.


class MobileEnvState(EnvState):
    """The output of `view_env_state` on a mobile base, whose place changes too."""

    base_heading: Number
    torso: Number | None = None


class Points(ToolOutput):
    """The output of `back_project_batch`.

    Attributes:
        xyz: The world position of each pixel, or None where it shows only empty space.
        median_xyz: The median of those positions.
    """

    xyz: list[list[Number] | None]
    median_xyz: list[Number]


class MapCluster(BaseModel):
    """Connected points that lie within a query's bounds.

    Attributes:
        center_xyz: Their median, in world metres.
        min_xyz: Their least x, y and z.
        max_xyz: Their greatest.
        pixel_count: How many there are, in an image of 256 pixels a side or of `resolution`.
        pixel: The row and column of the one nearest the median, as other tools take them.
    """

    center_xyz: list[Number]
    min_xyz: list[Number]
    max_xyz: list[Number]
    pixel_count: int
    pixel: list[int]


class MapClusters(ToolOutput):
    """The output of `query_world_map`: the largest clusters, and how many there are in all."""

    clusters: list[MapCluster]
    total: int


class MobileCameraTools(CameraTools, MobileToolBase):
    """The camera tools, with the base's pose as it was at the step in view."""

    @tool_method
    def view_env_state(self, step: Step = -1) -> MobileEnvState:
        """Look through the cameras, and read where the hand and the base are. Nothing moves.

        Args:
            step: Look at the scene as it was after this many calls. 0 is the start, -1 is now.
        """
        episode, spec, base = self.context.episode, self.selected_arm.spec, self.base_state(step)
        risen = (base["torso"] or 0) - (self.base_state()["torso"] or 0)
        return MobileEnvState(
            step=episode.count(step),
            episode_steps=episode.progress(step)[0],
            base_xyz=[*base.pop("base_xy"), spec.base_position[2] + risen],
            surface_z=spec.surface_z,
            **base,
            **self.hand_state(step),
        )


class WorldMapTools(CameraToolBase):
    """Tools that read many world positions from one depth image."""

    @tool_method(unlisted_arguments=["resolution"])
    def back_project_batch(
        self,
        pixels: Annotated[list[Pair], Field(min_length=1, max_length=_MAX_PIXELS)],
        step: Step = -1,
        camera: CameraName = "agentview",
        resolution: Resolution | None = None,
    ) -> Points:
        """Find the world positions of several pixels, and their median.

        A few pixels of one object give a steadier position than one does.

        Args:
            pixels: The [row, col] of each.
            step: Use the image from after this many calls; -1 is now.
            camera: The image that the pixels refer to.
            resolution: Only for pixels of another image than the ones you are shown: high is of
                1,024 pixels, and low of 256.
        """
        self.resolution = resolution
        for row, col in pixels:
            self.check_pixels(camera, row=row, col=col)
        rows, cols = np.transpose(pixels)
        points = self.points_at(step, camera, rows, cols)
        seen = np.isfinite(points).all(axis=1)
        if not seen.any():
            raise ToolError(f"Those pixels of {camera} show only empty space.")
        return Points(
            xyz=[point.tolist() if np.isfinite(point).all() else None for point in points],
            median_xyz=np.median(points[seen], axis=0).tolist(),
        )

    @tool_method(unlisted_arguments=["resolution"])
    def query_world_map(
        self,
        z_min: float = 0.85,
        z_max: float = 0.95,
        x_range: Span | None = None,
        y_range: Span | None = None,
        camera: CameraName = "agentview",
        min_cluster_size: Annotated[int, Field(ge=1)] = 10,
        resolution: Resolution | None = None,
    ) -> MapClusters:
        """List what a camera sees within a box now, as connected clusters, the largest first.

        The default heights find the counter tops. Just above a surface they find what stands on
        it, and around 0 the free floor. The robot is left out.

        Args:
            z_min: The box's lowest height, in world metres.
            z_max: Its greatest height.
            x_range: Its least and greatest x. By default, any.
            y_range: Its least and greatest y. By default, any.
            camera: The camera that looks.
            min_cluster_size: Leave out clusters of fewer pixels.
            resolution: Search an image of 1,024 pixels (high) or 256 (low), and give each `pixel`
                in that image.
        """
        # Imported here, because SciPy would slow down every session's start.
        from rpent_nb.robots.perception.clusters import cluster_labels

        if z_min > z_max:
            raise ToolError(f"z_min={z_min} is above z_max={z_max}.")
        self.resolution = resolution
        view = self.view_past_robot(-1, camera, None if resolution else _MAP_SIDE_PX)
        anywhere = -np.inf, np.inf
        low, high = np.sort([x_range or anywhere, y_range or anywhere, (z_min, z_max)]).T
        inside = ((view.points >= low) & (view.points <= high)).all(axis=2)
        inside &= view.depth < _RANGE_M
        if not inside.any():
            return MapClusters(clusters=[], total=0)
        points = view.points[inside]
        labels = cluster_labels(points, _LINK_M)
        counts = np.bincount(labels)
        largest = np.argsort(-counts, kind="stable")[: (counts >= min_cluster_size).sum()]
        calibration = self.images(-1).calibration(camera)
        clusters = []
        for label in largest[:_MAX_CLUSTERS]:
            own = points[labels == label]
            centre = np.median(own, axis=0)
            pixel = calibration.project(own[np.linalg.norm(own - centre, axis=1).argmin()])
            cluster = MapCluster(
                center_xyz=centre.tolist(),
                min_xyz=own.min(axis=0).tolist(),
                max_xyz=own.max(axis=0).tolist(),
                pixel_count=len(own),
                pixel=pixel.round().clip(0, np.subtract(calibration.shape, 1)).astype(int).tolist(),
            )
            clusters.append(cluster)
        return MapClusters(clusters=clusters, total=len(largest))
