"""The MuJoCo backend: scenes, physics and rendering."""
