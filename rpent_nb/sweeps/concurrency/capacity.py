"""How many workers and episodes a sweep may have, from its settings and the machines at hand."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from rpent_nb.sweeps.concurrency.needs import EpisodeNeeds
from rpent_nb.sweeps.settings import Settings

WORKER_MB = 300
"""The memory of a worker with its libraries loaded, and no scene."""

_USABLE_FRACTION = 0.8  # Of the free memory. The rest is for the peak while a scene is built.
_CGROUP = Path("/sys/fs/cgroup")


def free_memory_mb() -> float:
    """Return the memory that is free on this machine, or in this container if that is less."""
    free: float = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError, KeyError):  # With no limit, it reads "max".
        usage = dict(map(str.split, (_CGROUP / "memory.stat").read_text().splitlines()))
        free = min(free, int((_CGROUP / "memory.max").read_text()) - int(usage["anon"]))
    return free / 2**20


@dataclass(frozen=True)
class Capacity:
    """The limits within which the driver places episodes.

    Attributes:
        concurrency: The most episodes in flight, over all workers.
        is_chosen: Whether the user gave that. If not, each configuration has its own default.
        shares_workers: Whether a worker may have several episodes.
        workers: How many workers to have.
        max_workers: How many there may be while some episodes need one to themselves.
        memory_mb: The memory for all workers.
        worker_memory_mb: The most of it that one worker may have.
    """

    concurrency: int
    is_chosen: bool
    shares_workers: bool
    workers: int
    max_workers: int
    memory_mb: float
    worker_memory_mb: float

    @classmethod
    def of(
        cls,
        settings: Settings,
        needs: Iterable[EpisodeNeeds],
        episodes: int,
        default_workers: int,
        free_mb: float,
    ) -> Self:
        """Work out a sweep's limits.

        Args:
            settings: The sweep's settings.
            needs: Those of each configuration.
            episodes: How many episodes are to run.
            default_workers: How many workers the machine or the cluster has cores for.
            free_mb: Its free memory.
        """
        workers = settings.workers or default_workers
        defaults = [one.default_in_flight or 1 for one in needs if not settings.workers]
        concurrency = min(settings.concurrency or max([workers, *defaults]), episodes)
        workers = min(workers, concurrency)
        memory_mb = free_mb * _USABLE_FRACTION
        return cls(
            concurrency=concurrency,
            is_chosen=settings.concurrency is not None,
            shares_workers=concurrency > workers,
            workers=workers,
            max_workers=workers if settings.workers or settings.ray_address else concurrency,
            memory_mb=memory_mb,
            # A node's memory is of no use to the workers on other nodes.
            worker_memory_mb=memory_mb / workers if settings.ray_address else math.inf,
        )
