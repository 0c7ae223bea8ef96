"""Segmentation by point with SAM 2.1, in this process. Torch is imported on first use."""

import functools
import importlib.util
import os
import sys
import threading
from typing import Any

import numpy as np

from rpent_nb.config.preflight import SAM_INSTALL
from rpent_nb.errors import ToolError, format_error
from rpent_nb.robots.perception.remote_segmenters import colour_of
from rpent_nb.robots.perception.view import CameraView, Mask

MODEL = "facebook/sam2.1-hiera-tiny"

# The model's own preprocessing, done here because transformers' processor needs torchvision.
_INPUT_SIZE_PX = 1024
_MEAN = (0.485, 0.456, 0.406)
_STD = (0.229, 0.224, 0.225)
_model_lock = threading.Lock()


def _import_triton_with_its_own_llvm() -> None:
    """Import triton, which comes with torch on Linux, so that it does not crash the process.

    Mesa, the software renderer, has by now made its LLVM visible to every library. A plain import,
    which transformers would do, binds triton to that version instead of the one inside it.
    """
    if importlib.util.find_spec("triton") is None:
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("triton")
    finally:
        sys.setdlopenflags(flags)


@functools.cache
def _model() -> Any:
    try:
        import torch

        _import_triton_with_its_own_llvm()
        from transformers import Sam2Model, logging
    except ImportError as error:
        raise ToolError(f"Can't import SAM 2: {format_error(error)}. Run: {SAM_INSTALL}") from error
    # The checkpoint also serves the video model, which causes an irrelevant warning.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        model = Sam2Model.from_pretrained(MODEL)
    except OSError as error:
        raise ToolError(f"Can't get {MODEL} from the model hub: {format_error(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _resized(images: Any, size: tuple[int, ...]) -> Any:
    import torch

    return torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)


@functools.lru_cache(maxsize=2)
def _embeddings(pixels: bytes, shape: tuple[int, ...]) -> Any:
    """Encode an image. This is slow, so one result for each of two cameras is cached."""
    import torch

    image = (np.frombuffer(pixels, np.uint8).reshape(shape) / 255 - _MEAN) / _STD
    batch = torch.from_numpy(image).float().permute(2, 0, 1)[None].to(_model().device)
    return _model().get_image_embeddings(_resized(batch, (_INPUT_SIZE_PX, _INPUT_SIZE_PX)))


class Sam2Segmenter:
    """A `Segmenter` for points only. It returns the best-scoring of SAM 2's three masks."""

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        colour, (height, width) = colour_of(view, "SAM 2"), view.depth.shape
        with _model_lock:
            model = _model()
            import torch

            point = [[[[col * _INPUT_SIZE_PX / width, row * _INPUT_SIZE_PX / height]]]]
            with torch.inference_mode():
                output = model(
                    image_embeddings=_embeddings(colour.tobytes(), colour.shape),
                    input_points=torch.tensor(point, device=model.device),
                    multimask_output=True,
                )
                masks = (_resized(output.pred_masks[0], (height, width))[0] > 0).cpu().numpy()
                scores = output.iou_scores[0, 0].cpu().numpy()
        best = scores.argmax()
        if not (scores[best] >= min_score and masks[best].any()):
            return None
        return Mask(masks[best], float(scores[best]))

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        raise ToolError(
            "SAM 2 takes a point, not words. Words need --sam3-endpoint or --molmo-endpoint."
        )
