"""`rp.sweep`, which runs the episodes that a sweep's directory does not have yet."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rpent_nb._util import files
from rpent_nb._util.sanitize import printable
from rpent_nb._util.signals import stop_on_signals
from rpent_nb._util.threads import cores
from rpent_nb.errors import RPentError, StorageError, UsageError
from rpent_nb.record.writer import SWEEP
from rpent_nb.sweeps import local_backend, ray_backend
from rpent_nb.sweeps.attempt import original_inputs
from rpent_nb.sweeps.concurrency.attempt_book import AttemptBook
from rpent_nb.sweeps.concurrency.capacity import Capacity, free_memory_mb
from rpent_nb.sweeps.driver import Driver
from rpent_nb.sweeps.hooks import EpisodeHooks
from rpent_nb.sweeps.learning.evaluation import keep_copies
from rpent_nb.sweeps.learning.explorations import SweepExplorations
from rpent_nb.sweeps.manifest import Manifest
from rpent_nb.sweeps.progress import SweepProgress
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.schedule import Budget
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.sweeps.store import FINISHED, TABLE, Record, Store, is_finished


def sweep(**options: Any) -> Sweep:
    """Run many episodes in parallel. Calling it again with the same options runs only what is left.

    Args:
        **options: The flags of `rpent sweep`, as keywords: `suites`, `tasks`, `seeds`, `workers`,
            `concurrency`, `output_dir`, `planner` and so on. `tasks` and `seeds` take a whole
            number, an iterable of them, or text such as `"0-4,7"`. `config` is a TOML file, or a
            dictionary of each configuration's options by its name. `vary` gives values to sweep, by
            the name of an option or a perturbation, such as `{"depth_noise_m": [0, 0.01]}`.
            `on_episode` is a function, which is called with a `FinishedEpisode` as each one ends.

    Returns:
        The results of every episode in the directory, including those of earlier calls. An episode
        that ends in an error is recorded there, and raises nothing. One whose files are damaged is
        set aside with a warning, and run again.

    Raises:
        UsageError: If an option is invalid, a configuration has changed since the directory was
            begun, another sweep is writing there, or `max_cost_usd` is given for a model with no
            known price.
        SetupError: If workers don't start, or the Ray cluster can't be joined.
        StorageError: If the directory vanishes, or the sweep's own files can't be written.
        KeyboardInterrupt: On Ctrl-C. Running episodes are set aside, and run again next time.
        SystemExit: After the same clean-up, on a SIGTERM or SIGHUP that the program does not
            handle or ignore.
    """
    with stop_on_signals():
        return run_sweep(SweepSpec.of(options))


def run_sweep(spec: SweepSpec) -> Sweep:
    """Run the unfinished episodes of a validated spec, write `results.csv`, and return results."""
    store = Store(spec.directory)
    with store.locked():
        manifest = spec.manifest
        if (store.path / SWEEP).exists():
            manifest = Manifest.read(store.path)
            manifest.take_in(spec.manifest, store.path)
        with _explaining_failed_writes(store):
            store.write_manifest(manifest)
            originals = {name: original_inputs(one) for name, one in manifest.configs.items()}
            store.recover(manifest.entries(), originals)
            keep_copies(store.path, spec.worker_configs)
            try:
                with _exploring(spec, store) as explorations:
                    _run(spec, store, manifest, explorations)
            except BaseException:
                with contextlib.suppress(OSError, UsageError):  # The first fault says the most.
                    _write_table(store)
                raise
            return _write_table(store)


@contextlib.contextmanager
def _exploring(spec: SweepSpec, store: Store) -> Iterator[SweepExplorations]:
    """Take up a sweep's explorations, if it has any. However it ends, deal with their drafts."""
    explorations = SweepExplorations(store, spec.worker_configs)
    try:
        explorations.resume(spec.manifest.entries())
        yield explorations
    finally:
        explorations.close()
    explorations.merge_abandoned()
    if explorations.merged.sources and not spec.settings.quiet:
        print(explorations.merged.summary)
    for text in explorations.warnings:
        warnings.warn(text, stacklevel=5)


