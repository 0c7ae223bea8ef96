"""The options of an episode, a planner, code mode, the tools and the services."""

from typing import Annotated, Final, Literal

from pydantic import Field, SecretStr

from rpent_nb.config.fields.base import OptionFields
from rpent_nb.config.perturbations import PERTURBATIONS, Perturbations
from rpent_nb.config.types import (
    LOOPBACK,
    MAX_CHUNK,
    MAX_IMAGE_SIZE,
    MIN_IMAGE_SIZE,
    UNRECORDED,
    Folded,
    FullPath,
    Function,
    Host,
    InstructionSource,
    MaxSide,
    Name,
    NameList,
    NewOrOldFolder,
    OptionInfo,
    PolicyUrl,
    RunFolder,
    SandboxLevel,
    Seconds,
    ServiceUrl,
    ToolSources,
)

ALL_TOOLS: Final = "all"
"""The `toolset` that leaves no tool out."""
MAX_INSTRUCTION_CHARS = 2000

_Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_Mode = Literal["tools", "code", "program", "generate"]
_PERTURB_HELP = f"`NAME=SIZE`, drawn from the seed: `{'`, `'.join(PERTURBATIONS)}`."
_EPISODE = OptionInfo("episode")
_PLANNER = OptionInfo("planner")
_CONNECTION = OptionInfo("planner", for_connection=True)
_AM_ENDPOINT_ALIAS = OptionInfo(aliases=("am_endpoint",))
_ARM_ALIAS = OptionInfo(
    aliases=("arm",), spellings={"arm": {"cells": "code", "program": "program"}}
)
_PLANNER_ALIASES = OptionInfo(
    aliases=("cerebrum", "runtime"),
    spellings={"runtime": {"codex": "codex", "claude": "claude_code", "openai": "chat"}},
    for_connection=True,
)


class EpisodeFields(OptionFields):
    """The options that choose an episode."""

    robot: Annotated[str, OptionInfo("episode", ("env",))] = "libero"
    """The robot and its benchmark: `libero`, `robosuite`, `robocasa`, or one from a package."""
    robot_model: Annotated[Name | None, _EPISODE] = None
    """The arm. For `robosuite`: `Panda`, `Sawyer`, `UR5e`, `IIWA` or `Kinova3`."""
    suite: Annotated[Name | None, OptionInfo("episode", ("task_name",))] = None
    """The suite of tasks, such as `libero_goal` or `LIBERO-Goal`. `rpent tasks` lists them."""
    task: Annotated[int, _EPISODE] = 0
    """The task's number in its suite. `robocasa` also takes a name, with the split as `--suite`."""
    seed: Annotated[int, _EPISODE, Field(ge=0, lt=2**32)] = 0
    """Chooses the initial state. A LIBERO suite has 50, and takes `seed % 50`."""
    bddl: Annotated[FullPath | None, _EPISODE] = None
    """A LIBERO task file of your own, in place of a suite."""
    perturb: Annotated[Perturbations, _EPISODE] = Field(default={}, description=_PERTURB_HELP)
    setup: Annotated[Function | None, OptionInfo("episode", refers_to="code")] = None
    """A function that gets the session before each episode's first observation: `module:name`."""
    instruction: Annotated[str | None, _EPISODE, Field(max_length=MAX_INSTRUCTION_CHARS)] = None
    """What the robot is asked to do, in place of the task's own words. The goal stays the same."""
    instructions: Annotated[InstructionSource | None, _EPISODE] = None
    """Each task's words: `task-file` (usual), `file-name`, or a CSV of suite, task, instruction."""
    output_dir: Annotated[FullPath | None, OptionInfo("episode", ("out",))] = None
    """The run's directory, or the sweep's. By default, a new folder under `runs/`."""


