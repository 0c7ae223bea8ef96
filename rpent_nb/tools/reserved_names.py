"""The names of the tools that the core itself gives a meaning to."""

CELL = "python"
"""The tool that runs a cell of code in the sandbox."""
PROGRAM = "run_program"
"""The tool that runs a whole program in the sandbox."""
POLICY_CHUNK = "policy_chunk"
"""The tool that takes a few of a learned policy's actions, for the `vla` planner."""
VLA_TOOLS = ("pi0_pick", "pi0_doubled", "rldx_skill", "rldx_arm")
"""The tools that `--primitives no-vla` leaves out."""
