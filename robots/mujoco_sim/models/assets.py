"""Compile one mesh or texture of an MJCF file on its own, or take it from the cache."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.robots.mujoco_sim.models import part_cache, parts
from rpent_nb.robots.mujoco_sim.models.parts import Part

Attributes = Mapping[str, str]
"""An XML element's attributes."""
GeomValues = dict[str, list[float]]
"""A geom's rows of the arrays that follow from its mesh, by the arrays' names."""

_GEOM_ARRAYS = ("geom_pos", "geom_quat", "geom_size", "geom_aabb", "geom_rbound")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@dataclasses.dataclass(frozen=True)
class CompiledAsset:
    """A mesh or a texture, as it is in a compiled model.

    Attributes:
        key: Its part's key in the cache.
        counts: Its part's number of rows in each array.
        geoms: For a mesh, the values of each geom that shows it.
        part: The part itself if it has just been compiled, and so need not be read.
    """

    key: str
    counts: parts.RowCounts
    geoms: list[GeomValues]
    part: Part | None = None


@dataclasses.dataclass(frozen=True)
class Asset:
    """A mesh or a texture that is read from a file, with all else that decides how it compiles.

    Attributes:
        tag: `mesh` or `texture`.
        file: Its absolute path.
        attributes: Those of its element, other than `name` and `file`.
        compiler: The attributes of the `compiler` element.
        poses: For a mesh, the attributes that place each geom that shows it.
    """

    tag: str
    file: Path
    attributes: Attributes
    compiler: Attributes = dataclasses.field(default_factory=dict)
    poses: Sequence[Attributes] = ()

    def compiled(self, cache: DiskCache) -> CompiledAsset:
        """Return the asset from the cache, or compile it and store it there.

        Raises:
            OSError: If its file can't be read.
            ValueError: If its file or its attributes are invalid.
        """
        content = self.file.read_bytes()
        settings = [self.tag, self.file.suffix, self.attributes, self.compiler, self.poses]
        key = content_hash(_code_hash(), json.dumps(settings, sort_keys=True), content)
        if (entry := cache.get(key := f"part-{key}")) is not None:
            cached = CompiledAsset(*json.loads(bytes(entry)))
            if cache.has(cached.key):
                return cached
        part, geoms = self._mesh() if self.tag == "mesh" else (self._texture(content), [])
        entry_fields = part_cache.store_part(part, cache), parts.row_counts(part), geoms
        cache.put_chunks(key, [json.dumps(entry_fields).encode()])
        return CompiledAsset(*entry_fields, part)

    def _mesh(self) -> tuple[Part, list[GeomValues]]:
        """Have MuJoCo compile a model that has only this mesh and its geoms."""
        root = ElementTree.Element("mujoco")
        ElementTree.SubElement(root, "compiler", {**self.compiler})
        assets = ElementTree.SubElement(root, "asset")
        ElementTree.SubElement(assets, "mesh", {**self.attributes}, name="m", file=str(self.file))
        world = ElementTree.SubElement(root, "worldbody")
        for pose in self.poses:
            visual = {"type": "mesh", "mesh": "m", "contype": "0", "conaffinity": "0"}
            ElementTree.SubElement(world, "geom", {**pose, **visual})
        model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
        geoms = [
            {name: getattr(model, name)[geom].tolist() for name in _GEOM_ARRAYS}
            for geom in range(model.ngeom)
        ]
        return next(parts.split(model)), geoms

    def _texture(self, content: bytes) -> Part:
        """Decode a PNG file to the pixels that MuJoCo would, in a fraction of its time."""
        import cv2

        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        is_png = content.startswith(_PNG_SIGNATURE)
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if is_png else None
        if pixels is None:
            raise ValueError(f"{self.file} is not a PNG image.")
        height, width, channels = pixels.shape
        is_flat = self.attributes.get("type") == "2d"
        if not is_flat and height != width:
            raise ValueError(f"{self.file} is not square.")
        kind = mujoco.mjtTexture.mjTEXTURE_2D if is_flat else mujoco.mjtTexture.mjTEXTURE_CUBE
        row = {"adr": 0, "height": height, "nchannel": channels, "type": kind.value, "width": width}
        part = {f"tex_{name}": np.array([value], np.int32) for name, value in row.items()}
        return dict(sorted({**part, "tex_data": pixels.ravel()}.items()))


@functools.cache
def _code_hash() -> str:
    """Return a hash of the code that decides what an asset compiles to, and how it is stored."""
    sources = (Path(file).read_bytes() for file in (__file__, parts.__file__, part_cache.__file__))
    return content_hash(mujoco.__version__, *sources)