class PlannerFields(OptionFields):
    """The options of the planner and its model."""

    policy_mode: Annotated[_Mode, _ARM_ALIAS, Folded] = "tools"
    """How the planner acts: by a call for each move, in cells of `code`, or by whole programs."""
    planner: Annotated[str, _PLANNER_ALIASES] = "api"
    """`api`, `claude_code`, `codex`, `chat`, `flash`, `oracle`, `vla`, a registered name, or
    `module:Class`."""
    model: Annotated[str | None, _CONNECTION] = None
    """A name. For `api`, after a prefix: `anthropic:`, `openai:`, `openai-chat:` or `google:`."""
    base_url: Annotated[str | None, _CONNECTION] = None
    """The provider's address. Overrides the planner's `*_BASE_URL` variable."""
    api_key: Annotated[SecretStr | None, _CONNECTION] = None
    """The provider's key. Overrides the planner's `*_API_KEY` variable."""
    api_key_env: Annotated[str | None, _CONNECTION] = None
    """The name of another variable that holds the key."""
    max_turns: Annotated[int, _PLANNER, Field(ge=1)] = 100
    """The most model replies in a run."""
    max_tokens: Annotated[int, _PLANNER, Field(ge=1)] = 8192
    """For `api`: the most tokens in one reply."""
    max_images: Annotated[int | None, _PLANNER, Field(ge=1)] = None
    """For `api` and `chat`: the most images in one request. By default, the provider's limit."""
    max_retries: Annotated[int, _PLANNER, Field(ge=0, le=15)] = 4
    """How often a failed request to the model is sent again."""
    reasoning_effort: Annotated[_Effort | None, OptionInfo("planner", ("reasoning",)), Folded] = (
        None
    )
    """How long the model thinks. By default, the provider decides."""
    temperature: Annotated[
        float | None, OptionInfo("planner", ("openai_temperature",)), Field(ge=0, le=2)
    ] = None
    """For `api` and `chat`: the sampling temperature. By default, the provider decides."""
    replay: Annotated[RunFolder | None, _PLANNER] = None
    """A saved run, or `example:NAME`, to play again for free. `--model` goes on if it drifts."""
    plan: Annotated[FullPath | None, _PLANNER] = None
    """For `flash`: a plan file to use in place of the task's own."""
    policy: Annotated[FullPath | None, _PLANNER] = None
    """A Python file whose `run(robo)` is run in the sandbox, in place of a model."""
    planner_timeout_s: Annotated[
        Seconds,
        OptionInfo(
            aliases=("cerebrum_timeout_s", "budget_s", "timeout_s"), variable="CELL_TIMEOUT_S"
        ),
    ] = 1200
    """The most seconds that a run may take. `codex` reads `CODEX_TIMEOUT_S` first."""
    rate_limit_wait_s: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """How long a run waits out HTTP 429: its time limit in code mode, `chat` and sweeps, else 0."""
    interactive: Annotated[bool, OptionInfo(letter="i")] = False
    """Type to the planner while it runs. There is no time limit."""
    max_episode_steps: Annotated[int, Field(ge=1)] = 10000
    """The most simulator steps in an episode, not counting the settling steps."""


class CodeFields(OptionFields):
    """The options of code mode."""

    sandbox: Annotated[Literal["auto", SandboxLevel], Folded] = "auto"
    """How code is confined: `bubblewrap`, `landlock`, `seatbelt`, or with `none` not at all."""
    code_timeout_s: Seconds = 120
    """The most seconds for a cell's or a program's own code. Its `robo` calls don't count."""
    code_max_calls: Annotated[int, Field(ge=0)] = 100
    """The most `robo` calls in a cell or a program."""
    code_memory_mb: Annotated[int, Field(ge=256, le=2**20)] = 2048
    """The most memory that the sandbox may take."""
    max_programs: Annotated[int, Field(ge=1)] = 3
    """How often a run may call `run_program`."""
    transfer: bool = False
    """For `rpent generate`: tell the model that its program will run on other seeds."""


