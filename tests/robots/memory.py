"""Keep the parity tests' memory to that of one scene at a time."""

import gc

from rpent_nb._util import heap


def free_closed_scenes():
    """Give back the memory of closed scenes. A reference environment is full of cycles."""
    gc.collect()
    heap.malloc_trim()
