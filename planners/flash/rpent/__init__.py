"""Read RPent's plans and recipes. Nothing here loads a scene: `recording.rpent_import` does."""
