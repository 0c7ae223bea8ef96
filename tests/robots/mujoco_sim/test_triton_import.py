"""triton's library is loaded with its own symbols first. One of NumPy's stands in for it."""

import sys

import pytest

from tests.helpers import run_process, write

IMPORT_AFTER_MESA = """
import os, shutil, sys
import numpy.linalg._umath_linalg as extension
from rpent_nb.robots.mujoco_sim.render import gl_backend

shutil.copy(extension.__file__, "triton/_C/libtriton.so")
gl_backend.select()
deep_binds = lambda: bool(sys.getdlopenflags() & os.RTLD_DEEPBIND)
sys.addaudithook(lambda event, args: event == "import" and args[1] and print(args[0], deep_binds()))
try:
    import triton._C.libtriton
except ImportError:  # The stand-in has another module's entry point.
    print("afterwards", deep_binds())
"""


@pytest.mark.slow
def test_triton_is_bound_to_its_own_llvm(tmp_path):
    write(tmp_path / "triton/_C/__init__.py", "")
    done = run_process(sys.executable, "-c", IMPORT_AFTER_MESA)
    assert done.stdout == "triton._C.libtriton True\nafterwards False\n", done.stderr
