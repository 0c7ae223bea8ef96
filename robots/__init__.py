"""The robot plug-ins and their shared code: arm control, cameras, motion and perception."""
