"""Keep a later `import triton` from crashing the process once Mesa has loaded.

triton comes with torch on Linux, and has an LLVM of its own inside it. Mesa, the software renderer,
makes another version of LLVM visible to every library, which can't be undone. A plain import binds
triton to that one.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

_LIBRARY = "triton._C.libtriton"


class _OwnSymbolsLoader(ExtensionFileLoader):
    """Loads an extension module so that it prefers its own symbols to those of other libraries."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
        try:
            return super().create_module(spec)
        finally:
            sys.setdlopenflags(flags)


class _TritonFinder:
    """Gives triton's library that loader, and leaves every other import alone."""

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _LIBRARY else None
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = _OwnSymbolsLoader(name, spec.loader.path)
        return spec


def protect() -> None:
    """Have triton use its own LLVM, if it is ever imported. Call this once, on Linux."""
    sys.meta_path.insert(0, _TritonFinder())
