"""Small meshes and textures in files, and an MJCF text that has one of each kind."""

import struct
from pathlib import Path

import numpy as np
import PIL.Image

from rpent_nb._util.disk_cache import content_hash
from rpent_nb.robots.mujoco_sim import setup

setup.prepare()

import mujoco  # noqa: E402

PNG_MODES = ("RGB", "RGBA", "L", "LA", "P", "1", "I;16")
VISUAL = 'type="mesh" contype="0" conaffinity="0" group="1"'


def digest(model):
    file = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, file)
    return content_hash(file)


def bumpy_ball(rng, rings=40):
    """The vertices, texture coordinates and faces of a rough ball, about 0.2 m across."""
    u, v = np.meshgrid(np.linspace(0, 1, rings), np.linspace(0.02, 0.98, rings))
    around, down = 2 * np.pi * u, np.pi * v
    directions = np.stack(
        [np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)]
    )
    vertices = (directions * rng.uniform(0.09, 0.1, u.shape)).reshape(3, -1).T * [1, 0.8, 1.2]
    a = np.arange(rings**2).reshape(rings, rings)[:-1, :-1].ravel()
    faces = np.concatenate([[a, a + rings, a + 1], [a + 1, a + rings, a + rings + 1]], axis=1).T
    return vertices, np.stack([u.ravel(), v.ravel()], axis=1), faces


def write_mesh(path, rng):
    vertices, texcoords, faces = bumpy_ball(rng)
    if path.suffix == ".obj":
        lines = [f"v {x} {y} {z}" for x, y, z in vertices] + [f"vt {u} {v}" for u, v in texcoords]
        path.write_text("\n".join(lines + [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in faces + 1]))
    elif path.suffix == ".stl":
        rows = (bytes(12) + vertices[face].astype("<f4").tobytes() + bytes(2) for face in faces)
        path.write_bytes(bytes(80) + struct.pack("<I", len(faces)) + b"".join(rows))
    else:
        counts = np.array([len(vertices), 0, len(vertices), len(faces)], "<i4")
        arrays = (counts, vertices.astype("<f4"), texcoords.astype("<f4"), faces.astype("<i4"))
        path.write_bytes(b"".join(array.tobytes() for array in arrays))


def write_texture(path, rng, mode="RGB", shape=(24, 24)):
    if mode == "I;16":
        PIL.Image.fromarray(rng.integers(0, 2**16, shape, np.uint16)).save(path)
    else:
        PIL.Image.fromarray(rng.integers(0, 256, (*shape, 4), np.uint8)).convert(mode).save(path)


def scene_xml(folder: Path, seed=0):
    """A floor, a mirror, meshes that are only drawn, one that collides and an unused one."""
    rng = np.random.default_rng(seed)
    for name in ("a.obj", "b.stl", "c.msh", "unused.obj"):
        write_mesh(folder / name, rng)
    textures = ""
    for index, mode in enumerate(PNG_MODES):
        write_texture(folder / f"{index}.png", rng, mode, (24, 17))
        textures += f'<texture name="t{index}" type="2d" file="{folder}/{index}.png"/>'
    write_texture(folder / "cube.png", rng)

    def pose():
        return f'pos="{" ".join(map(str, rng.uniform(-0.3, 0.3, 3)))}" euler="{rng.uniform()} 1 2"'

    return f"""
    <mujoco>
      <compiler angle="radian" inertiagrouprange="0 0"/>
      <asset>
        <texture type="skybox" builtin="gradient" width="16" height="16" rgb2="0 0 1"/>
        {textures}
        <texture name="cube" file="{folder}/../{folder.name}/cube.png"/>
        <texture name="flipped" type="2d" vflip="true" file="{folder}/0.png"/>
        <material name="painted" texture="t0"/>
        <material name="carved" texture="cube"/>
        <material name="mirror" reflectance="0.6"/>
        <mesh name="a" file="{folder}/a.obj" scale="1 -2 1"/>
        <mesh name="solid" file="{folder}/b.stl"/>
        <mesh name="b" file="{folder}/b.stl" refpos="0 .1 0"/>
        <mesh name="unused" file="{folder}/unused.obj"/>
        <mesh name="c" file="{folder}/c.msh"/>
      </asset>
      <worldbody>
        <light pos="0 0 3" castshadow="false"/>
        <camera pos="0 -2 1" xyaxes="1 0 0 0 1 2"/>
        <body pos="0 0 .5">
          <freejoint/>
          <body pos=".1 0 0"><geom {VISUAL} mesh="c" material="painted" {pose()}/></body>
          <geom type="mesh" mesh="solid"/>
          <geom {VISUAL} mesh="a" material="painted" {pose()}/>
          <geom {VISUAL} mesh="c" rgba="1 0 0 .4" {pose()}/>
          <geom {VISUAL} mesh="b" material="carved" {pose()}/>
          <geom {VISUAL} mesh="b"/>
        </body>
        <geom type="box" size=".5 .5 .05" material="mirror" group="1"/>
        <geom type="plane" size="2 2 .1" group="1"/>
        <geom {VISUAL} mesh="a" pos="3 0 0"/>
      </worldbody>
    </mujoco>"""
