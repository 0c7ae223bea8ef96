"""Turn a sweep's keywords into a validated list of episodes, before anything slow starts."""

import contextlib
import itertools
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.stand_ins import uses_stand_ins
from rpent_nb.env.task_lookup import custom_suite_name, find_suites, find_task
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import UsageError, choices_message
from rpent_nb.memory.keywords import explores, with_memory
from rpent_nb.runner.planner import find_planner, resolve_planner
from rpent_nb.sandbox import backends
from rpent_nb.session.attachment import require_served_episodes
from rpent_nb.session.open_episode import check_conditions
from rpent_nb.sweeps import config_file, ray_backend
from rpent_nb.sweeps.hooks import load_callback
from rpent_nb.sweeps.learning.evaluation import check_memories
from rpent_nb.sweeps.manifest import Manifest
from rpent_nb.sweeps.settings import DEFAULTS, MAX_EPISODES, RUN_OPTIONS, Settings
from rpent_nb.sweeps.vary.variants import Variant, expand
from rpent_nb.sweeps.worker_config import WorkerConfig


@dataclass(frozen=True)
class SweepSpec:
    """The validated request of one `rpent sweep` command or `rp.sweep` call.

    Attributes:
        settings: The options that only a sweep has.
        worker_configs: What a worker needs for each configuration, by the configuration's name.
        manifest: The configurations and episodes that were asked for.
        directory: Where the sweep is saved.
    """

    settings: Settings
    worker_configs: dict[str, WorkerConfig]
    manifest: Manifest
    directory: Path

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Build a spec from the keywords of `rp.sweep`.

        Raises:
            UsageError: If any of its episodes could not start.
        """
        tables = keywords.get("config")
        settings, shared = split_settings(keywords)
        fixed = Options.build(**{k: shared.pop(k, None) for k in config_file.SHARED_OPTIONS})
        variants = read_variants(tables, settings, shared, robot=fixed.robot)
        configs = {name: variant.options for name, variant in variants.items()}
        episodes = _episodes(fixed, settings, len(configs))

        worker_configs = {}
        for name, given in configs.items():
            with errors_naming(name if tables or variants[name].varied else None):
                defaults = {} if explores(given) else DEFAULTS
                given = with_memory({**defaults, **given, "robot": fixed.robot, "bddl": fixed.bddl})
                worker_configs[name] = WorkerConfig.of(given, remote=bool(settings.ray_address))
                for suite, tasks in episodes.items():
                    for task in tasks:
                        _, options = resolve_planner({**given, "suite": suite, "task": task})
                        if options.perturb or options.instructions:
                            episode = options.model_copy(update={"seed": settings.seeds[0]})
                            check_conditions(*find_task(episode), options)
                robot, last = find_task(options.model_copy(update={"seed": settings.seeds[0]}))
                tool_table(robot, options)  # Raises if the options about tools are invalid.
                if require_served_episodes(options, episodes):  # A server has only one world.
                    settings = settings.model_copy(update={"workers": 1, "concurrency": 1})
            if options.runs_code:
                backends.announce(backends.choose(options))
            worker_configs[name].record.episodes = {s: dict(tasks) for s, tasks in episodes.items()}
            worker_configs[name].record.stand_ins = uses_stand_ins(robot, last)
            variants[name].note_in(worker_configs[name].record)
        warn_of_unused(configs)
        check_memories(worker_configs, fixed, episodes)
        manifest = Manifest(
            robot=fixed.robot, configs={n: r.record for n, r in worker_configs.items()}
        )
        manifest.require_one_kind_of_assets()
        return cls(
            settings, worker_configs, manifest, fixed.output_dir or _default_directory(manifest)
        )


def split_settings(keywords: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Split keywords as `Settings.split` does, leaving out a `config` that is a dictionary."""
    tables = keywords.get("config")
    settings, shared = Settings.split(
        {**keywords, "config": None if isinstance(tables, Mapping) else tables}
    )
    if settings.ray_address:
        ray_backend.check(settings.ray_address)
    if settings.on_episode is not None:
        load_callback(settings.on_episode)
    return settings, shared


