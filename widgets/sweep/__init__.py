"""The grid and the report of a sweep."""
