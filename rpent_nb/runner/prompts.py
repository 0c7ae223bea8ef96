"""Render the system and user prompts, which are the same for every planner."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from rpent_nb._util import files
from rpent_nb._util.arrays import Image
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.code_mode import api_reference, pyrua_reference
from rpent_nb.config.options import Options
from rpent_nb.env.interface import CameraSpec, EnvSpec
from rpent_nb.env.robot import Robot, Task
from rpent_nb.episode.builtin_tools import MAX_FILE_BYTES
from rpent_nb.episode.guides import fit_guide
from rpent_nb.episode.tool_table import listed, missing_tools, tool_table
from rpent_nb.errors import UsageError
from rpent_nb.record.transcript import Message
from rpent_nb.runner import placeholders
from rpent_nb.runner.extra_guides import ExtraGuides
from rpent_nb.runner.memory_prompt import memory_variables
from rpent_nb.sandbox.wire import MAX_TEXT
from rpent_nb.tools.result import ToolResult

_ROLES = ("system", "user")
_BUDGET = re.compile(
    r"(You have|The episode has) \d+ (replies|cells|programs|simulator steps)"
    r"( and \d+ simulator steps)?\."
)
_MEMORY_HEADING = "\n# Memory\n"
_USUAL_CAMERAS = dict.fromkeys(("agentview", "wrist"), CameraSpec(1, 1))
SYSTEM_UPDATE = "From here on, this replaces what the system prompt says."


@dataclass(frozen=True, repr=False)
class PromptBundle:
    """The prompts that a planner starts from. `print` shows both texts.

    Attributes:
        system: The system prompt.
        user: The first user message.
        images: The images that go with `user`, by camera name. Each is rendered on first access.
        history: In a fork, the conversation to continue, which replaces `user` and `images`. It has
            no system prompt, and is empty for a run that starts afresh.
    """

    system: str
    user: str
    images: Mapping[str, Image]
    history: Sequence[Message] = ()

    def __str__(self) -> str:
        return f"=== system ===\n{self.system}\n\n=== user ===\n{self.user}"

    def __repr__(self) -> str:
        return f"<PromptBundle: {len(self.system) + len(self.user)} characters, {self.images!r}>"


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("prompt_templates")),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


def _cameras(cameras: Mapping[str, CameraSpec], side: int) -> dict[str, object]:
    """Return the template variables that describe the cameras."""
    shapes = {name: camera.shape(side) for name, camera in cameras.items()}
    if set(shapes.values()) <= {(side, side)}:
        size = f"{side} x {side}"
    elif len(set(shapes.values())) == 1:
        size = "{} high by {} wide".format(*next(iter(shapes.values())))
    else:
        size = f"at most {side} x {side}"
    with_depth = [name for name, camera in cameras.items() if camera.has_depth]
    return {
        "image_size": size,
        "cameras": list(cameras),
        "all_images": {1: "the camera's image", 2: "both cameras' images"}.get(
            len(cameras), "every camera's image"
        ),
        "depth_camera": with_depth[-1] if with_depth else None,
    }


def read_overrides(options: Options) -> dict[str, str]:
    """Return the user's replacements for the default prompts, by role (`system`, `user`).

    Raises:
        UsageError: If one is given twice, is an empty or unreadable file, or has an unknown
            placeholder.
    """
    overrides = {}
    for role in _ROLES:
        text, path = getattr(options, f"{role}_prompt"), getattr(options, f"{role}_prompt_file")
        if text and path:
            raise UsageError(f"Give --{role}-prompt or --{role}-prompt-file, not both.")
        if path and not (text := files.read_text(path, MAX_FILE_BYTES).strip()):
            raise UsageError(f"{files.relative_to_cwd(path)} is empty.")
        if text:
            placeholders.check(text, f"In the {role} prompt")
            overrides[role] = replace_surrogates(text)
    return overrides


def system_update(earlier: str, now: str) -> str | None:
    """Describe what is new in a system prompt, for a conversation that must keep the old one.

    Args:
        earlier: The system prompt that the conversation began with.
        now: The present run's system prompt.

    Returns:
        A message with the new limits and memory section, or None if more than those has changed.
    """
    old, _, old_memory = earlier.partition(_MEMORY_HEADING)
    new, _, memory = now.partition(_MEMORY_HEADING)
    if _BUDGET.sub("", old) != _BUDGET.sub("", new) or bool(old_memory) != bool(memory):
        return None
    changes = [found[0] for found in _BUDGET.finditer(new)]
    if memory != old_memory:
        changes.append(_MEMORY_HEADING + memory)
    return " ".join([SYSTEM_UPDATE, *changes])


def render_prompts(
    robot: Robot,
    task: Task,
    options: Options,
    state: ToolResult | None,
    spec: EnvSpec | None = None,
) -> PromptBundle:
    """Return a run's prompts, with any of the user's overrides applied.

    Args:
        robot: It provides the guide and the tools.
        task: It provides the instruction.
        options: The run's options.
        state: The result of `view_env_state` at the start, or None before the scene has loaded.
        spec: The robot's spec. Without it, an arm's usual two square cameras are described.
    """
    is_unjudged = state is not None and state.data.get("success", False) is None
    hides_success = options.hide_success or is_unjudged
    tools = listed(tool_table(robot, options))
    missing = missing_tools(robot, options)
    guide = fit_guide(robot.guide(task), missing, hide_success=hides_success)
    is_pyrua = options.pyrua_robot and options.policy_mode != "tools"
    if is_pyrua:  # The guide is written for our tools. That API's reference has its own advice.
        guide = ""
    unseen = "call view_env_state to see it." if "view_env_state" in tools else "not yet known."
    state_text = state.text if state else unseen
    if is_pyrua:
        state_text = pyrua_reference.first_state(state.data if state else None)
    values = {
        "options": options,
        "instruction": task.instruction,
        "state": state_text,
        "is_pyrua": is_pyrua,
        "guide": guide.strip() + ExtraGuides.read(robot, task, options).for_prompt(tools),
        "tools": tools,
        "api": api_reference.for_run(tools, options),
        "max_text": MAX_TEXT,
        "hide_success": hides_success,
        **_cameras(spec.cameras if spec else _USUAL_CAMERAS, options.image_side),
        **memory_variables(options, task),
    }
    overrides = read_overrides(options)
    texts = {}
    for role in _ROLES:
        default = _templates.get_template(f"{role}.md").render(values).strip()
        text = overrides.get(role, "{{ default }}")
        texts[role] = placeholders.fill(text, {**values, "default": default})
    return PromptBundle(texts["system"], texts["user"], state.images if state else {})
