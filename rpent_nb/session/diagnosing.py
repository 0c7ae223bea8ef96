"""Finds the states and the scene with which to diagnose a live episode or a saved run."""

import weakref

from rpent_nb.diagnosis import stored
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.diagnosis.history import FactCache, RecordedStates
from rpent_nb.diagnosis.verdict import diagnose
from rpent_nb.env import ground_truth
from rpent_nb.env.image_sources import SceneHandle
from rpent_nb.env.sim_thread import find_loaded
from rpent_nb.episode.episode import Episode
from rpent_nb.errors import format_error
from rpent_nb.record.reader import RunReader

_caches = weakref.WeakKeyDictionary[RunReader, FactCache]()


def diagnose_episode(episode: Episode, head: int | None, scene: SceneHandle) -> Diagnosis:
    """Diagnose the calls of a live episode that lead to `head`, and mark nothing.

    Args:
        episode: The episode, which may have ended.
        head: The id of the last call, or None for none.
        scene: The scene to read the states with.
    """
    return episode.diagnoser.diagnose(episode.result, head, scene)


def diagnose_saved(
    saved: RunReader, head: int | None, *, only_render_copies: bool = False
) -> Diagnosis:
    """Diagnose the calls of a saved run that lead to `head`.

    Args:
        saved: The run.
        head: The id of the last call, or None for none.
        only_render_copies: Never borrow a session's simulator thread, whose robot would wait.
    """
    result, calls = saved.result, saved.tree.path_to(head)
    if not saved.began:
        return Diagnosis(cause="unknown", summary="The run ended before its scene had loaded.")
    if "redrawable" not in result.storage.capabilities:  # Loading it would connect to the robot.
        kept = stored.read(saved.output_dir) if head == saved.tree.head else None
        return kept or diagnose(result, calls, None)
    scene = saved.scene
    if loaded := find_loaded(scene.robot, scene.task, only_render_copies=only_render_copies):
        scene = scene.on(loaded)
    with ground_truth.as_person():  # Or a panel's thread could pass for a running planner's.
        saved.state(0)  # This and `row_edits` raise if the file of states is too short.
        states = RecordedStates(saved.rows, saved.row_edits, result.storage.action_size)
    history = _caches.setdefault(saved, FactCache()).history(scene, states, calls)
    return diagnose(result, calls, history)


def store_diagnosis(episode: Episode) -> None:
    """Save an ended episode's diagnosis in its directory. If that fails, log why and go on."""
    states = episode.states
    try:
        diagnosis = diagnose_episode(episode, episode.tree.head, states.scene)
        stored.write(episode.writer.path, diagnosis)
        if diagnosis.cause and not episode.result.options.get("no_images"):
            moment = states.index if diagnosis.state is None else diagnosis.state
            stored.write_picture(episode.writer.path, states.images_at(moment, stored.PICTURE_SIZE))
    except Exception as error:  # A plug-in's inspector may raise anything. The run still counts.
        episode.writer.log(f"no diagnosis: {format_error(error)}")
