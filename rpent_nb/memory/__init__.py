"""The memory folder: notes, lessons, plans and functions that outlive an episode."""
