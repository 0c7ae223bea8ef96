"""Finding things in camera images. Nothing here is given more than a `View`."""
