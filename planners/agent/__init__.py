"""Code shared by the planners that drive an agent SDK, which has its own process and loop."""