class ToolFields(OptionFields):
    """The options that choose the tools."""

    tools: ToolSources = Field(default=[], repr=False)
    """Tools of your own: `module`, `file.py`, `module:function`, or in Python the functions."""
    toolset: Annotated[Literal["objects", "skills", "primitives", "all"], Folded] = ALL_TOOLS
    """The tools on offer: `objects` (they take a pixel), `skills`, RPent's `primitives`, `all`."""
    disabled_tools: NameList = Field(default=[])
    """Tools to switch off, such as `grasp,place`."""
    hide_success: bool = False
    """Let no tool result or prompt tell the planner whether the goal holds."""


class PromptFields(OptionFields):
    """The options that replace the prompts."""

    system_prompt: str | None = None
    """Text to replace the system prompt. `{{ default }}` in it stands for the usual one."""
    system_prompt_file: FullPath | None = None
    """The same, from a file."""
    user_prompt: str | None = None
    """Text to replace the first message. `{{ default }}` in it stands for the usual one."""
    user_prompt_file: FullPath | None = None
    """The same, from a file."""


class PerceptionFields(OptionFields):
    """The options of images, segmentation and the VLA."""

    perception: Annotated[Literal["rgbd", "sam2", "sam3", "molmo", "sim"], Folded] = "rgbd"
    """What segments: `rgbd` (depth), `sam2`, the service `sam3` or `molmo`, or `sim`'s masks."""
    sam3_endpoint: ServiceUrl | None = Field(default=None, repr=False)
    """The URL or `host:port` of a SAM 3 service, which then segments by words and by point."""
    molmo_endpoint: ServiceUrl | None = Field(default=None, repr=False)
    """That of a Molmo service, which then finds things by words."""
    vla_endpoint: Annotated[PolicyUrl | None, _AM_ENDPOINT_ALIAS] = Field(default=None, repr=False)
    """That of a VLA service, or openpi's `ws://` URL: for `--planner vla` and the `pi0_` tools."""
    vla: Function | None = None
    """A Python function to use as the VLA: `module:function`, or in Python the function itself."""
    replan_steps: Annotated[int, _PLANNER, Field(ge=1, le=MAX_CHUNK)] = 5
    """For `vla`: how many actions of each chunk are taken before the policy is asked again."""
    service_timeout_s: Seconds = 120
    """How long one answer from a service, or from that function, may take."""
    images: Annotated[Literal["on-motion", "on-demand", "none"], Folded] = "on-motion"
    """When code gets images back: `on-motion`, only `on-demand`, or `none`, as `--no-images`."""
    no_images: bool = False
    """Render no colour image, and send none."""
    image_size: Annotated[int, Field(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)] = 512
    """The longer side of the camera images, in pixels."""
    image_max_side: MaxSide = 0
    """A cap on that side; 0 means none."""


class MemoryFields(OptionFields):
    """The options of the memory folder."""

    memory_dir: NewOrOldFolder | None = None
    """A folder of notes and plans that outlives runs. The first note makes it, if need be."""
    memory_access: Annotated[Literal["write", "read"], Folded] = "write"
    """Whether the planner may `write` to that folder, or only `read` it."""


class DisplayFields(OptionFields):
    """The options for watching a run."""

    video: bool = False
    """Write `episode.mp4` when the run ends."""
    dashboard: bool = False
    """Serve the panel as a page on this machine. `rpent run` then waits for its Run button."""
    dashboard_port: Annotated[int, Field(ge=0, le=65535)] = 0
    """That page's port; 0 takes a free one."""
    dashboard_host: Annotated[Host, UNRECORDED] = LOOPBACK
    """The address that it listens on. Other machines can reach any but a loopback one."""
    verbose: Annotated[bool, UNRECORDED] = False
    """Log the options, every event and every request to standard error. Keys are masked."""


# Fields are listed from the last base to the first.
class CoreFields(
    DisplayFields,
    MemoryFields,
    PerceptionFields,
    PromptFields,
    ToolFields,
    CodeFields,
    PlannerFields,
    EpisodeFields,
):
    """The options that most runs draw on. Each base is a heading in `rpent run --help`."""
