"""Everything that reads ground truth. Using these tools marks a run as `privileged`."""
