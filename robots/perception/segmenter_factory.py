"""Choose the segmenter that the options ask for."""

from dataclasses import dataclass

from rpent_nb.config.options import Options
from rpent_nb.robots.perception.remote_segmenters import MolmoSegmenter, Sam3Segmenter
from rpent_nb.robots.perception.rpc_client import RpcClient, ShouldStop
from rpent_nb.robots.perception.sam2 import Sam2Segmenter
from rpent_nb.robots.perception.view import CameraView, Mask, Segmenter


@dataclass(frozen=True)
class _SplitSegmenter:
    """A `Segmenter` that sends points to one segmenter, and text to another."""

    points: Segmenter
    text: Segmenter

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        return self.points.at(view, row, col, min_score)

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        return self.text.named(view, prompt, min_score)


def segmenter_for(options: Options, should_stop: ShouldStop = lambda: False) -> Segmenter:
    """Return the segmenter for camera images. This is quick, and contacts no service.

    The model that `options.perception` names answers every query that it supports. Other queries go
    to SAM 3 if it is configured, and otherwise to Molmo (text) or depth (points). A segmenter that
    fails is never replaced by another.

    Args:
        options: The perception mode, and the services' endpoints.
        should_stop: Returns true to abandon the wait for a service: see `ToolContext.interrupted`.
    """
    from rpent_nb.robots.perception.rgbd import RgbdSegmenter

    def service(name: str, url: str) -> RpcClient:
        return RpcClient(name, url, options.service_timeout_s, should_stop)

    sam3 = Sam3Segmenter(service("SAM 3", url)) if (url := options.sam3_endpoint) else None
    points: Segmenter = Sam2Segmenter() if options.perception == "sam2" else sam3 or RgbdSegmenter()
    if options.molmo_endpoint and (options.perception == "molmo" or not sam3):
        return MolmoSegmenter(service("Molmo", options.molmo_endpoint), points)
    return _SplitSegmenter(points, sam3) if sam3 else points
