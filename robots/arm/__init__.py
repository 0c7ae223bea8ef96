"""The interface and geometry of an arm with a gripper, independent of any simulator."""