@contextlib.contextmanager
def _explaining_failed_writes(store: Store) -> Iterator[None]:
    """Turn an `OSError` into a `StorageError` that says how to go on."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        store.require_in_place()
        if isinstance(error, RPentError):
            reason = str(error)
        else:
            path = Path(os.fsdecode(error.filename)) if error.filename else store.path
            reason = f"Can't write {files.relative_to_cwd(path)}: {error.strerror or error}."
        raise StorageError(f"{reason} The sweep has stopped. Run it again to resume.") from error


def _write_table(store: Store) -> Sweep:
    """Write `results.csv`, and return the results that it holds."""
    from rpent_nb.sweeps import tables

    store.require_in_place()
    results = Sweep(store.path)
    text = tables.csv(results.to_dataframe())
    files.write_atomically(store.path / TABLE, text.encode(errors="replace"))
    return results


def _set_damaged_aside(store: Store, records: Sequence[Record]) -> None:
    for record in records:
        if record.damage:
            kept = files.relative_to_cwd(store.set_episode_aside(record.entry))
            warnings.warn(
                f"The episode {record.entry} is damaged, and is run again. "
                f"{printable(record.damage)} Its files are now in {kept}.",
                stacklevel=5,
            )


def _run(
    spec: SweepSpec, store: Store, manifest: Manifest, explorations: SweepExplorations
) -> None:
    """Run the spec's unfinished episodes. `manifest` has all of the directory's, for the budget."""
    settings = spec.settings
    wanted = set(spec.manifest.entries())
    budget = Budget(settings.max_cost_usd)
    records = store.records(manifest.entries())
    for record in records:
        for result in record.runs:
            budget.add(record.entry.config, result)
    records = [record for record in records if record.entry in wanted]
    _set_damaged_aside(store, records)
    finished = [r.result for r in records if r.result and r.outcome in FINISHED]
    # Episodes that ended in an error before go last, so that they can't hold the rest up again.
    order = ("damaged", "not_run", "error")
    records.sort(key=lambda record: record.entry.rank)
    remaining = [r.entry for kind in order for r in records if r.outcome == kind]
    if not remaining:
        return
    secrets = [key for config in spec.worker_configs.values() for key in config.secrets]
    hooks = EpisodeHooks(store, manifest, settings.on_episode, secrets)
    needs = [config.needs for config in spec.worker_configs.values()]
    with contextlib.ExitStack() as stack:
        if settings.ray_address:
            ray_cores = stack.enter_context(ray_backend.connected(settings.ray_address))
            capacity = Capacity.of(
                settings, needs, len(remaining), ray_cores, ray_backend.cluster_memory_mb()
            )
            start_worker: Any = functools.partial(
                ray_backend.Actor, spec.worker_configs, settings.hang_timeout_s, hooks.wants_spans
            )
        else:
            workers = local_backend.default_worker_count()
            capacity = Capacity.of(settings, needs, len(remaining), workers, free_memory_mb())
            threads = max(1, cores() // capacity.workers)
            start_worker = functools.partial(
                local_backend.WorkerProcess,
                spec.worker_configs,
                settings.hang_timeout_s,
                threads,
                hooks.wants_spans,
            )
        progress = stack.enter_context(SweepProgress(len(records), finished, quiet=settings.quiet))
        book = AttemptBook(
            store, spec.worker_configs, settings, budget, progress, hooks, explorations, remaining
        )
        driver = Driver(book, capacity, start_worker)
        driver.run()

    if driver.shortfall and capacity.is_chosen:
        warnings.warn(
            f"At times fewer than --concurrency {settings.concurrency} episodes were in flight, "
            f"because {driver.shortfall}.",
            stacklevel=4,
        )
    if hooks.problem:
        warnings.warn(hooks.problem, stacklevel=4)
    for config, texts in book.warnings.items():
        for text in sorted(texts):
            warnings.warn(f"In {config}: {text}", stacklevel=4)
    for config, error in book.given_up.items():
        warnings.warn(f"Gave up on {config}, whose episodes all fail: {error}", stacklevel=4)
    if budget.is_spent and not all(
        is_finished(record.result) for record in store.records(remaining)
    ):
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
