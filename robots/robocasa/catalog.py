"""RoboCasa365's tasks and their groups. Reading them needs no RoboCasa."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class KitchenTask:
    """One of RoboCasa's tasks.

    Attributes:
        name: Its class, such as `OpenDrawer`.
        kind: `atomic` for one skill, or `composite` for several in a row.
        horizon: The steps that RoboCasa's evaluation allows. None for the 48 composite tasks that
            have no dataset, for which it gives none.
    """

    name: str
    kind: Literal["atomic", "composite"]
    horizon: int | None


_FACTS = json.loads(Path(__file__).with_name("catalog.json").read_text(encoding="utf-8"))
_TARGET = _FACTS["target50"]

TASKS: Mapping[str, KitchenTask] = {
    name: KitchenTask(name, kind, horizon)
    for kind in ("atomic", "composite")
    for name, horizon in _FACTS[kind].items()
}
"""Every task by name, the atomic ones first."""

GROUPS: Mapping[str, tuple[str, ...]] = {
    "target50": tuple(name for part in _TARGET.values() for name in part),
    "target50_atomic": tuple(_TARGET["atomic_seen"]),
    "target50_composite": (*_TARGET["composite_seen"], *_TARGET["composite_unseen"]),
    "target50_composite_seen": tuple(_TARGET["composite_seen"]),
    "target50_composite_unseen": tuple(_TARGET["composite_unseen"]),
}
"""The 50 tasks that RoboCasa365 and RPent evaluate on, and their parts, for sweeps."""
