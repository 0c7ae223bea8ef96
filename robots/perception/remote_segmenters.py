"""Segmenters that call RPent's SAM 3 and Molmo services."""

import base64
import io
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
import PIL.Image
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from rpent_nb._util.arrays import Image
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.errors import ToolError, format_error
from rpent_nb.robots.perception.rpc_client import RpcClient, png_base64
from rpent_nb.robots.perception.view import CameraView, Mask, Pixels, Segmenter

Model = TypeVar("Model", bound=BaseModel)

_Pair = Annotated[
    list[FiniteFloat],
    Field(min_length=2, max_length=2),
    BeforeValidator(lambda value: value.tolist() if isinstance(value, np.ndarray) else value),
]


class _Sam3Reply(BaseModel):
    found: bool
    score: FiniteFloat | None = None
    mask_png_base64: str | None = None


class _MolmoReply(BaseModel):
    point_xy: _Pair | None = None
    image_size: _Pair | None = None


def colour_of(view: CameraView, model: str) -> Image:
    """Return a view's colour image. If it has none, raise a `ToolError` that names `model`."""
    if view.colour is None:
        raise ToolError(f"{model} needs a colour image, and --no-images renders none.")
    return view.colour


def _parse_reply(kind: type[Model], result: Any, service: RpcClient) -> Model:
    try:
        return kind.model_validate(result)
    except ValidationError as error:
        problem = format_validation_error(error, hidden=tuple(kind.model_fields))
        raise service.error("sent a malformed result", problem) from None


@dataclass(frozen=True)
class Sam3Segmenter:
    """A `Segmenter` that calls a SAM 3 service, with either a point or text."""

    service: RpcClient

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        return self._segment(view, min_score, point=[int(row), int(col)])

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        return self._segment(view, min_score, text_prompt=prompt)

    def _segment(self, view: CameraView, min_score: float, **query: object) -> Mask | None:
        image, methods = png_base64(colour_of(view, "SAM 3")), ("sam3.segment", "segment")
        result = self.service.call(methods, image_base64=image, min_score=min_score, **query)
        answer = _parse_reply(_Sam3Reply, result, self.service)
        if not answer.found:
            return None
        if answer.score is None or not answer.mask_png_base64:
            raise self.service.error("sent a malformed result", "it lacks a score or a mask")
        pixels = self._decode_mask(answer.mask_png_base64, view.depth.shape)
        if answer.score < min_score or not pixels.any():
            return None
        return Mask(pixels, min(answer.score, 1.0))

    def _decode_mask(self, png: str, shape: tuple[int, ...]) -> Pixels:
        try:
            with PIL.Image.open(io.BytesIO(base64.b64decode(png)), formats=["png"]) as image:
                found = (image.height, image.width)
                if found == shape:  # Checked before decoding: a small file can be a huge image.
                    return np.asarray(image.convert("L")) > 0
        except (ValueError, OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
            raise self.service.error("sent a mask that is no PNG", format_error(error)) from None
        raise self.service.error("sent a mask of the wrong shape", f"{found}, not {shape}")


@dataclass(frozen=True)
class MolmoSegmenter:
    """A `Segmenter` that asks Molmo for a point, which `point_segmenter` turns into a mask."""

    service: RpcClient
    point_segmenter: Segmenter

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        return self.point_segmenter.at(view, row, col, min_score)

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        image, (height, width) = png_base64(colour_of(view, "Molmo")), view.depth.shape
        result = self.service.call(("molmo.ground", "ground"), image_base64=image, query=prompt)
        answer = _parse_reply(_MolmoReply, result, self.service)
        if answer.point_xy is None:
            return None
        x, y = answer.point_xy
        if answer.image_size not in (None, [width, height]):
            detail = f"{answer.image_size}, not {[width, height]}"
            raise self.service.error("answered for another image size", detail)
        # Molmo counts in thousandths of a side, so the far edge itself can come back.
        if not (0 <= x <= width and 0 <= y <= height):
            detail = f"point_xy is {answer.point_xy}, in {width} x {height} pixels"
            raise self.service.error("pointed outside the image", detail)
        return self.at(view, min(int(y), height - 1), min(int(x), width - 1), min_score)
