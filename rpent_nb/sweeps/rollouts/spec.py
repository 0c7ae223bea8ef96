"""Turn a saved run and the keywords of `rollouts` into a sweep, before anything slow starts."""

import contextlib
import dataclasses
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rpent_nb._util import files
from rpent_nb._util.sanitize import format_validation_error, printable, to_jsonable
from rpent_nb.config.options import CATALOG, Options, without_ignored_options
from rpent_nb.env.sim_thread import require_capability
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import UsageError, unknown_option_message
from rpent_nb.record.attribution import SOLVED_AT_START, branch_result
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord
from rpent_nb.runner.planner import Planner, find_planner, resolve_planner
from rpent_nb.sandbox import backends
from rpent_nb.session import option_inheritance
from rpent_nb.session.output_location import rollouts_location
from rpent_nb.sweeps import spec
from rpent_nb.sweeps.manifest import Manifest, RolloutPlan, RolloutSource
from rpent_nb.sweeps.rollouts import fork_points
from rpent_nb.sweeps.rollouts.packed_run import PackedRun
from rpent_nb.sweeps.rollouts.settings import (
    DEFAULT_REPEATS,
    FORK_OPTIONS,
    NEVER_INHERITED,
    SWEEP_SETTINGS,
    RolloutSettings,
)
from rpent_nb.sweeps.settings import ALIASES, DEFAULTS
from rpent_nb.sweeps.worker_config import WorkerConfig

# What the saved planner was offered and told. A planner without a model has needs of its own.
_FOR_THE_MODEL = (
    "policy_mode",
    "toolset",
    "disabled_tools",
    "hide_success",
    "images",
    "no_images",
    "system_prompt",
    "user_prompt",
)
_LIMITS_OF_A_RUN = {"max_turns": "--max-turns", "timeout": "--planner-timeout-s"}


def rollout_spec(saved: RunReader, keywords: Mapping[str, Any]) -> spec.SweepSpec:
    """Build the sweep that forks a saved run, from the keywords of `SavedRun.rollouts`.

    Raises:
        UsageError: If the run can't be forked, or any of the rollouts could not start.
    """
    own, rest = _split(saved.result, keywords)
    settings, shared = spec.split_settings(rest)
    directory = Options.build(output_dir=shared.pop("output_dir", None)).output_dir
    if directory and directory.resolve().is_relative_to(saved.output_dir.resolve()):
        raise UsageError(
            f"{files.relative_to_cwd(directory)} is within the saved run, which is never changed. "
            "Choose another output directory."
        )
    branch = saved.tree.name if own.branch is None else own.branch
    calls = _calls_to_fork(saved, branch)
    source, packed = _describe(saved, branch, calls), PackedRun.of(saved, branch)
    setup = option_inheritance.saved_setup(saved, branch)

    plan = RolloutPlan(source=source, repeats={})
    worker_configs, chosen, resolved = {}, {}, []
    variants = spec.read_variants(rest.get("config"), settings, shared, FORK_OPTIONS)
    for name, variant in variants.items():
        given = variant.options
        with spec.errors_naming(name if rest.get("config") or variant.varied else None):
            inherited = _inherit(setup, given)
            planner, options = resolve_planner(inherited)
            tool_table(find_task(options)[0], options)  # Raises if the tools' options are invalid.
            points = fork_points.choose(
                calls,
                own.at,
                max_steps=options.max_episode_steps,
                whole_cells=planner.is_model_driven or options.runs_code,
            )
            config = WorkerConfig.of(inherited, remote=bool(settings.ray_address))
        config.record.stand_ins = saved.result.stand_ins
        variant.note_in(config.record)
        if options.runs_code:
            backends.announce(backends.choose(options))
        if planner.is_model_driven:
            _warn_of_differences(setup, given, points)
        if is_deterministic := planner.is_deterministic(options):
            plan.deterministic.append(name)
        repeats = own.repeats or (1 if is_deterministic else DEFAULT_REPEATS)
        plan.repeats[name] = dict.fromkeys(points, repeats)
        worker_configs[name] = dataclasses.replace(config, source=packed)
        chosen[name] = {"planner": inherited["planner"], **given}
        resolved.append((planner, options))
    spec.check_episode_count(sum(sum(counts.values()) for counts in plan.repeats.values()))
    _require_one_provider_for_a_key(resolved)
    spec.warn_of_unused(chosen)
    records = {name: config.record for name, config in worker_configs.items()}
    manifest = Manifest(robot=saved.result.robot, configs=records, rollouts=plan)
    directory = directory or _default_directory(saved, source, manifest)
    return spec.SweepSpec(settings, worker_configs, manifest, directory)


