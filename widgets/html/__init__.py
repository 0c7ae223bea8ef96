"""Static HTML, so that a saved notebook shows results without a kernel."""