def read_variants(
    tables: object,
    settings: Settings,
    shared: Mapping[str, Any],
    allowed: Iterable[str] = RUN_OPTIONS,
    robot: str | None = None,
) -> dict[str, Variant]:
    """Return each configuration by its name, with one for each combination of varied values.

    Args:
        tables: The keyword `config`, as it was given.
        settings: They name the file, if that keyword is one.
        shared: The options that were given for all configurations.
        allowed: The options that may be varied.
        robot: The robot's name, if the sweep chooses it.
    """
    if settings.vary is not None:
        shared = {**shared, config_file.VARY: [config_file.VaryRequest(settings.vary, Path())]}
    if settings.config:
        configs = config_file.read(settings.config, shared)
    elif isinstance(tables, Mapping) and tables:
        configs = config_file.check(tables, shared)
    else:
        configs = config_file.check({config_file.UNNAMED: {}}, shared)
    return expand(configs, shared, allowed, robot)


@contextlib.contextmanager
def errors_naming(config: str | None) -> Iterator[None]:
    """Prefix any `UsageError` with the configuration's name, if it has one."""
    try:
        yield
    except UsageError as error:
        if config is None:
            raise
        raise UsageError(f"In the configuration {config}: {error}") from None


def _episodes(
    fixed: Options, settings: Settings, config_count: int
) -> dict[str, dict[int, list[int]]]:
    """Return the seeds by suite and task, having checked that each episode exists."""
    robot = robot_registry.make(fixed.robot)
    seeds = settings.seeds
    if fixed.bddl:
        for suite, task in itertools.product(
            settings.suites or [custom_suite_name(fixed.bddl)], settings.tasks or [0]
        ):
            custom_task = find_task(fixed.model_copy(update={"suite": suite, "task": task}))[1]
        check_episode_count(config_count * len(seeds))
        return {custom_task.suite: {custom_task.index: seeds}}
    if not settings.suites:
        raise UsageError(f"No suite was given. {choices_message([*robot.groups, *robot.suites()])}")
    suites = dict.fromkeys(suite for text in settings.suites for suite in find_suites(robot, text))
    tasks = {s: settings.tasks or [task.index for task in robot.tasks(s)] for s in suites}
    check_episode_count(config_count * sum(map(len, tasks.values())) * len(seeds))
    seed_by_state = {robot.initial_state(seed): seed for seed in reversed(seeds)}
    for suite, numbers in tasks.items():
        for task, seed in itertools.product(numbers, seed_by_state.values()):
            robot.task(suite, task, seed)
    duplicates = [seed for seed in seeds if seed_by_state[robot.initial_state(seed)] != seed]
    if duplicates:
        duplicate = duplicates[0]
        first = seed_by_state[robot.initial_state(duplicate)]
        warnings.warn(
            f"Seeds {first} and {duplicate} share an initial state, so the {len(seeds)} seeds give "
            f"only {len(seed_by_state)} different ones. Intervals will be too narrow.",
            stacklevel=4,
        )
    return {suite: dict.fromkeys(numbers, seeds) for suite, numbers in tasks.items()}


def check_episode_count(count: int) -> None:
    """Raise `UsageError` if a sweep can't have this many episodes."""
    if count > MAX_EPISODES:
        raise UsageError(f"That is {count:,} episodes. A sweep has at most {MAX_EPISODES:,}.")


def warn_of_unused(configs: Mapping[str, Mapping[str, Any]]) -> None:
    """Warn of each option that no configuration's planner uses."""
    given, used = set[str](), set[str]()
    for options in configs.values():
        given.update(options)
        used.update(filter(find_planner(options)[0].uses, options))
    for name in sorted(given - used):
        warnings.warn(f"The planner ignores --{name.replace('_', '-')}.", stacklevel=4)


def _default_directory(manifest: Manifest) -> Path:
    """Derive the directory from the options, so that the same command resumes the same sweep."""
    identities, suite = manifest.identities(), manifest.entries()[0].suite
    return Path("runs", f"sweep-{suite}-{files.digest(json.dumps(identities))[:8]}").absolute()
