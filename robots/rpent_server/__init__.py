"""A client for RPent's environment servers."""
