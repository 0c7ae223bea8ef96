"""Fetch a memory that is published as a Hugging Face dataset, as RPent's is."""

from rpent_nb.memory.hub.profile import with_published_memory

__all__ = ["with_published_memory"]
