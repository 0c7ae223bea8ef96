"""The browser of the runs and sweeps under a folder."""
