"""The arm's tools that each choice of `--toolset` offers."""

from types import MappingProxyType

_POINTING = (
    *("pick_up", "put_down", "pull_open", "push_shut", "turn_on", "turn_off"),
    *("look_at", "check_reach"),
)
_SKILLS = ("hover", "grasp", "place", "pull", "push", "turn_knob", "swing_door")
_PRIMITIVES = (
    *("move_to", "move_pose", "rotate_wrist", "rotate_pitch", "set_gripper", "release"),
    *("pi0_pick", "pi0_doubled"),
)
_LOOKS = ("view_env_state", "list_objects")
_RPENT_LOOKS = ("view_env_state", "read_image")
_MEASUREMENTS = ("view_camera_meta", "back_project", "segment")

ARM_TOOLSETS = MappingProxyType(
    {
        "objects": frozenset({*_POINTING, *_LOOKS}),
        "skills": frozenset({*_SKILLS, *_LOOKS, *_MEASUREMENTS}),
        "primitives": frozenset({*_PRIMITIVES, *_RPENT_LOOKS, *_MEASUREMENTS}),  # RPent's.
    }
)
