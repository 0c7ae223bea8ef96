"""Lay an export out as RPent's flywheel does: the data, and a report beside it."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from rpent_nb._util.signals import stop_on_signals
from rpent_nb.export.training_set import ExportSettings, LeftOut, TrainingSet, count_of
from rpent_nb.training_sets.chat.samples import SAMPLES, write_samples
from rpent_nb.training_sets.selection import NothingToExportError
from rpent_nb.training_sets.staging import require_free, staged
from rpent_nb.training_sets.write import write_training_set

_SPLIT = "train"
_REPORT = "report.json"


def write_flywheel_set(
    source: Path, target: Path, settings: ExportSettings, repo_id: str, horizon: int
) -> TrainingSet:
    """Write a dataset in `train/`, or else samples, and a report. With no data, only the report.

    Args:
        source: A run, a sweep, rollouts, or a folder that holds any of those.
        target: The new folder, as an absolute path.
        settings: The export's settings. The format `chat` gives a sample for each reply.
        repo_id: The dataset's name, for the report.
        horizon: The report counts the windows of this many consecutive frames.

    Raises:
        UsageError: As for `write_training_set`, unless there is merely nothing to export.
        StorageError: If the disk is full.
    """
    require_free(target)
    is_dataset = settings.format == "lerobot"
    with stop_on_signals(), staged(target) as (draft, scratch):
        draft.mkdir()
        path = draft / _SPLIT if is_dataset else scratch / "conversations.jsonl"
        try:
            written = write_training_set(source, path, settings)
        except NothingToExportError as error:
            written = TrainingSet(path, settings.format, "", [], error.left_out)
        if is_dataset:
            report = {"repo_id": repo_id, **_count_frames(written, horizon)}
        else:
            written = _as_samples(written, draft)
            report = {"sample_count": sum(origin["samples"] for origin in written.episodes)}
        exported = {origin["source"] for origin in written.episodes}
        report |= {
            "trajectory_count": len(exported | {item.name for item in written.left_out}),
            "exported_trajectory_count": len(exported),
            "episodes": written.episodes,
            "left_out": list(map(dataclasses.asdict, written.left_out)),
        }
        (draft / _REPORT).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    contents = f"{written.contents} and {_REPORT}" if exported else f"only {_REPORT}"
    return dataclasses.replace(written, path=target, contents=contents)


def _count_frames(dataset: TrainingSet, horizon: int) -> dict[str, Any]:
    lengths = [origin["frames"] for origin in dataset.episodes]
    return {
        "dataset_paths": {_SPLIT: _SPLIT if lengths else None},
        "episode_counts": {_SPLIT: len(lengths)},
        "frame_counts": {_SPLIT: sum(lengths)},
        "horizon": horizon,
        "window_counts": {_SPLIT: sum(max(0, length - horizon + 1) for length in lengths)},
    }


def _as_samples(conversations: TrainingSet, folder: Path) -> TrainingSet:
    """Write the conversations' samples in a folder, and return the export as it then is."""
    counts = write_samples(conversations.path, folder) if conversations.episodes else {}
    if not any(counts.values()):
        (folder / SAMPLES).unlink(missing_ok=True)
    origins = [one | {"samples": counts[one["source"]]} for one in conversations.episodes]
    unused = [LeftOut(name, "no model replied in it") for name in counts if not counts[name]]
    return dataclasses.replace(
        conversations,
        contents=count_of(sum(counts.values()), "sample"),
        episodes=[origin for origin in origins if origin["samples"]],
        left_out=[*conversations.left_out, *unused],
    )
