"""The prompts, rendered alike for every planner."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

from rpent_nb import files
from rpent_nb.common_tools import MAX_FILE_BYTES
from rpent_nb.options import Options
from rpent_nb.robot import Image, Robot, Task
from rpent_nb.tool_result import ToolResult


@dataclass(frozen=True, repr=False)
class PromptBundle:
    """What a planner starts from. `images` go with `user`, and are rendered on first access."""

    system: str
    user: str
    images: Mapping[str, Image]

    def __repr__(self) -> str:
        return f"<PromptBundle: {len(self.system) + len(self.user)} characters, {self.images!r}>"


@functools.cache
def _template(path: Path) -> jinja2.Template:
    source = path.read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(
        source, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return template


def _memory_index(folder: Path) -> str:
    index = next((path for path in folder.iterdir() if path.name.lower() == "memory.md"), None)
    return files.read_text(index, MAX_FILE_BYTES).strip() if index else ""


def render(robot: Robot, task: Task, options: Options, state: ToolResult) -> PromptBundle:
    """The prompts for a run that starts in `state`."""
    values = {
        "options": options,
        "instruction": task.instruction,
        "state": state.text,
        "guide": robot.guide.read_text(encoding="utf-8").strip(),
        "memory": options.memory_dir and _memory_index(options.memory_dir),
    }
    folder = Path(__file__).with_name("prompts")
    system, user = (_template(folder / name).render(values) for name in ("system.md", "user.md"))
    return PromptBundle(system.strip(), user.strip(), state.images)
