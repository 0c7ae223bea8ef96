"""The restrictions that the sandbox's process applies to itself. None can be undone."""

import contextlib
import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import struct
import sys
import termios
from collections.abc import Iterator, Sequence

MAX_FILE_BYTES = 64 * 2**20
_MAX_OPEN_FILES = 64

# From linux/prctl.h.
_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38

# Landlock's system call numbers, which are the same on every architecture.
_LANDLOCK_CREATE = 444
_LANDLOCK_ADD = 445
_LANDLOCK_RESTRICT = 446
_LANDLOCK_VERSION = 3  # The first that guards against truncation.

# Access rights, from linux/landlock.h.
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_EVERY_RIGHT = (1 << 15) - 1

# Actions and comparison operators, from libseccomp's seccomp.h.
_ALLOW = 0x7FFF0000
_FAIL_WITH = 0x00050000
_EQUALS = 4
_MASKED_EQUALS = 7

# Any other system call fails: those that start a program, open a socket, make a link, change a
# file's owner or mode, reach another process, or get memory that the limit does not count.
_ALLOWED_SYSCALLS = """
    access alarm brk chdir clock_getres clock_gettime clock_nanosleep close dup dup2 dup3
    epoll_create1 epoll_ctl epoll_pwait epoll_wait exit exit_group faccessat faccessat2 fchdir
    fdatasync flock fstat fsync ftruncate futex getcwd getdents64 getegid geteuid getgid getitimer
    getpid getrandom getrlimit getrusage getsockname gettid gettimeofday getuid lseek lstat madvise
    mkdir mkdirat mmap mprotect mremap munmap nanosleep newfstatat open openat pause pipe pipe2
    poll ppoll pread64 pselect6 pwrite64 read readlink readlinkat readv recvfrom rename renameat
    renameat2 restart_syscall rmdir rseq rt_sigaction rt_sigprocmask rt_sigreturn
    sched_getaffinity sched_yield select set_robust_list setitimer sigaltstack socketpair stat
    statx sysinfo time times umask uname unlink unlinkat write writev
"""
_CLONE_THREAD = 0x10000  # From linux/sched.h.


def _check(status: int, what: str) -> int:
    if status < 0:
        raise OSError(f"{what} failed: {os.strerror(ctypes.get_errno())}")
    return status


def _call_libc(function: str, *arguments: int | bytes) -> int:
    c_arguments = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    return getattr(ctypes.CDLL(None, use_errno=True), function)(*c_arguments)


def limit(memory_bytes: int) -> None:
    """Limit memory, file size and open files. On Linux, also die with the parent thread."""
    caps = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
        resource.RLIMIT_NOFILE: _MAX_OPEN_FILES,
    }
    if sys.platform == "linux":  # macOS does not enforce this one.
        caps[resource.RLIMIT_AS] = memory_bytes
        _call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
    for kind, cap in caps.items():
        with contextlib.suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(kind, (cap, cap))


def _outside(path: str, hidden: Sequence[str]) -> Iterator[str]:
    """Yield the largest subtrees of `path` with nothing hidden, as Landlock has no deny rules."""
    if not any(folder.startswith(f"{path}/") for folder in hidden):
        if path not in hidden:
            yield path
        return
    for entry in os.scandir(path):
        if not entry.is_symlink():
            yield from _outside(entry.path, hidden)


def landlock(shown: Sequence[str], hidden: Sequence[str], workspace: str) -> None:
    """Restrict reads to `shown` except `hidden`, and writes to the workspace, using Landlock.

    Raises:
        OSError: If Landlock is missing, too old, or can't cover the whole process.
    """
    version = _check(_call_libc("syscall", _LANDLOCK_CREATE, 0, 0, 1), "Landlock")
    if version < _LANDLOCK_VERSION:
        raise OSError("its Landlock is older than that of Linux 6.2")
    if len(os.listdir("/proc/self/task")) > 1:
        raise OSError("NumPy has started threads, which Landlock would leave out")
    handled = struct.pack("=Q", _EVERY_RIGHT)
    rules = _check(_call_libc("syscall", _LANDLOCK_CREATE, handled, len(handled), 0), "Landlock")
    rights = {workspace: _EVERY_RIGHT, os.devnull: _READ_FILE | _WRITE_FILE}
    for path in (part for root in shown for part in _outside(os.path.realpath(root), hidden)):
        rights[path] = (_READ_FILE | _READ_DIR) if os.path.isdir(path) else _READ_FILE
    for path, allowed in rights.items():
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", allowed, handle)
        _check(_call_libc("syscall", _LANDLOCK_ADD, rules, 1, rule, 0), "Landlock")
        os.close(handle)
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _check(_call_libc("syscall", _LANDLOCK_RESTRICT, rules, 0), "Landlock")
    os.close(rules)


def seccomp() -> None:
    """Allow only the system calls that computing and plain files need."""
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise OSError("libseccomp is not installed") from None
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_FAIL_WITH | errno.EPERM))

    def add(name: str, *tests: tuple[int, int, int, int], action: int = _ALLOW) -> None:
        number = library.seccomp_syscall_resolve_name(name.encode())
        packed = b"".join(struct.pack("=IIQQ", *test) for test in tests)
        library.seccomp_rule_add_array(rules, action, number, len(tests), packed)

    def argument(index: int, value: int) -> tuple[int, int, int, int]:
        return index, _EQUALS, value, 0

    for name in _ALLOWED_SYSCALLS.split():
        add(name)
    add("clone", (0, _MASKED_EQUALS, _CLONE_THREAD, _CLONE_THREAD))
    # A filter can't read the flags of `clone3`. ENOSYS makes libc fall back to `clone`.
    add("clone3", action=_FAIL_WITH | errno.ENOSYS)
    add("kill", argument(0, os.getpid()))
    add("tgkill", argument(0, os.getpid()))
    add("prlimit64", argument(0, 0), argument(2, 0))  # To read its own limits.
    add("sendto", argument(4, 0))  # With no address.
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL):
        add("fcntl", argument(1, command))
    add("fcntl", argument(1, fcntl.F_DUPFD_CLOEXEC))
    for command in (termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO):
        add("ioctl", argument(1, command))
    if status := library.seccomp_load(rules):
        raise OSError(f"seccomp failed: {os.strerror(-status)}")


def seatbelt(shown: Sequence[str], hidden: Sequence[str], workspace: str) -> None:
    """Apply the restrictions of `landlock` and `seccomp` on macOS, using Seatbelt."""

    def under(*paths: str) -> str:
        quoted = (json.dumps(os.path.realpath(path), ensure_ascii=False) for path in paths)
        return " ".join(f"(subpath {path})" for path in quoted)

    inner = [path for path in shown if path.startswith(tuple(f"{folder}/" for folder in hidden))]
    # A later rule overrides an earlier one.
    profile = f"""
        (version 1) (deny default) (allow sysctl-read file-read-metadata)
        (allow signal (target self))
        (allow file-read* file-map-executable {under(*shown, "/System/Library")})
        (deny file-read-data {under(*hidden, "/var/empty")})
        (allow file-read* {under(*inner, "/var/empty")})
        (allow file-read* file-write* {under(workspace, os.devnull)})
    """
    error = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(profile.encode(), ctypes.c_uint64(0), ctypes.byref(error)):
        raise OSError(f"Seatbelt failed: {(error.value or b'').decode()}")
