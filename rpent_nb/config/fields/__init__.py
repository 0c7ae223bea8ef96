"""The declarations of the core's options, by subject. `Options` inherits them all."""
