"""Offscreen rendering with OpenGL."""
