import sys
from pathlib import Path

import pytest

from tests.helpers import KNOWN_FLAGS, RPENT, run_process

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a choice."),
]

NO_EGL_DRIVER = {"__EGL_VENDOR_LIBRARY_FILENAMES": "none.json", "MUJOCO_GL": "", "DISPLAY": ""}


def test_doctor_passes_whatever_mujoco_gl_says():
    done = run_process(RPENT, "doctor", MUJOCO_GL="glfw", PYOPENGL_PLATFORM="glx")
    assert (done.returncode, done.stderr) == (0, "")
    assert "a scene loads, steps and renders" in done.stdout


def test_osmesa_is_the_fallback():
    done = run_process(RPENT, "doctor", **NO_EGL_DRIVER)
    assert done.returncode == 0, f"This test needs libosmesa6.\n{done.stdout}"
    assert "OpenGL  osmesa" in done.stdout


def test_with_no_backend_the_package_is_named(tmp_path):
    (tmp_path / "libOSMesa.so.8").write_text("not a library")
    broken = {**NO_EGL_DRIVER, "LD_LIBRARY_PATH": str(tmp_path)}
    flags = ["--planner", "flash", "--output-dir", "run"]
    run = run_process(RPENT, *flags, *KNOWN_FLAGS, **broken)
    doctor = run_process(RPENT, "doctor", **broken)
    (line,) = run.stderr.splitlines()
    assert "apt install libegl1" in line
    assert line.removeprefix("rpent: ") in doctor.stdout
    assert (run.returncode, doctor.returncode) == (1, 1)
    assert not Path("run").exists()
