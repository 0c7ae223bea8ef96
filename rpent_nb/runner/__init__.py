"""Running a planner: the `Planner` class, prompts, limits and the debugger."""
