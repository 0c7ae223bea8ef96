"""How well `rgbd`'s object proposals agree with the simulator's masks.

python benchmarks/proposals.py [--tuning] [--size PIXELS] [--keep FOLDER]

Each scene is seen from both cameras three times: at the start, with the hand above the lowest
object, and heaped, with one object dropped on that one and another pushed against it.
"""

import argparse
import collections
import itertools
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from rpent_nb.env.camera import PinholeCamera
from rpent_nb.robots.libero import Libero
from rpent_nb.robots.perception.rgbd import propose
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.tools.camera import without

if TYPE_CHECKING:  # MuJoCo may be imported only once a scene has chosen the GL backend.
    from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator

TUNING = {"spatial": (1, 3, 4, 7, 9), "object": (0, 6), "goal": (0, 5), "10": (0, 2, 3, 4, 5, 8, 9)}
OTHERS = {"spatial": (0, 2, 4, 5, 6), "object": (2, 4, 9), "goal": (3, 8), "10": (1, 2, 3, 6, 7, 9)}
HOVER_M = 0.25
MIN_SHARE, GOOD_OVERLAP = 100 / 512**2, 0.8
NOTHING, ROBOT = -1, -2


@dataclass(frozen=True)
class Sample:
    """A view, and for each of its pixels a place in `names`, `NOTHING` or `ROBOT`."""

    title: str
    setting: str
    view: CameraView
    truth: NDArray[np.int16]
    names: list[str]
    fixed: list[bool]


def bring(simulator: "MujocoArmSimulator", mover: int, to: int, side: NDArray[np.int64]) -> None:
    """Move an object toward another from one side, until they touch."""
    import mujoco

    model, data = simulator.model, simulator.data
    position = data.qpos[model.jnt_qposadr[model.body_jntadr[mover]] :][:3]
    end = np.r_[data.xpos[to, :2], position[2]]
    for distance in np.arange(0.15, 0, -0.001):
        position[:] = end + side * distance
        mujoco.mj_fwdPosition(model, data)
        pairs = model.body_rootid[model.geom_bodyid[data.contact.geom]]
        if any(set(pair) == {mover, to} for pair in pairs):
            return


def capture(suite: str, task: int, seed: int, size: int) -> Iterator[dict[str, object]]:
    """The arrays of a scene's six views."""
    robot = Libero()
    simulator = cast("MujocoArmSimulator", robot.load(robot.task(suite, task, seed)))
    scene, roots = simulator.scene, simulator.model.body_rootid
    whole = {name: own[0] for name, own in scene.objects.items() if roots[own[0]] == own[0]}
    table = np.full(len(roots) + 1, NOTHING, np.int16)
    table[:-1][roots == roots[scene.gripper.body]] = ROBOT
    for number, root in enumerate(whole.values()):
        table[:-1][roots == root] = number
    fixed = [root in scene.fixtures for root in whole.values()]
    simulator.reset(seed)
    states = [simulator.snapshot()]
    loose = [root for root in whole.values() if root not in scene.fixtures]
    loose.sort(key=lambda root: simulator.data.xpos[root, 2])
    target = simulator.data.xpos[loose[0]] + [0, 0, HOVER_M]
    for _ in range(40):
        move = np.clip((target - simulator.hand().position) * 15, -1, 1)
        simulator.step(np.r_[move, 0, 0, 0, -1])
    states.append(simulator.snapshot())
    movers = np.random.default_rng(seed).permutation(loose[1:])
    for mover, side in zip(movers, ([0, 0, 1], [0, 1, 0]), strict=False):
        bring(simulator, mover, loose[0], np.array(side))
    for _ in range(20):
        simulator.step(np.r_[np.zeros(6), -1])
    for state, camera in itertools.product([*states, simulator.snapshot()], scene.cameras):
        bodies, depth = simulator.segmentation(state, camera, size)
        lens = simulator.camera(state, camera, size)
        yield {
            "camera": camera,
            "colour": simulator.render(state, None, camera, size, "fast"),
            "depth": depth,
            "own": simulator.own_depth(state, camera, size),
            "pose": lens.pose,
            "numbers": [lens.focal, scene.surface_z],
            "truth": table[bodies],
            "names": list(whole),
            "fixed": fixed,
        }
    simulator.close()


