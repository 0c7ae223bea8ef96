"""Finding things in camera images, with no more than a `View`; and, in `vla`, asking a policy."""
