"""Diagnose a live episode, and leave the diagnosis in its directory when it closes unsolved."""

import contextlib
from dataclasses import replace
from pathlib import Path

from rpent_nb.diagnosis import stored
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.diagnosis.history import FactCache, RecordedStates
from rpent_nb.diagnosis.verdict import diagnose
from rpent_nb.env.image_sources import SceneHandle
from rpent_nb.episode.state_log import StateLog
from rpent_nb.record.result import Result
from rpent_nb.record.run_files import read_stored_result
from rpent_nb.record.trace import RAW_STEPS

_MOST_STEPS_AT_CLOSE = 1000  # Diagnosing this many of LIBERO's takes about 0.15 s.


class Diagnoser:
    """Diagnoses the branches of one episode, and inspects each of its states only once."""

    def __init__(self, states: StateLog) -> None:
        self._states, self._facts = states, FactCache()

    def diagnose(self, result: Result, head: int | None, scene: SceneHandle) -> Diagnosis:
        """Diagnose the calls that lead to `head`, reading their states with `scene`."""
        calls = self._states.tree.path_to(head)
        if "redrawable" not in result.storage.capabilities:  # Loading it again would connect to it.
            scene = replace(scene, may_reload=False)
        states = RecordedStates(self._states.rows, self._states.edits, result.storage.action_size)
        return diagnose(result, calls, self._facts.history(scene, states, calls))

    def store_if_quick(self, result: Result, directory: Path) -> None:
        """Save why a closing episode failed, while its scene is at hand, for `rp.runs` to show.

        It leaves out long episodes, and those of `sim.step`, whose loops must stay fast.
        """
        if result.environment_success is not False or result.termination_reason == "error":
            return
        tree = self._states.tree
        if result.steps > _MOST_STEPS_AT_CLOSE or any(c.tool == RAW_STEPS for c in tree.path):
            return
        with contextlib.suppress(Exception):  # A plug-in's inspector may raise anything.
            # Another run may have taken the directory's place.
            is_own = read_stored_result(directory).model_dump_json() == result.model_dump_json()
            if is_own and not (directory / stored.DIAGNOSIS).exists():
                scene = replace(self._states.scene, may_reload=False)
                stored.write(directory, self.diagnose(result, tree.head, scene))
