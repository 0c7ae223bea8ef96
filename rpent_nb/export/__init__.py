"""Scripts, notebooks, video and verification, all made from a saved run."""