def samples(folder: Path, size: int = 512, *, tuning: bool) -> Iterator[Sample]:
    """Every view. Those that `folder` lacks are drawn and kept there."""
    tasks = TUNING if tuning else OTHERS
    scenes = [(family, task) for family, numbers in tasks.items() for task in numbers]
    for index, (family, task) in enumerate(scenes):
        suite = f"libero_{family}_{('swap', 'task')[(index + tuning) % 2]}"
        seed = index % 5 + 5 * (not tuning)
        files = [folder / f"{suite}-{task}-{seed}-{number}.npz" for number in range(6)]
        if not all(file.exists() for file in files):
            for file, arrays in zip(files, capture(suite, task, seed, size), strict=True):
                np.savez(file, **arrays)  # type: ignore[arg-type]
        for number, file in enumerate(files):
            with np.load(file) as saved:
                (focal, surface_z), pose = saved["numbers"], saved["pose"]
                camera = PinholeCamera(pose[:3, 3], pose[:3, :3], focal, size)
                view = without(
                    CameraView(saved["colour"], saved["depth"], camera, surface_z), saved["own"]
                )
                facts = saved["truth"], saved["names"].tolist(), saved["fixed"].tolist()
                yield Sample(
                    file.stem, f"{saved['camera']}{', heaped' * (number > 3)}", view, *facts
                )


def judge(sample: Sample, labels: NDArray[np.int32]) -> Iterator[tuple[str, str, str]]:
    """A kind, a verdict and a name for each visible object, and for each proposal."""
    counts = np.zeros((len(sample.names) + 2, labels.max() + 1), int)
    np.add.at(counts, (sample.truth, labels), 1)
    sizes = counts.sum(axis=0)
    for name, fixed, shared in zip(sample.names, sample.fixed, counts, strict=False):
        if shared.sum() < MIN_SHARE * labels.size:
            continue
        overlaps = (shared / (shared.sum() + sizes - shared))[1:]
        if overlaps.max(initial=0) >= GOOD_OVERLAP:
            verdict = "found"
        elif shared[0] > shared.sum() / 2:
            verdict = "missed"
        else:
            best = overlaps.argmax() + 1
            verdict = (
                "merged" if shared[best] / sizes[best] < shared[best] / shared.sum() else "split"
            )
        yield "fixtures" if fixed else "objects", verdict, name
    for number, column in enumerate(counts.T[1:], 1):
        if column[[NOTHING, ROBOT]].sum() > column.sum() / 2:
            yield "proposals", "stray", str(number)
        else:
            owner = column[:ROBOT].argmax()
            more = "more of a fixture" if sample.fixed[owner] else "more of an object"
            is_main = counts[owner, 1:].argmax() + 1 == number
            yield "proposals", "main" if is_main else more, str(number)


def main() -> None:
    """Print each fault, and then the counts for each camera."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="The scenes that it was tuned on.")
    parser.add_argument("--size", type=int, default=512, help="The images' side.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the views between runs.")
    arguments = parser.parse_args()
    tallies = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)) / str(arguments.size)
        folder.mkdir(parents=True, exist_ok=True)
        for sample in samples(folder, arguments.size, tuning=arguments.tuning):
            began = time.process_time()
            labels = propose(sample.view)
            seconds.append(time.process_time() - began)
            for kind, verdict, name in judge(sample, labels):
                tallies[f"{kind}, {sample.setting}"][verdict] += 1
                if verdict not in ("found", "main", "more of a fixture"):
                    print(f"{sample.title} ({sample.setting}): {name} {verdict}")
    for title, tally in sorted(tallies.items()):
        parts = (f"{n} {verdict} ({n / tally.total():.0%})" for verdict, n in tally.most_common())
        print(f"{title:30} {tally.total():4}: {', '.join(parts)}")
    print(
        f"Processor time for a view: median {np.median(seconds):.3f} s, most {max(seconds):.3f} s"
    )


if __name__ == "__main__":
    main()
