"""robosuite's suites for two arms, which run on its own environment and controllers."""
