"""Paint a texture from its file name: wood, marble, tiles, bricks or a flat color."""

import functools
import io
import re
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

_SIZE_PX = 256
_COLORS = {  # the first that a name contains
    "blue_gray": (122, 140, 156),
    "dark_blue": (48, 68, 104),
    "light_blue": (168, 196, 216),
    "light_green": (164, 188, 158),
    "dark_gray": (84, 86, 90),
    "lighter_gray": (206, 207, 208),
    "light_gray": (184, 186, 188),
    "beige": (176, 158, 132),
    "warm_white": (240, 233, 218),
    "black": (44, 44, 47),
    "brass": (196, 160, 82),
    "metal": (205, 207, 211),
    "walnut": (112, 76, 50),
    "dark_wood": (96, 66, 44),
    "light_wood": (216, 186, 142),
    "gray_wood": (150, 143, 134),
    "wood": (178, 130, 84),
    "red": (158, 82, 62),
    "orange": (204, 128, 76),
    "dark": (72, 72, 76),
    "granite": (150, 146, 142),
    "concrete": (162, 161, 157),
    "gray": (142, 144, 147),
}
_PLAIN = (234, 233, 228)
# What stands in for the numbered textures of the pretraining styles, by surface.
_NUMBERED = {
    "cabinet": ("white", "wood", "blue_gray", "light_wood", "light_green", "walnut_wood", "beige"),
    "counter": ("marble", "granite", "light_wood_planks", "dark_marble", "concrete"),
    "floor": ("wood_planks", "concrete_tiles", "gray_wood_planks", "orange_tiles", "white_tiles"),
    "wall": ("warm_white", "white_tiles", "light_blue", "white_bricks", "light_gray", "red_bricks"),
}


def write_texture(folder: Path, name: str) -> None:
    """Write the PNG that RoboCasa knows as `name`, a path under the assets' folder."""
    path = folder / name
    look = path.stem
    if choices := _NUMBERED.get(path.parent.name):
        look = choices[zlib.crc32(look.encode()) % len(choices)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_paint(re.sub(r"_?\d+", "", look)))


@functools.cache
def _paint(look: str) -> bytes:
    color = next((color for word, color in _COLORS.items() if word in look), _PLAIN)
    light = _pattern(look, np.random.default_rng(zlib.crc32(look.encode())))
    pixels = np.clip(light[..., None] * color, 0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _pattern(look: str, rng: np.random.Generator) -> np.ndarray:
    """Return the brightness of each pixel, around 1. Every pattern tiles without a seam."""
    light = np.ones((_SIZE_PX, _SIZE_PX))
    if "wood" in look:
        light += 0.05 * _noise(rng, 40, 1.5) + 0.03 * _noise(rng, 6, 1)
    elif "marble" in look:
        veins = np.exp(-np.abs(_noise(rng, 2.5, 2.5) + 0.15 * _noise(rng, 14, 14)) * 9)
        light += 0.015 * _noise(rng, 5, 5) + (0.5 if "dark" in look else -0.15) * veins
    elif "granite" in look:
        light += 0.09 * _noise(rng, 60, 60)
    elif re.search("concrete|plaster|brick|tile", look):
        light += 0.012 * _noise(rng, 4, 4) + 0.012 * _noise(rng, 50, 50)
    else:
        return light[:8, :8]
    if re.search("planks|parquet", look):
        return _lay(light, rng, rows=8, columns=1, stagger=0.375, joint=0.7)
    if "brick" in look:
        return _lay(
            light, rng, rows=8, columns=3, stagger=0.5, joint=1.3 if "red" in look else 0.85
        )
    if "tile" in look:
        return _lay(light, rng, rows=4, columns=4, stagger=0, joint=0.8)
    return light


def _noise(rng: np.random.Generator, across: float, along: float) -> np.ndarray:
    """Return smooth noise of unit deviation, with about so many waves down and along it."""
    waves = np.fft.fftfreq(_SIZE_PX, 1 / _SIZE_PX)
    spectrum = np.exp(-((waves[:, None] / across) ** 2) - (waves / along) ** 2)
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=spectrum.shape)) * spectrum).real
    return np.asarray((noise - noise.mean()) / noise.std())


def _lay(
    light: np.ndarray,
    rng: np.random.Generator,
    rows: int,
    columns: int,
    stagger: float,
    joint: float,
) -> np.ndarray:
    """Divide a surface into pieces of slightly different brightness, with joints between them."""
    y, x = np.mgrid[:_SIZE_PX, :_SIZE_PX] / _SIZE_PX
    row, down = np.divmod(y * rows, 1)
    column, along = np.divmod(x * columns + stagger * row, 1)
    pieces = rng.normal(1, 0.03, (rows, columns))[row.astype(int), column.astype(int) % columns]
    on_joint = (down < 1.5 * rows / _SIZE_PX) | (along < 1.5 * columns / _SIZE_PX)
    return np.where(on_joint, joint, light * pieces)
