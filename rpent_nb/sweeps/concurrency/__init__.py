"""Keep many episodes in flight on few workers."""
