"""Code mode: a planner's code runs in the sandbox, and its `robo` calls pass the dispatcher."""
