"""Execute a program in its own process session, and have it die with the parent's thread.

Usage: `launch.py PARENT_PID PROGRAM [ARGUMENT ...]`

A Jupyter interrupt signals the kernel's whole process group, which would otherwise kill the SDK
binary of a background run. This file is run by its path, and may use only the standard library.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1  # From <linux/prctl.h>.

if __name__ == "__main__":
    parent, *command = sys.argv[1:]
    os.setsid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(parent):
        sys.exit("The parent has gone.")
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command[0], command)
