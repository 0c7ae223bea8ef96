"""The view model that the parts of a panel share, and the base classes of its views."""
