"""The planners that ship with rpent-nb. The core finds them through entry points."""
