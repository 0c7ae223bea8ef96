"""Works out from an episode's recorded states why it failed, and at which call."""
