"""The pointing tools: each takes a pixel, and works out the geometry from the cameras."""
