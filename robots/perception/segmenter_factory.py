"""Which segmenter answers under given options."""

from dataclasses import dataclass

from rpent_nb.config.options import Options
from rpent_nb.robots.perception.remote_segmenters import MolmoSegmenter, Sam3Segmenter
from rpent_nb.robots.perception.rpc_client import Halted, RpcClient
from rpent_nb.robots.perception.sam2 import Sam2Segmenter
from rpent_nb.robots.perception.view import CameraView, Mask, Segmenter


@dataclass(frozen=True)
class _Divided:
    points: Segmenter
    words: Segmenter

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        return self.points.at(view, row, col, min_score)

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        return self.words.named(view, prompt, min_score)


def segmenter_for(options: Options, halted: Halted = lambda: False) -> Segmenter:
    """The segmenter for camera images. Making one is quick, and contacts nothing.

    The model that `perception` names does all that it can. The rest goes to SAM 3, then to Molmo
    or depth, as far as they were given. One that fails is never replaced by another.

    Args:
        halted: Says when to stop waiting for a service: `ToolContext.interrupted`.
    """
    from rpent_nb.robots.perception.rgbd import RgbdSegmenter

    def service(name: str, url: str) -> RpcClient:
        return RpcClient(name, url, options.service_timeout_s, halted)

    sam3 = Sam3Segmenter(service("SAM 3", url)) if (url := options.sam3_endpoint) else None
    points: Segmenter = Sam2Segmenter() if options.perception == "sam2" else sam3 or RgbdSegmenter()
    if options.molmo_endpoint and (options.perception == "molmo" or not sam3):
        return MolmoSegmenter(service("Molmo", options.molmo_endpoint), points)
    return _Divided(points, sam3) if sam3 else points
