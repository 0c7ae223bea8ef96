"""`rp.sweep`: run whatever a directory still lacks."""

import contextlib
import functools
import warnings
from collections.abc import Sequence
from typing import Any

from rpent_nb.errors import UsageError
from rpent_nb.record.writer import SWEEP
from rpent_nb.sweeps import local_backend, ray_backend
from rpent_nb.sweeps.driver import Driver
from rpent_nb.sweeps.manifest import Entry, Manifest
from rpent_nb.sweeps.progress import SweepProgress
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.schedule import Budget
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.sweeps.store import TABLE, Store, is_finished


def sweep(**options: Any) -> Sweep:
    """Run many episodes, and return their results. The same call again runs only what is left.

    An interrupt sets the episodes under way aside, and is raised again.

    Args:
        **options: The flags of `rpent sweep`, as keywords: `suites`, `tasks`, `seeds`, `workers`,
            `output_dir`, `planner` and so on. `tasks` and `seeds` take any whole numbers. `config`
            may also be a dictionary of each configuration's options, by name.
    """
    return carry_out(SweepSpec.of(options))


def carry_out(plan: SweepSpec) -> Sweep:
    """The same, for a plan that has been checked."""
    store = Store(plan.directory)
    with store.locked():
        manifest = plan.manifest
        if (store.path / SWEEP).exists():
            manifest = Manifest.read(store.path)
            manifest.take_in(plan.manifest, store.path)
        manifest.write(store.path)
        store.recover(manifest.entries())
        try:
            _run(plan, store, manifest.entries())
        finally:
            results = Sweep(store.path)
            results.to_csv(store.path / TABLE)
    return results


def _run(plan: SweepSpec, store: Store, entries: Sequence[Entry]) -> None:
    settings, wanted = plan.settings, set(plan.manifest.entries())
    budget, records = Budget(settings.max_cost_usd), store.records(entries)
    for record in records:
        for result in (record.result, *record.attempts):
            budget.add(record.entry.config, result)
    records = [record for record in records if record.entry in wanted]
    finished = [r.result for r in records if r.result and is_finished(r.result)]
    # Those that ended in an error before go last, so that they can't hold the rest up again.
    left = [r.entry for kind in ("not_run", "error") for r in records if r.outcome == kind]
    if not left:
        return
    with contextlib.ExitStack() as stack:
        if settings.ray_address:
            cores = stack.enter_context(ray_backend.connected(settings.ray_address))
            workers = settings.workers or cores
            start: Any = functools.partial(ray_backend.Actor, plan.recipes, settings.hang_timeout_s)
        else:
            workers = min(settings.workers or local_backend.room_for_workers(), len(left))
            threads = max(1, local_backend.cores() // workers)
            start = functools.partial(
                local_backend.WorkerProcess, plan.recipes, settings.hang_timeout_s, threads
            )
        progress = stack.enter_context(SweepProgress(len(records), finished, quiet=settings.quiet))
        driver = Driver(store, plan.recipes, settings, budget, progress)
        driver.run(left, start, workers)

    for config, texts in driver.warnings.items():
        for text in sorted(texts):
            warnings.warn(f"In {config}: {text}", stacklevel=4)
    for config, error in driver.given_up.items():
        warnings.warn(f"Gave up on {config}, whose episodes all fail: {error}", stacklevel=4)
    if budget.is_spent and not all(is_finished(record.result) for record in store.records(left)):
        if budget.unpriced:
            raise UsageError(
                f"The model of {', '.join(sorted(budget.unpriced))} has no known price, so "
                "--max-cost-usd can't be kept. The sweep has stopped; resume it without that flag."
            )
        warnings.warn(
            f"The sweep has stopped at ${budget.spent:.2f}, with --max-cost-usd {budget.limit:g}. "
            "Raise that to resume it.",
            stacklevel=4,
        )
