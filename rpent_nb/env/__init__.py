"""The robot interface, cameras, the simulator and render threads, and lazy images."""
