"""The job that makes one episode's videos and numbers."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb.env.interface import Quality
from rpent_nb.record.result import Result
from rpent_nb.robots.tools.policy_observation import policy_cameras, policy_image
from rpent_nb.training_sets.jobs import ExportJob, Facts
from rpent_nb.training_sets.lerobot import statistics
from rpent_nb.training_sets.lerobot.demonstration import Demonstration, make_demonstration
from rpent_nb.training_sets.lerobot.videos import VideoEncoder, with_even_sides
from rpent_nb.training_sets.source_episode import SourceEpisode

NUMBERS = "numbers.npz"
"""The job's file with the `state`, the `action`, and a histogram for each video's key."""


def video_keys(cameras: tuple[str, ...]) -> dict[str, str]:
    """Return each camera by its feature's name. LeRobot's LIBERO has `image` and `image2`."""
    ordered = dict.fromkeys([*policy_cameras(cameras), *cameras])
    return {
        f"observation.images.image{number if number > 1 else ''}": camera
        for number, camera in enumerate(ordered, 1)
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpisodeJob(ExportJob):
    """Writes `NUMBERS`, and `KEY.mp4` for each of `video_keys`.

    Attributes:
        episode: The episode.
        instruction: Its wording in the dataset.
        image_size: The images' longer side, in pixels.
        quality: How they are drawn.
        steps: If only some of its steps are taken, those.
    """

    episode: SourceEpisode
    instruction: str
    image_size: int
    quality: Quality
    steps: range | None = None

    def convert(self, folder: Path, advance: Callable[[], object]) -> Facts:
        saved, result = self.episode.open()
        settling = saved.actions[: result.storage.settling_steps]
        demonstration = make_demonstration(
            saved, self.episode.branch, result, self.image_size, self.steps
        )
        trajectory = demonstration.trajectory
        shapes, histograms = self._write_videos(result, demonstration, folder, advance)
        np.savez(
            folder / NUMBERS,
            state=demonstration.observations.astype(np.float32),
            action=trajectory.actions.astype(np.float32),
            **histograms,
        )
        origin = self.episode.origin(result) | {
            "instruction": self.instruction,
            "frames": len(trajectory.actions),
            "steps_to_success": trajectory.steps_to_success,
            "gripper": trajectory.conversion,
            "simulated": trajectory.simulated,
            "initial_state": saved.robot.initial_state(result.seed),
            "settling_actions": settling.tolist(),
            "start_writes": [write.model_dump() for write in result.storage.start.writes],
        }
        if self.steps is not None:
            origin["first_step"] = self.steps.start
        layout = {
            "fps": result.storage.steps_per_second,
            "state_names": demonstration.state_names,
            "action_names": demonstration.action_names,
            "cameras": video_keys(result.storage.cameras),
            "image_shapes": shapes,
        }
        return {"origin": origin, "layout": layout}

    def _write_videos(
        self,
        result: Result,
        demonstration: Demonstration,
        folder: Path,
        advance: Callable[[], object],
    ) -> tuple[dict[str, list[int]], dict[str, Any]]:
        """Draw and encode every frame. Return each video's shape and histogram, by its key."""
        cameras, fps = video_keys(result.storage.cameras), result.storage.steps_per_second
        shapes: dict[str, list[int]] = {}
        histograms: dict[str, Any] = dict.fromkeys(cameras, 0)
        with contextlib.ExitStack() as stack:
            encoders = {
                key: stack.enter_context(
                    contextlib.closing(VideoEncoder(folder / f"{key}.mp4", fps))
                )
                for key in cameras
            }
            for images in demonstration.images:
                for key, camera in cameras.items():
                    image = with_even_sides(policy_image(images, camera, self.quality))
                    encoders[key].add(image)
                    shapes[key] = list(image.shape)
                    histograms[key] += statistics.histogram(image)
                advance()
        return shapes, histograms
