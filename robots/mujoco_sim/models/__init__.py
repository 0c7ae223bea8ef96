"""Compile and cache a model in parts, so that scenes share their meshes and textures."""