def _split(saved: Result, keywords: Mapping[str, Any]) -> tuple[RolloutSettings, dict[str, Any]]:
    """Split keywords into those that only rollouts have, and those of a sweep."""
    CATALOG.load("robot", saved.robot)
    if saved.planner and ":" not in saved.planner.name:  # Code is not imported for a saved run.
        with contextlib.suppress(UsageError):  # It may not be needed.
            CATALOG.load("planner", saved.planner.name)
    given = {name: value for name, value in keywords.items() if value is not None}
    own = {name: given.pop(name) for name in RolloutSettings.model_fields if name in given}
    CATALOG.discover({key: value for key, value in given.items() if key not in SWEEP_SETTINGS})
    known = [*RolloutSettings.model_fields, *SWEEP_SETTINGS, *FORK_OPTIONS]
    for keyword in without_ignored_options(given):
        name = CATALOG.main_name(keyword) or keyword
        if name in known:
            continue
        if name in ALIASES.values() or (name in CATALOG and CATALOG[name].info.scope == "episode"):
            raise UsageError(
                f"Rollouts take no {keyword}: they keep the saved run's episode, which is "
                f"{printable(saved.episode)}."
            )
        raise UsageError(unknown_option_message(keyword, known, "rpent rollouts"))
    try:
        return RolloutSettings(**own), given
    except ValidationError as error:
        raise UsageError(f"Bad option {format_validation_error(error)}") from None


def _calls_to_fork(saved: RunReader, branch: str) -> list[CallRecord]:
    """Return a branch's calls. Raises `UsageError` if no rollout could be made from them."""
    name = files.relative_to_cwd(saved.output_dir)
    if not saved.began:
        raise UsageError(f"{name} ended before its scene had loaded, so it can't be forked.")
    require_capability(saved.result.storage.capabilities, "restorable", "fork this run")
    calls = saved.tree.path_to(saved.tree.find(branch))
    if not calls:
        raise UsageError(
            f"The branch {printable(branch)} of {name} has no call to fork at. To try its task "
            "from the start, use a sweep."
        )
    if saved.result.solved_at_start:
        raise UsageError(f"Can't fork {name}. {SOLVED_AT_START}")
    _ = saved.row_edits, saved.transcript, saved.tools  # Each raises if its file is damaged.
    return calls


def _describe(saved: RunReader, branch: str, calls: Sequence[CallRecord]) -> RolloutSource:
    result = saved.result
    content = [
        result.episode,
        calls[-1].id,
        len(result.runs),
        [to_jsonable(call.to_json()) for call in saved.tree.calls.values()],
        [saved.state(call.state).tobytes().hex() for call in calls],
    ]
    return RolloutSource(
        directory=printable(str(saved.output_dir)),
        branch=branch,
        digest=files.digest(json.dumps(content)),
        suite=result.suite,
        task=result.task,
        seed=result.seed,
        instruction=printable(result.instruction),
        verdict=branch_result(result, saved.tree, branch, calls[-1].id).headline,
        calls=[printable(call.code) for call in calls],
        runs=len(result.runs),
    )


def _inherit(setup: Result, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a configuration's keywords, over the saved ones that a reopened run would keep."""
    if setup.planner is None and "planner" not in given:
        if "model" not in given:
            raise UsageError(
                "No planner has worked on this run, so there is none to go on with. Give --model, "
                "or a --planner such as oracle."
            )
        given = {**given, "planner": CATALOG["planner"].default}
    if "replay" in given:
        raise UsageError("Rollouts take no replay: it would play the same replies each time.")
    run = option_inheritance.for_run(setup, given)
    planner, name = find_planner(run)
    dropped = list(NEVER_INHERITED)
    if not planner.is_model_driven and name != (setup.planner and setup.planner.name):
        dropped += _FOR_THE_MODEL
    kept = {key: value for key, value in setup.options.items() if key not in dropped}
    session = option_inheritance.for_session(setup.model_copy(update={"options": kept}), given)
    for prompt in ("system_prompt", "user_prompt"):
        if f"{prompt}_file" in given and prompt not in given:
            session.pop(prompt, None)
    return {**DEFAULTS, **session, **run}


def _warn_of_differences(setup: Result, given: Mapping[str, Any], points: Sequence[int]) -> None:
    """Warn if rollouts of a model would not test what they seem to."""
    if not any(points):
        return
    if flag := _LIMITS_OF_A_RUN.get(setup.termination_reason or ""):
        warnings.warn(
            f"The saved run ended at its limit, {flag}. That counts from the fork in each rollout, "
            "so a later fork has more in all than the saved run had.",
            stacklevel=5,
        )
    if given.keys() & {"user_prompt", "user_prompt_file"}:
        warnings.warn(
            "A new user prompt takes effect only with at=0. Later forks keep the first message.",
            stacklevel=5,
        )


def _require_one_provider_for_a_key(resolved: Sequence[tuple[Planner, Options]]) -> None:
    """Refuse a key that was given for several configurations, if they have different servers."""
    servers: dict[str, str | None] = {}
    for planner, options in resolved:
        endpoint = planner.access(options)
        if endpoint.key and (options.api_key or options.api_key_env):
            server = endpoint.url or endpoint.url_variable
            if servers.setdefault(endpoint.key, server) != server:
                raise UsageError(
                    "One key would go to two providers. Give api_key_env in each configuration, "
                    "or leave the key to each provider's own variable."
                )


def _default_directory(saved: RunReader, source: RolloutSource, manifest: Manifest) -> Path:
    """Derive the directory from the source and the options, so that the same command resumes."""
    digest = files.digest(json.dumps([source.digest, manifest.identities()]))
    name = f"rollouts-{source.suite}-t{source.task}-{digest[:8]}"
    return rollouts_location(saved.output_dir, name)
