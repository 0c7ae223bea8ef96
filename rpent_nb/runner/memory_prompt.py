"""What the system prompt says of the memory."""

from rpent_nb._util import files
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Task
from rpent_nb.episode import memory_files
from rpent_nb.episode.builtin_tools import MAX_FILE_BYTES

_MAX_NOTES = 20


def memory_variables(options: Options, task: Task) -> dict[str, object]:
    """Return the template variables that describe the memory folder."""
    if (folder := options.memory_dir) is None:
        return {"memory": ""}
    index = memory_files.index_of(folder)
    return {
        "memory": files.read_text(index, MAX_FILE_BYTES).strip() if index.is_file() else "",
        "places": {**memory_files.places(task), "index": index.name},
        "notes": memory_files.relevant(folder, task)[:_MAX_NOTES],
        "has_plans": (folder / "flash").is_dir(),
    }
