"""`rpent cache`: show the disk cache's size, fill it ahead of time, or empty it."""

import argparse
import contextlib
import itertools
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from rpent_nb._util.disk_cache import CacheEntry, DiskCache
from rpent_nb.config.options import Options
from rpent_nb.errors import StorageError, UsageError, choices_message, pluralize
from rpent_nb.sweeps.settings import Settings

if TYPE_CHECKING:
    from rpent_nb.cli.parser import Grammar
    from rpent_nb.env.robot import Robot, Task

WARM_SETTINGS = ("suites", "tasks", "seeds")
"""The settings of a sweep that choose the scenes to warm."""

# What the entries of each kind hold, by the word that their keys begin with.
_KINDS = {
    "scene": "Scenes",
    "part": "Their meshes and textures",
    "detail": "Those, simplified for drawing",
    None: "Other entries",
}


def info() -> int:
    """Show where the cache is, and how much it holds."""
    cache = DiskCache()
    entries = cache.entries()
    by_label = defaultdict[str, list[CacheEntry]](list)
    for entry in entries:
        by_label[_KINDS.get(entry.kind, _KINDS[None])].append(entry)
    print(f"The cache is in {cache.folder}.")
    for label in _KINDS.values():
        count = pluralize(len(by_label[label]), "file")
        print(f"  {label:30} {count:>12} {_size(by_label[label]):>10}")
    if cache.limit:
        print(f"It takes {_size(entries)}, and is kept within {cache.limit // 2**20:,} MB.")
    else:
        print(f"It takes {_size(entries)}, and is turned off by RPENT_CACHE_MB=0.")
    return 0


def warm(**keywords: Any) -> int:
    """Build the scenes of some tasks now, so that they open quickly later."""
    from rpent_nb.env import loading

    cache = DiskCache()
    if not cache.limit:
        raise UsageError("RPENT_CACHE_MB is 0, which turns the cache off. Unset it.")
    scenes = _scenes(*Settings.split(keywords))
    began_ns = time.time_ns()
    for number, (task, (robot, seed)) in enumerate(scenes.items(), 1):
        began = time.monotonic()
        with loading.shown():
            _load_and_draw(robot, task, seed)
        name = f"{task.suite} task {task.index}"
        print(f"{number}/{len(scenes)} {name}: {time.monotonic() - began:.1f} s", flush=True)
    cache.trim()
    entries = cache.entries()
    print(f"The cache takes {_size(entries)}.")
    kept = sum(entry.kind == "scene" and entry.used_ns >= began_ns for entry in entries)
    if kept < len(scenes):
        print(
            f"It holds only {kept} of these scenes. Either RPENT_CACHE_MB is too small, or this "
            "robot's scenes are not cached."
        )
    return 0


def clear() -> int:
    """Delete the cached scenes and pictures. Published memories, which were downloaded, stay."""
    cache = DiskCache()
    entries = cache.entries()
    for entry in entries:
        try:
            entry.path.unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"Can't delete {entry.path}: {error.strerror}.") from error
    cache.trim()
    print(f"Deleted {pluralize(len(entries), 'file')}, {_size(entries)}, from {cache.folder}.")
    return 0


def add_commands(grammar: "Grammar") -> argparse.ArgumentParser:
    """Add `cache` and its subcommands. Return the parser of `warm`, to add its flags to."""
    group = grammar.add_group("cache", "Show, fill or empty the cache of scenes.")
    grammar.add("info", info, group)
    parser = grammar.add("warm", warm, group)
    grammar.add("clear", clear, group)
    return parser


def _scenes(settings: Settings, keywords: dict[str, Any]) -> dict["Task", tuple["Robot", int]]:
    """Return each scene that a sweep would load, with its robot and one of its seeds."""
    from rpent_nb.env.registry import robot_registry
    from rpent_nb.env.task_lookup import find_suites, find_task

    options = Options.build(**keywords)
    robot = robot_registry.make(options.robot)
    if not (settings.suites or options.bddl):
        raise UsageError(f"No suite was given. {choices_message([*robot.groups, *robot.suites()])}")
    episodes: list[tuple[str | None, int]] = [] if settings.suites else [(None, 0)]
    for suite in (suite for text in settings.suites for suite in find_suites(robot, text)):
        numbers = settings.tasks or [task.index for task in robot.tasks(suite)]
        episodes += [(suite, number) for number in numbers]
    scenes: dict[Task, tuple[Robot, int]] = {}
    for (name, number), seed in itertools.product(episodes, settings.seeds):
        episode = options.model_copy(update={"suite": name, "task": number, "seed": seed})
        found, task = find_task(episode)
        scenes.setdefault(task, (found, seed))
    return scenes


def _load_and_draw(robot: "Robot", task: "Task", seed: int) -> None:
    """Load a scene and draw its first images, which also simplifies the meshes that they show."""
    from rpent_nb.env.interface import Env
    from rpent_nb.env.sim_thread import SimThread

    def draw(env: Env) -> None:
        env.reset(seed)
        for camera in env.spec.cameras:
            env.capture(camera)

    with contextlib.closing(SimThread(robot, task)) as thread:
        thread.run(draw)


def _size(entries: list[CacheEntry]) -> str:
    return f"{sum(entry.size for entry in entries) / 2**20:,.0f} MB"
