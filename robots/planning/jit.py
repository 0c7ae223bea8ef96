"""The numba decorators of the planners' inner loops."""

import numba
from numba.extending import register_jitable

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
"""Decorates a compiled function that Python calls."""
inner = register_jitable(error_model="numpy", no_cfunc_wrapper=True)
"""Decorates a function that only compiled code calls."""
inlined = numba.njit(inline="always", error_model="numpy")
"""Decorates a small function that compiled code calls in its innermost loop."""
