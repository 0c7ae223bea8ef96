"""The panel as a page of its own, outside a notebook."""
